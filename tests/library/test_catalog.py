"""The loaders, on small files in the true raw formats that a server on loopback hands out."""

import collections
import gzip
import io
import os
import pickle
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import scipy.sparse as sp

import amendflow
from amendflow import AmendError, InputError
from amendflow.data.catalog import DATASETS, load_dataset
from amendflow.data.demo import demo_graph
from amendflow.graph.graph import Role
from amendflow_flows.outcome import History

TRUTH = demo_graph(700, features=6, classes=3)
X, Y, ONE_WAY = TRUTH.features, TRUTH.y, sp.triu(TRUTH.adj).astype(np.float32)
PARTS = {"train": np.arange(400), "valid": np.arange(400, 550), "test": np.arange(550, 700)}


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(files):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return written(write)


def ogb(folder, split):
    def table(values, style="%d"):
        return gzip.compress(written(lambda buffer: np.savetxt(buffer, values, style, ",")))

    raw = {"edge": table(np.transpose(ONE_WAY.coords)), "node-feat": table(X, "%.8f"), "node-label": table(Y)}
    raw |= {"num-node-list": table([700]), "num-edge-list": table([ONE_WAY.nnz])}
    files = {f"{folder}/raw/{name}.csv.gz": content for name, content in raw.items()}
    return zipped(files | {f"{folder}/split/{split}/{part}.csv.gz": table(nodes) for part, nodes in PARTS.items()})


def planetoid():
    test, one_hot = np.random.default_rng(0).permutation(np.arange(600, 700)), np.eye(3, dtype=np.int32)[Y]
    parts = {"graph": collections.defaultdict(list, enumerate(TRUTH.adj.tolil().rows))}
    for prefix, rows in (("", np.arange(60)), ("all", np.arange(600)), ("t", test)):
        parts |= {f"{prefix}x": sp.csr_matrix(X[rows]), f"{prefix}y": one_hot[rows]}
    files = {f"ind.cora.{name}": pickle.dumps(value, 2) for name, value in parts.items()}
    return files | {"ind.cora.test.index": "\n".join(map(str, test)).encode()}


def served_files():
    matrices = {"attr": sp.csr_array(np.maximum(X, 0)), "adj": sp.csr_array(ONE_WAY)}
    npz = {
        f"{m}_{part}": getattr(matrices[m], part) for m in matrices for part in ("data", "indices", "indptr", "shape")
    }
    node_types = np.repeat([1, 2, 3], [400, 150, 150])
    reddit = {
        "reddit_data.npz": written(lambda buffer: np.savez(buffer, feature=X, label=Y, node_types=node_types)),
        "reddit_graph.npz": written(lambda buffer: sp.save_npz(buffer, sp.coo_matrix(TRUTH.adj))),
    }
    aminer = {"adj.sp": sp.csr_matrix(TRUTH.adj, dtype=float), "features": X, "labels": np.eye(3)[Y]}
    return planetoid() | {
        "cora.npz": written(lambda buffer: np.savez(buffer, labels=Y, idx_to_class={0: "pickled"}, **npz)),
        "ogbn-arxiv.zip": ogb("arxiv", "time"),
        "ogbn-products.zip": ogb("products", "sales_ranking"),
        "reddit.zip": zipped(reddit),
        "aminer.zip": zipped({f"aminer/aminer.{name}.pkl": pickle.dumps(value) for name, value in aminer.items()}),
    }


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = httpd.files[self.path.removeprefix("/")]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if httpd.breaks_off else content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.files, httpd.breaks_off = served_files(), False
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("AMEND_DATA_DIR", str(tmp_path))
        monkeypatch.setenv("AMEND_DATA_MIRROR", f"http://127.0.0.1:{httpd.server_port}")
        monkeypatch.setattr("builtins.input", lambda *_: pytest.fail("prompted"))
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize("name", ["cora", "corafull", "ogbn-arxiv", "ogbn-products", "reddit", "aminer"])
def test_download_and_read(server, name):
    graph = load_dataset(name.upper(), progress := History())
    expected = {"corafull": X > 0, "aminer": (X - X.mean(0)) / X.std(0)}.get(name, X)
    assert np.allclose(sp.csr_array(graph.features).toarray(), expected, atol=1e-6)
    assert (graph.adj != TRUTH.adj).nnz == 0
    assert np.array_equal(graph.y, Y)
    if name in ("ogbn-arxiv", "ogbn-products", "reddit"):
        assert np.array_equal(np.flatnonzero(graph.roles == Role.VALID), PARTS["valid"])
    assert progress.epochs[0][0].startswith("download")
    server.files.clear()
    assert load_dataset(name).fingerprint == graph.fingerprint


def test_ogb_graphs_are_scored_by_ogbs_evaluator(server, monkeypatch):
    graph = load_dataset("ogbn-arxiv")
    from ogb.nodeproppred import Evaluator

    evaluate, seen = Evaluator.eval, []
    monkeypatch.setattr(Evaluator, "eval", lambda self, given: seen.append(evaluate(self, given)) or seen[-1])
    result = amendflow.distill(graph, split="public")
    assert {"acc": result.scores["student"]["accuracy"]} in seen


@pytest.mark.parametrize("name", ["corafull", "reddit"])
def test_an_interrupted_download_leaves_nothing_and_the_next_succeeds(server, name):
    server.breaks_off = True
    with pytest.raises(AmendError, match="Cannot download"):
        load_dataset(name)
    assert [path.name for path in DATASETS[name].path.rglob("*") if path.is_file() and path.name != ".lock"] == []
    server.breaks_off = False
    assert load_dataset(name).size == 700


def test_without_a_network_the_error_says_which_files_go_where(tmp_path, monkeypatch):
    monkeypatch.setenv("AMEND_DATA_DIR", str(tmp_path))
    with pytest.raises(AmendError, match=rf"(?s){tmp_path}/Photo.*raw/amazon_electronics_photo.npz"):
        load_dataset("photo")


def test_a_pickle_cannot_run_code(server, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    server.files["ind.cora.graph"] = pickle.dumps(Payload())
    with pytest.raises(InputError, match="not plain data"):
        load_dataset("cora")
    assert not (tmp_path / "ran").exists()
