"""`POST /nodes`. The oracle is a `Predictor` that was given the same additions."""

import itertools
import json
import os
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pandas as pd
import pytest

import amendflow
from amendflow import InputError, Predictor
from amendflow.data.example import example_tables
from amendflow.errors import AmendError
from amendflow.serving.access import read_token
from amendflow.serving.journal import FILE, Journal
from amendflow.serving.merging import held
from tests.helpers import ROOT, Shell, wait_for
from tests.scrape import scrape
from tests.served import BRIEF, CASES, LATER, assert_same, case, serving


@pytest.fixture
def folders(tmp_path):
    case("classes").predictor.save(tmp_path / "model")
    return tmp_path / "model", tmp_path / "journal"


@pytest.fixture
def client(folders):
    with serving(*folders) as client:
        yield client


def node(name="n1", **more):
    return {"id": name, "features": case("classes").request()["nodes"][0]["features"], **more}


def add(client, *nodes, **more):
    return client.post("/nodes", json={"nodes": nodes, **more}).raise_for_status().json()


def label(client, name):
    return held(client.live.level().predictor.bundle, name).label


def entries(client):
    return client.get("/model").json()["journal"]["entries"]


def assert_answers_as(client, oracle, nodes):
    answers = client.post("/predict/batch", json={"nodes": nodes}).json()["predictions"]
    expected = pd.DataFrame([one.as_dict() for one in oracle.predict_many(nodes)])
    assert_same(answers, expected)
    assert [answer["known_neighbors"] for answer in answers] == expected.known_neighbors.tolist()


@pytest.mark.parametrize("name", CASES)
def test_additions_count_once_through_a_restart_and_a_model_that_has_them(name, tmp_path):
    request, nodes = case(name).request(labels=True), case(name).request()["nodes"]
    case(name).predictor.save(folder := tmp_path / "model")
    oracle = Predictor.load(folder)
    oracle.add(**request)
    with serving(folder, tmp_path / "journal") as client:
        first, second = (client.post("/nodes", json=request).json() for _ in range(2))
        assert (first["nodes"], first["edges"], first["repeated"]) == (LATER, len(request["edges"]), False)
        assert (second["nodes"], second["edges"], second["repeated"], entries(client)) == (0, 0, True, 1)
        assert_answers_as(client, oracle, nodes)
    with serving(folder, tmp_path / "journal") as client:
        assert_answers_as(client, oracle, nodes)
        oracle.save(folder)
        client.live.refresh()
        assert len(client.said) == 1 and client.get("/model").json()["model"] != first["model"]
        assert_answers_as(client, oracle, nodes)
        assert len(client.live.current.predictor.bundle.store.links) == len(oracle.bundle.store.links)


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        (lambda: {"nodes": [node(), node("n2", label="moves")]}, "'moves' is not one"),
        (lambda: {"nodes": [node(), node()]}, "given twice"),
        (lambda: {"nodes": [node(), {"id": "n2", "label": "stays"}]}, "needs its features"),
        (lambda: {"nodes": [node(), {"features": {}}]}, "nodes.1: id"),
        (lambda: {"nodes": [node(), node("n2", lable="stays")]}, "nodes.1: lable"),
        (lambda: {"nodes": [node()], "edges": [{"source": "n1"}]}, "edges.0"),
        (lambda: {"nodes": [node()], "edges": [{"source": "n1", "target": {}}]}, "An id is"),
        (lambda: {"nodes": [node()], "links": []}, "links: unknown key"),
        (dict, "nothing to add"),
    ],
)
def test_a_bad_request_changes_nothing(client, bad, problem):
    reply = client.post("/nodes", json=bad())
    assert (reply.status_code, problem in reply.json()["detail"]) == (422, True), reply.text
    assert entries(client) == 0 and client.live.current.predictor.bundle.ids.find("n1") < 0


def test_what_cannot_be_written_is_not_added(client, folders):
    with closing(sqlite3.connect(folders[1] / FILE, isolation_level=None)) as database:
        database.execute("CREATE TRIGGER full AFTER INSERT ON last_entry BEGIN SELECT raise(FAIL, 'disk full'); END")
        reply = client.post("/nodes", json={"nodes": [node()]})
        assert (reply.status_code, "disk full" in reply.text, entries(client)) == (503, True, 0)
        database.execute("DROP TRIGGER full")
    assert add(client, node())["nodes"] == 1


def test_a_label_may_be_changed_back_but_a_key_counts_once(client):
    def post(value, **headers):
        return client.post("/nodes", json={"nodes": [node(label=value)]}, headers=headers)

    key = {"idempotency-key": "first"}
    assert [post("stays", **key).json()["repeated"], post("leaves").json()["repeated"]] == [False, False]
    assert (post("stays", **key).json()["repeated"], label(client, "n1")) == (True, "leaves")
    assert post("upgrades", **key).status_code == 422
    assert (post("stays").json()["repeated"], label(client, "n1"), entries(client)) == (False, "stays", 3)


@pytest.mark.parametrize("name", ["classes", "opinions"])
def test_a_new_model_keeps_its_newer_data_and_takes_the_rest(name, tmp_path):
    case(name).predictor.save(folder := tmp_path / "model")
    newer, old = Predictor.load(folder), Predictor.load(folder)
    known = next(name for name in old.bundle.ids.names() if held(old.bundle, name).label == "stays")
    with serving(folder, tmp_path / "journal") as client:
        add(client, node("n1", label="stays"), node("n2", label="stays"), {"id": known, "label": "leaves"})
        add(client, node("n3", label="stays"))
        add(client, {"id": "n3", "label": "upgrades"})
        other = case(name).request()["nodes"][1]["features"]
        newer.add([{"id": "n1", "features": other, "label": "leaves"}, node("n2"), node("n3", label="stays")])
        newer.save(folder)
        client.live.refresh()
        assert held(client.live.current.predictor.bundle, "n1") == held(newer.bundle, "n1")
        assert [label(client, one) for one in ("n1", "n2", "n3", known)] == ["leaves", "stays", "upgrades", "leaves"]
        add(client, {"id": "n1", "label": "upgrades"}, {"id": "n3", "label": "leaves"})
        assert label(client, "n1") == "upgrades"
    newer.save(folder)  # The same model, written later.
    with serving(folder, tmp_path / "journal") as client:
        assert [label(client, one) for one in ("n1", "n3")] == ["upgrades", "leaves"]


def test_a_model_that_was_trained_on_the_additions_answers_as_it_does_alone(tmp_path):
    tables, settings = CASES["fraud"]
    nodes, edges = tables()
    nodes.loc[nodes.index[-LATER::2], "label"] = "fraud"  # Found out after they were posted.
    retrained = amendflow.distill(nodes.assign(age=nodes.age + 1), edges, **BRIEF, **settings).predictor
    case("fraud").predictor.save(folder := tmp_path / "model")
    with serving(folder, tmp_path / "journal") as client:
        add(client, *(request := case("fraud").request(labels=True))["nodes"], edges=request["edges"])
        retrained.save(folder)
        client.live.refresh()
        served = client.live.current.predictor.bundle
        assert client.get("/model").json()["journal"] == {"entries": 1, "refused": 0, "problems": {}}
        assert served.files() == retrained.bundle.files()


def test_an_entry_that_a_new_model_cannot_take_is_reported_and_kept(client):
    add(client, node("n1", label="upgrades"))
    add(client, node("n2", label="stays"))
    nodes, edges = example_tables(200)
    amendflow.distill(nodes.replace("upgrades", "stays"), edges, **BRIEF).predictor.save(client.folder)
    client.live.refresh()
    status = client.get("/model").json()
    assert "Entry 1 of the journal" in client.said[0] and "'upgrades'" in status["journal"]["problems"]["1"]
    assert scrape(client.get("/metrics").text)["journal_refused", status["model"]] == 1
    assert (label(client, "n1"), label(client, "n2"), add(client, node("n3"))["nodes"]) == (None, "stays", 1)
    case("classes").predictor.save(client.folder)
    client.live.refresh()
    assert (label(client, "n1"), client.get("/model").json()["journal"]["refused"]) == ("upgrades", 0)


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        (None, {"origin": "http://127.0.0.1:8000"}, 200),
        (None, {"host": "[::1]:8000"}, 200),
        (None, {"origin": "https://example.com"}, 403),
        (None, {"origin": "http://127.0.0.1:3000"}, 403),
        (None, {"origin": "null"}, 403),
        (None, {"host": "example.com:8000", "origin": "http://example.com:8000"}, 403),
        (None, {"content-type": "text/plain"}, 415),
        (b"secret", {}, 401),
        (b"secret", {"authorization": "Bearer secre"}, 401),
        (b"secret", {"authorization": "Bearer sécret".encode()}, 401),
        (b"secret", {"authorization": "Bearer secret", "host": "example.com"}, 200),
    ],
)
def test_who_may_add(folders, token, headers, status):
    with serving(*folders, token) as client:
        reply = client.post("/nodes", json={"nodes": [node()]}, headers=headers)
        assert (reply.status_code, entries(client)) == (status, status == 200)
        asked = client.options("/nodes", headers={"origin": "https://example.com"})
        assert "access-control-allow-origin" not in asked.headers
        assert client.post("/predict", json=node()).status_code == 200


def test_off_loopback_there_must_be_a_token(tmp_path, monkeypatch):
    monkeypatch.setenv("AMEND_TOKEN", "")
    assert [read_token(None, host) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    for host in ("0.0.0.0", "::", "", "example.com"):
        with pytest.raises(InputError, match="needs a token"):
            read_token(None, host)
    monkeypatch.setenv("AMEND_TOKEN", "one")
    (file := tmp_path / "token").write_text("two\n")
    assert (read_token(None, "0.0.0.0"), read_token(file, "0.0.0.0")) == (b"one", b"two")
    file.write_text("\n")
    with pytest.raises(InputError, match="must hold a token"):
        read_token(file, "127.0.0.1")


def test_the_journal_is_optional_private_and_spares_other_files(folders, tmp_path):
    with serving(folders[0]) as client:
        assert client.post("/nodes", json={"nodes": [node()]}).status_code == 404
    assert Journal(folders[1]).path.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(tmp_path / FILE)) as database:
        database.execute("CREATE TABLE mine (x)")
    for content in ((tmp_path / FILE).read_bytes(), b"notes"):
        (tmp_path / FILE).write_bytes(content)
        with pytest.raises(AmendError, match="not a"):
            Journal(tmp_path)
        assert (tmp_path / FILE).read_bytes() == content


def test_a_journal_needs_a_model_that_holds_edges(tmp_path):
    old = ROOT / "tests/fixtures/bundle-2"
    assert "Retrain" in Shell(tmp_path, fresh=True)("serve", old, "--journal", "journal", "--port", 0, status=2).stderr


def test_workers_agree_and_what_they_acknowledged_survives_a_new_model_and_sigkill(folders, tmp_path):
    """Each request adds two nodes that are linked to one known node, so a reader must find it an even number."""
    shell = Shell(tmp_path, fresh=True, AMEND_TOKEN="secret", TMPDIR=str(tmp_path))
    command = ["serve", "model", "--journal", "journal", "--port", 0]
    alone = Predictor.load(folders[0]).predict_many([node("u1")])[0].known_neighbors
    numbers, acknowledged, models, killed = itertools.count(), [], [], threading.Event()

    def connect(url):
        # A new connection each time, so that both workers get some.
        headers = {"connection": "close", "authorization": "Bearer secret"}
        return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120)

    def write_and_read(url):
        with connect(url) as client, suppress(httpx.TransportError):
            for number in numbers:
                names = [f"n{number}a", f"n{number}b"]
                add(client, *map(node, names), edges=[{"source": name, "target": "u1"} for name in names])
                acknowledged.extend(names)
                at_least, answer = len(acknowledged), client.post("/predict", json=node("u1")).json()
                assert (found := answer["known_neighbors"] - alone) >= at_least and found % 2 == 0
                models.append(answer["model"])
        assert killed.is_set()

    with shell.background(*command, "--workers", 2) as server, ThreadPoolExecutor() as pool:
        clients = [pool.submit(write_and_read, server.address()) for _ in range(3)]
        try:
            wait_for(lambda: len(models) > 30 or any(client.done() for client in clients))
            newer = Predictor.load(folders[0])
            newer.add([node("n0a")], [{"source": "n0a", "target": "u1"}])
            newer.save(folders[0])
            wait_for(lambda: models[0] not in models[-20:] or any(client.done() for client in clients))
        finally:
            killed.set()
            os.killpg(server.pid, signal.SIGKILL)
    for client in clients:
        client.result()
    with shell.background(*command) as server, connect(server.address()) as client:
        assert client.post("/predict", json=node("x", neighbors=acknowledged)).json()["known_neighbors"] == len(
            acknowledged
        )
        assert client.post("/predict", json=node("u1")).json()["known_neighbors"] == alone + 2 * entries(client)
        assert client.post("/nodes", content=json.dumps({}), headers={"authorization": "no"}).status_code == 401
