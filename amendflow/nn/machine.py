"""Choosing the device and threads, and seeding, without changing the caller's own state."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import torch
from threadpoolctl import ThreadpoolController

from amendflow.config import TeacherSettings
from amendflow.errors import AmendError, InputError

THREADS_FROM = 100_000
"""A graph with fewer nodes trains on one thread. Its batches are too small to gain much from more, and its
result then does not depend on how many cores are free."""

_BLAS = ThreadpoolController()


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("The device is cuda, but torch finds no GPU. Use --device cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def memory_limit() -> int:
    """The bytes that this process can have at most: the machine's, or its container's."""
    limit: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_memory(needed: float) -> None:
    if needed > (limit := memory_limit()):
        raise AmendError(
            f"This job needs about {needed / 1e9:.1f} GB of memory, and this machine has {limit / 1e9:.1f} GB. "
            "Use a larger machine, fewer columns, or a smaller teacher_hidden."
        )


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a GPU that has it; float32 everywhere else."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported()
    return torch.autocast("cuda" if enabled else "cpu", torch.bfloat16, enabled=enabled)


@contextmanager
def reproducible(settings: TeacherSettings, stage: int, nodes: int) -> Iterator[np.random.Generator]:
    """Seed torch for one stage and yield that stage's NumPy generator."""
    rng = np.random.default_rng([settings.seed, stage])
    device = pick_device(settings.device)
    threads = torch.get_num_threads()
    torch.set_num_threads(settings.threads or (1 if nodes < THREADS_FROM else threads))
    try:
        # NumPy's own BLAS threads would spin on the cores that torch needs.
        with torch.random.fork_rng([device] if device.type == "cuda" else []), _BLAS.limit(limits=1, user_api="blas"):
            torch.manual_seed(int(rng.integers(2**63)))
            yield rng
    finally:
        torch.set_num_threads(threads)
