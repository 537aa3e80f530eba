"""What is written for the user: nothing of theirs is lost, and a model is always whole."""

import gzip
import io
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pandas as pd
import pytest

from amendflow import InputError
from amendflow.files import check_output, is_our_page
from amendflow.model.folder import FILES, fingerprint, read_folder, write_folder
from amendflow.serving.files import predict_file
from amendflow.tables.output import write_table
from tests.helpers import ROOT

TABLE = pd.DataFrame({"id": ["007", 'b,\t"β', "1e5"], "prediction": [1, 2, 3], "confidence": [0.9, 0.5, 0.25]})
READERS = {
    "x.tsv.csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "x.csv.TSV.gz": lambda path: pd.read_csv(path, sep="\t", dtype={"id": str}),
    "x.parquet": pd.read_parquet,
    "x.json": lambda path: pd.DataFrame(json.loads(path.read_text())),
    "x.jsonl.gz": lambda path: pd.DataFrame(map(json.loads, gzip.decompress(path.read_bytes()).splitlines())),
    "x.xlsx": lambda path: pd.read_excel(path, dtype={"id": str}),
}


def model(mark):
    return dict.fromkeys(FILES, mark * 1000)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return read_folder(folder, lambda files: {name: bytes(content) for name, content in files.items()})


@pytest.fixture
def predict(customers, tables, tmp_path):
    tables[0][:5].to_csv(tmp_path / "nodes.csv", index=False)
    return lambda output: predict_file(customers.predictor.bundle, tmp_path / "nodes.csv", None, output)


@pytest.mark.parametrize("name", READERS)
def test_the_last_suffix_is_the_format_and_only_predictions_are_replaced(name, predict, tmp_path):
    write_table([TABLE[:1], TABLE[1:]], path := tmp_path / name)
    pd.testing.assert_frame_equal(READERS[name](path), TABLE)
    path.chmod(0o640)
    predict(path)
    assert (len(READERS[name](path)), path.stat().st_mode & 0o777) == (5, 0o640)
    for write in (lambda: write_table([TABLE.assign(my_note="call")], path), lambda: path.write_bytes(b"\xff mine")):
        write()
        before = path.read_bytes()
        with pytest.raises(InputError, match="is not a file of predictions"):
            predict(path)
        assert path.read_bytes() == before
    assert names(tmp_path) == ["nodes.csv", name]


def test_predictions_go_neither_over_a_model_or_an_input_nor_into_an_unknown_format(customers, predict, tmp_path):
    customers.predictor.save(folder := tmp_path / "model")
    before = contents(folder)
    (tmp_path / "link.csv").hardlink_to(tmp_path / "nodes.csv")
    for path in (*folder.iterdir(), folder, tmp_path / "link.csv", tmp_path / "x.txt", tmp_path / "x.gz"):
        with pytest.raises(InputError, match=r"not a file of predictions|is an input|Cannot tell the format"):
            predict(path)
    assert contents(folder) == before


def test_text_stays_text_in_excel(tmp_path):
    write_table([pd.DataFrame({"=id": ["=1+1", "#N/A"], "n": [2**60, 5]})], tmp_path / "x.xlsx")
    cells = [(cell.value, cell.data_type) for row in openpyxl.load_workbook(tmp_path / "x.xlsx").active for cell in row]
    assert cells == [("=id", "s"), ("n", "s"), ("=1+1", "s"), (str(2**60), "s"), ("#N/A", "s"), (5, "n")]


def test_a_pipe_and_a_descriptor_are_written_to(predict, tmp_path):
    for name, read in (("pipe", pd.read_csv), ("pipe.parquet", pd.read_parquet), ("pipe.xlsx", pd.read_excel)):
        os.mkfifo(pipe := tmp_path / name)
        with ThreadPoolExecutor() as pool:
            received = pool.submit(pipe.read_bytes)
            predict(pipe)
        assert pipe.is_fifo() and len(read(io.BytesIO(received.result()))) == 5
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as file:
        predict(tmp_path / f"/dev/fd/{file.fileno()}")
    assert log.read_text().startswith('earlier\n"id","prediction"')


def test_only_our_own_page_is_replaced(tmp_path):
    for head in ('<meta name="generator" content="amendflow">', "<title>Can I ship churn?</title>"):
        (page := tmp_path / "page.html").write_text(f"<!doctype html>{head}")
        check_output(page, "a report", is_our_page)
    page.write_text("<!doctype html><title>My notes</title>")
    with pytest.raises(InputError, match="is not a report"):
        check_output(page, "a report", is_our_page)


@pytest.mark.parametrize("manifest", ['{"name": "app"}', '{"format": 1, "sha256": {"app.js": "0"}}', "[]", ""])
def test_another_tools_bundle_is_left_alone(manifest, tmp_path):
    (tmp_path / "bundle.json").write_text(manifest)
    with pytest.raises(InputError, match="not a model folder"):
        write_folder(tmp_path, model(b"a"), {})
    assert [path.read_text() for path in tmp_path.iterdir()] == [manifest]


def test_replacing_a_model_keeps_permissions_open_maps_and_the_users_files(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/bundle-1", folder := tmp_path / "model")
    for name in ("model.onnx", "Dockerfile", "notes.txt"):
        (folder / name).write_text("earlier")
    (folder / "ids.json").chmod(0o600)
    extra = dict.fromkeys(["model.onnx", "Dockerfile", "requirements.txt", "old.whl"], b"a")
    assert write_folder(folder, model(b"a"), extra) == ["Dockerfile"]
    mapped, first = read_folder(folder, dict), fingerprint(folder)
    (folder / "requirements.txt").write_text("edited")
    assert write_folder(folder, model(b"b"), {"requirements.txt": b"b", "model.onnx": b"b"}) == ["requirements.txt"]
    assert (mapped, contents(folder)) == (model(b"a"), model(b"b")) and fingerprint(folder) != first
    others = {path.name: path.read_text() for path in folder.iterdir() if path.name not in (*FILES, "bundle.json")}
    assert others == {"Dockerfile": "earlier", "notes.txt": "earlier", "requirements.txt": "edited", "model.onnx": "b"}
    assert (folder / "ids.json").stat().st_mode & 0o777 == 0o600


def test_readers_get_one_model_or_the_other_while_two_writers_replace_it(tmp_path):
    write_folder(tmp_path, model(b"a"), {})
    with ThreadPoolExecutor() as pool:
        writers = [
            pool.submit(lambda m=m: [write_folder(tmp_path, model(m), {}) for _ in range(40)]) for m in (b"a", b"b")
        ]
        while not all(writer.done() for writer in writers):
            assert contents(tmp_path) in (model(b"a"), model(b"b"))
    assert all(writer.result() for writer in writers)


_KILLED_AT_EACH_STEP = """
import itertools, os, signal, sys
from pathlib import Path
from amendflow.files import open_output
from amendflow.model.folder import FILES, write_folder

for step in itertools.count():
    write_folder(Path(str(step)), {name: b"a" * 1000 for name in FILES}, {"model.onnx": b"a"})
    if not os.fork():
        events = itertools.count()
        def kill(event, _):
            if event in ("open", "os.rename", "os.remove", "os.rmdir") and next(events) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill)
        write_folder(Path(str(step)), {name: b"b" * 1000 for name in FILES}, {"model.onnx": b"b"})
        os._exit(0)
    if not os.wait()[1]:
        break
with open_output(Path("out.csv")) as file:
    file.write(b"half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_kill_at_any_step_leaves_the_old_model_or_the_new_one(tmp_path):
    assert subprocess.run([sys.executable, "-c", _KILLED_AT_EACH_STEP], cwd=tmp_path).returncode == -9
    found = [contents(tmp_path / name) for name in sorted(names(tmp_path), key=int)]
    old = found.count(model(b"a"))
    assert old > len(FILES) < len(found) - old and found[old:] == [model(b"b")] * (len(found) - old)
    for folder in tmp_path.iterdir():
        assert write_folder(folder, model(b"c"), {"model.onnx": b"c"}) == []
        assert names(folder) == sorted([*FILES, "bundle.json", "model.onnx"])
