"""The built-in data sets: where each comes from, and how it is read."""

import os
import pickle
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from amendflow.data import raw
from amendflow.data.demo import demo_graph
from amendflow.errors import AmendError, InputError, unknown
from amendflow.graph.graph import Graph
from amendflow.observer import SILENT, Observer

DEMO_SIZES = range(100, 20_000_001)


@dataclass(frozen=True)
class Dataset:
    folder: str
    files: tuple[str, ...]
    """Paths under `folder`."""
    url: str
    """A zip that holds the files, or the address that their names follow."""
    read: Callable[[str, Path], Graph]
    about: str

    @property
    def path(self) -> Path:
        return data_dir() / self.folder

    def missing(self) -> list[str]:
        return [file for file in self.files if not (self.path / file).is_file()]


def _planetoid(folder: str, about: str) -> Dataset:
    files = tuple(f"raw/ind.{folder.lower()}.{part}" for part in raw.PLANETOID_PARTS)
    return Dataset(folder, files, "https://github.com/kimiyoung/planetoid/raw/master/data/", raw.planetoid, about)


def _npz(folder: str, file: str, about: str, base: str = "shchur/gnn-benchmark/raw/master/data/npz") -> Dataset:
    read = partial(raw.gnn_benchmark, file=file)
    return Dataset(folder, (f"raw/{file}",), f"https://github.com/{base}/", read, about)


def _ogb(name: str, split: str, about: str) -> Dataset:
    files = [f"raw/{part}.csv.gz" for part in raw.OGB_FILES]
    files += [f"split/{split}/{part}.csv.gz" for part in ("train", "valid", "test")]
    url = f"https://snap.stanford.edu/ogb/data/nodeproppred/{name}.zip"
    return Dataset(f"ogbn_{name}", tuple(files), url, partial(raw.open_graph_benchmark, split=split), about)


DATASETS = {
    "cora": _planetoid("Cora", "citations, 2,708 nodes"),
    "citeseer": _planetoid("CiteSeer", "citations, 3,327 nodes"),
    "pubmed": _planetoid("PubMed", "citations, 19,717 nodes"),
    "photo": _npz("Photo", "amazon_electronics_photo.npz", "co-purchases, 7,650 nodes"),
    "computers": _npz("Computers", "amazon_electronics_computers.npz", "co-purchases, 13,752 nodes"),
    "cs": _npz("CS", "ms_academic_cs.npz", "co-authors, 18,333 nodes"),
    "physics": _npz("Physics", "ms_academic_phy.npz", "co-authors, 34,493 nodes"),
    "corafull": _npz("CoraFull", "cora.npz", "citations, 19,793 nodes", "abojchevski/graph2gauss/raw/master/data"),
    "ogbn-arxiv": _ogb("arxiv", "time", "citations, 169,343 nodes"),
    "ogbn-products": _ogb("products", "sales_ranking", "co-purchases, 2,449,029 nodes"),
    "reddit": Dataset(
        "Reddit",
        ("raw/reddit_data.npz", "raw/reddit_graph.npz"),
        "https://data.dgl.ai/dataset/reddit.zip",
        raw.reddit,
        "posts, 232,965 nodes",
    ),
    "aminer": Dataset(
        "AMiner",
        tuple(f"raw/aminer.{part}.pkl" for part in ("adj.sp", "features", "labels")),
        "https://cloud.tsinghua.edu.cn/f/629a605e453b40fc9a93/?dl=1",
        raw.aminer,
        "citations, 593,486 nodes",
    ),
}


def data_dir() -> Path:
    return Path(os.environ.get("AMEND_DATA_DIR") or user_cache_path("amendflow") / "data").expanduser()


def check_dataset(name: str) -> None:
    if demo := re.fullmatch(r"demo(?::(\d{1,12}))?", name):
        if demo[1] and int(demo[1]) not in DEMO_SIZES:
            raise InputError(f"The demo graph takes {DEMO_SIZES[0]} to {DEMO_SIZES[-1]:,} nodes, not {demo[1]}.")
    elif name not in DATASETS:
        raise unknown("data set", name, ["demo", *DATASETS])


def load_dataset(name: str, observer: Observer = SILENT) -> Graph:
    """A built-in graph, downloaded if need be. `demo:N` is the generated graph with N nodes."""
    fetch_dataset(name := name.lower(), observer)
    return replace(_read(name), dataset=name)


def fetch_dataset(name: str, observer: Observer = SILENT) -> None:
    """Make sure that the data set's files are here."""
    check_dataset(name := name.lower())
    if name in DATASETS and DATASETS[name].missing():
        _fetch(name, DATASETS[name], observer)


def _read(name: str) -> Graph:
    if name not in DATASETS:
        _, _, size = name.partition(":")
        return demo_graph(int(size)) if size else demo_graph()
    dataset = DATASETS[name]
    try:
        return dataset.read(name, dataset.path)
    except (pickle.UnpicklingError, zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError) as error:
        raise InputError(
            f"Cannot read {name} from {dataset.path}: {error}. Delete that folder to download it again."
        ) from error


def _fetch(name: str, dataset: Dataset, observer: Observer) -> None:
    from amendflow.data.download import FAILURES, download, download_archive

    mirror = os.environ.get("AMEND_DATA_MIRROR", "").rstrip("/")
    zipped = not dataset.url.endswith("/")
    url = f"{mirror}/{f'{name}.zip' if zipped else ''}" if mirror else dataset.url
    try:
        dataset.path.mkdir(parents=True, exist_ok=True)
        with FileLock(dataset.path / ".lock"):
            if zipped and dataset.missing():
                download_archive(url, dataset.path, dataset.missing(), observer)
            for file in dataset.missing():
                download(url + Path(file).name, dataset.path / file, observer)
    except FAILURES as error:
        raise AmendError(
            f"Cannot download {name} from {url} ({error}).\nPut these files under {dataset.path}, "
            f"or set AMEND_DATA_DIR to a folder that has them under {dataset.folder}/:\n  "
            + "\n  ".join(dataset.missing())
        ) from error
