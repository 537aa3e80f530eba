"""Predictions from Python, from the command line and over HTTP."""

import asyncio
import json
import re
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.nn.models import GraphSAGE

import amendflow
from amendflow.data.catalog import load_dataset
from amendflow.data.example import example_tables
from amendflow.evaluation.timing import latencies
from amendflow.graph.graph import Graph
from benchmarks.measure import AMEND, Row, running, scratch, use

_HEAD = b"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
_CLIENTS, _WARM_UP_SECONDS, _LOAD_SECONDS = 64, 4, 10
_EMPTY_ROUTE = """
from fastapi import FastAPI
from amendflow.serving.server import serve_app

app = FastAPI()

@app.post("/predict")
async def empty():
    return {}

serve_app(app, "127.0.0.1", 0, print)
"""


def one_prediction() -> Iterator[Row]:
    ratios = []
    for name in ("cora", "photo", "cs"):
        ours, theirs = _against_graphsage(load_dataset(name))
        ratios.append(theirs / ours)
        yield Row(
            f"`predict_one` on {name}", f"{ours:.1f} µs", f"{theirs:,.0f} µs (GraphSAGE)", f"{ratios[-1]:.0f}x faster"
        )
    yield Row("`predict_one`, geometric mean", "", "", f"{geometric_mean(ratios):.0f}x faster")
    nodes, edges = example_tables()
    predictor = amendflow.distill(nodes, edges).predictor
    seconds = latencies(lambda node: predictor.predict_one(**node), _requests(nodes))
    yield Row("`predict_one` on a raw row of six columns", f"{1e6 * np.median(seconds):.1f} µs")


def _against_graphsage(graph: Graph) -> tuple[float, float]:
    """Median microseconds over the same 300 random nodes. Weights do not affect the time, so the GNN is untrained."""
    adj, x = graph.adj, graph.features.toarray()  # type: ignore[union-attr]
    nodes = np.random.default_rng(0).choice(graph.size, 300, replace=False).tolist()
    model, rows = GraphSAGE(x.shape[1], 128, 2, len(graph.classes)).eval(), torch.from_numpy(x)

    @torch.inference_mode()
    def graphsage(node: int) -> int:
        inner = np.append(adj.indices[adj.indptr[node] : adj.indptr[node + 1]], node)
        edges = adj[inner].tocoo()
        near, places = np.unique(np.concatenate([edges.col, inner[edges.row], [node]]), return_inverse=True)
        edge_index = torch.from_numpy(places[:-1].reshape(2, -1))
        return int(model(rows[near], edge_index)[places[-1]].argmax())

    predictor = amendflow.distill(graph).predictor
    cases = [(x[node], adj[[node]].indices.tolist()) for node in nodes]
    ours = latencies(lambda case: predictor.predict_one(*case).label, cases, rounds=20)
    return 1e6 * float(np.median(ours)), 1e6 * float(np.median(latencies(graphsage, nodes)))


def _requests(nodes: pd.DataFrame) -> list[dict[str, Any]]:
    rows = json.loads(nodes.drop(columns=["id", "label"]).head(300).to_json(orient="records"))
    return [{"features": row, "neighbors": nodes.id[i : i + 10].tolist()} for i, row in enumerate(rows)]


def many_rows() -> Iterator[Row]:
    nodes, edges = example_tables()
    with scratch() as folder:
        amendflow.distill(nodes, edges).predictor.save(folder / "model")
        for size in (1_000_000, 20_000_000):
            header, rows = nodes.to_csv(index=False).split("\n", 1)
            (folder / "new.csv").write_text(f"{header}\n{rows * (size // len(nodes))}")
            usage = use(AMEND, "predict", "model", "--nodes", "new.csv", "--output", "out.csv", folder=folder)
            yield Row(f"`amend predict`, {size:,} CSV rows", f"{usage.seconds:.1f} s, {usage.gigabytes:.2f} GB")


def http() -> Iterator[Row]:
    """The same requests to both servers in turn, over bare kept-alive sockets, so that the client costs little."""
    nodes, edges = example_tables()
    bodies = [json.dumps(request).encode() for request in _requests(nodes)]
    with scratch() as folder, ExitStack() as stack:
        amendflow.distill(nodes, edges).predictor.save(folder / "model")
        connections = []
        for command in ((AMEND, "serve", "model", "--port", 0), (sys.executable, "-c", _EMPTY_ROUTE)):
            line = stack.enter_context(running(*command, folder=folder, until="http://"))
            port = int(re.findall(r":(\d+)", line)[0])
            connections.append(stack.enter_context(socket.create_connection(("127.0.0.1", port))))

        def ask(case: tuple[socket.socket, bytes]) -> None:
            case[0].sendall(case[1])
            reply = b""
            while not reply.endswith(b"}"):
                reply += case[0].recv(65536)
            assert reply.startswith(b"HTTP/1.1 200"), reply

        cases = [(connection, _HEAD % len(body) + body) for connection in connections for body in bodies]
        ours, theirs = 1e6 * latencies(ask, cases, rounds=40).reshape(-1, 2, len(bodies)).swapaxes(0, 1)
    for share in (50, 99):
        one, other = np.percentile(ours, share), np.percentile(theirs, share)
        yield Row(f"HTTP p{share}", f"{one:.0f} µs", f"{other:.0f} µs (empty FastAPI route)", f"{one / other:.2f}x")


def swap() -> Iterator[Row]:
    """Clients that each ask again as soon as they are answered, while another model is exported over the folder."""
    nodes, edges = example_tables()
    old, new = (amendflow.distill(nodes, edges, seed=seed).predictor for seed in (0, 1))
    requests = [_HEAD % len(body) + body for body in (json.dumps(request).encode() for request in _requests(nodes))]

    async def client(port: int, seconds: float) -> list[tuple[float, bytes]]:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        answers, end = [], time.perf_counter() + seconds
        while (start := time.perf_counter()) < end:
            writer.write(requests[len(answers) % len(requests)])
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            assert head.startswith(b"HTTP/1.1 200"), body
            answers.append((time.perf_counter() - start, body))
        writer.close()
        return answers

    async def load(port: int, export: Callable[[], None]) -> list[tuple[float, bytes]]:
        await asyncio.gather(*(client(port, _WARM_UP_SECONDS) for _ in range(_CLIENTS)))
        clients = asyncio.gather(*(client(port, _LOAD_SECONDS) for _ in range(_CLIENTS)))
        await asyncio.sleep(_LOAD_SECONDS / 3)
        await asyncio.to_thread(export)
        return [answer for answers in await clients for answer in answers]

    for workers in (1, 2):
        with scratch() as folder:
            old.save(folder / "model")
            command = (AMEND, "serve", "model", "--port", 0, "--workers", workers)
            with running(*command, folder=folder, until="http://") as line:
                port = int(re.findall(r":(\d+)", line)[0])
                seconds, bodies = zip(*asyncio.run(load(port, lambda: new.save(folder / "model"))), strict=True)
        assert len({json.loads(body)["model"] for body in bodies}) == 2, "the swap did not happen under load"
        yield Row(
            f"HTTP, {_CLIENTS} clients during a swap, `--workers {workers}`",
            f"{len(seconds) / _LOAD_SECONDS:,.0f} requests/s, p99 {1e3 * np.percentile(seconds, 99):.1f} ms",
        )
