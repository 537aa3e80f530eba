"""Choosing the device and threads, and seeding, without changing the caller's own state."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import torch
from threadpoolctl import ThreadpoolController

from amendflow.config import TrainingSettings
from amendflow.errors import AmendError, InputError, option

THREADS_FROM = 100_000
"""A graph with fewer nodes trains on one thread. Its batches are too small to gain much from more, and its
result then does not depend on how many cores are free."""

_BLAS = ThreadpoolController()


def pick_device(name: str) -> torch.device:
    """The device for `cpu`, `cuda` or `auto`. A GPU is the first that torch can run on, starting at its current one."""
    if name == "cpu":
        return torch.device("cpu")
    faults = []
    if torch.cuda.is_available():
        for card in dict.fromkeys([torch.cuda.current_device(), *range(torch.cuda.device_count())]):
            if not (fault := _fault_of(card)):
                return torch.device("cuda", card)
            faults.append(f"cannot run on GPU {card} ({fault})")
    if name == "cuda":
        cause = " and ".join(faults) or "finds no GPU"
        raise InputError(f"The device is cuda, but torch {torch.__version__} {cause}. Use {option('device', 'cpu')}.")
    return torch.device("cpu")


@cache
def _fault_of(card: int) -> str:
    """Why a kernel does not run there. `is_available` only counts cards, even those that torch has no code for.

    The answer is kept, so that all stages of a run take the same device.
    """
    try:
        torch.ones(1, device=torch.device("cuda", card)).add(1).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return ""


def memory_limit() -> int:
    """The bytes that this process can have at most: the machine's, or its container's."""
    limit: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_memory(needed: float) -> None:
    """Refuse a job that needs more bytes than this process can have."""
    if needed > (limit := memory_limit()):
        raise AmendError(
            f"This job needs about {needed / 1e9:.1f} GB of memory, and this machine has {limit / 1e9:.1f} GB. "
            "Use a larger machine, fewer columns, or a smaller teacher_hidden."
        )


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 on a GPU that has it natively, since emulating it gains no speed; float32 everywhere else."""
    enabled = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda" if enabled else "cpu", torch.bfloat16, enabled=enabled)


@contextmanager
def reproducible(settings: TrainingSettings, stage: int, nodes: int) -> Iterator[np.random.Generator]:
    """Seed torch for one stage and yield that stage's NumPy generator. A GPU that fills up is an `AmendError`."""
    rng = np.random.default_rng([settings.seed, stage, settings.draw])
    device = pick_device(settings.device)
    cards = [device] if device.type == "cuda" else []
    threads = torch.get_num_threads()
    torch.set_num_threads(settings.threads or (1 if nodes < THREADS_FROM else threads))
    try:
        with (
            torch.cuda.device(device) if cards else nullcontext(),
            torch.random.fork_rng(cards),
            # NumPy's own BLAS threads would spin on the cores that torch needs.
            _BLAS.limit(limits=1, user_api="blas"),
        ):
            torch.manual_seed(int(rng.integers(2**63)))
            yield rng
    except torch.OutOfMemoryError as error:
        raise AmendError(
            "The GPU ran out of memory. Stop other jobs on it, set a smaller batch_size or teacher_hidden, or use "
            f"{option('device', 'cpu')}."
        ) from error
    finally:
        torch.set_num_threads(threads)
