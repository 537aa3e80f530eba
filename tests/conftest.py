import os
import socket
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import amendflow
import amendflow_flows  # noqa: F401 - turns telemetry off before any test imports MLflow or Prefect
from amendflow.data.catalog import DATASETS, load_dataset
from amendflow.data.demo import demo_graph
from amendflow.data.example import example_tables
from tests.helpers import Shell

# Tests run side by side, and threads that wait for a busy core spin.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

if os.environ.get("AMEND_DATA_DIR"):
    os.environ["AMEND_DATA_DIR"] = str(Path(os.environ["AMEND_DATA_DIR"]).resolve())
for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL", "AMEND_HOME"):
    os.environ.pop(name, None)
# A download that a test did not set up goes to a closed port on this machine.
os.environ["AMEND_DATA_MIRROR"] = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    connect = socket.socket.connect

    def guarded(self, address):
        assert not isinstance(address, tuple) or address[0] in ("127.0.0.1", "::1", "localhost"), address
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", guarded)


@pytest.fixture(scope="session")
def real():
    """Loads a real graph, or skips the test where its files are not at hand."""

    def load(name):
        if not os.environ.get("AMEND_DATA_DIR") or DATASETS[name].missing():
            pytest.skip(f"{name} is not in AMEND_DATA_DIR")
        return load_dataset(name)

    return load


@pytest.fixture(scope="session")
def graph():
    return demo_graph(800)


@pytest.fixture(scope="session")
def tables():
    return example_tables(600)


@pytest.fixture(scope="session")
def customers(tables):
    """A model trained on `tables`."""
    return amendflow.distill(*tables)


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory):
    """One real Prefect server for the tests that are not about starting and stopping it."""
    owner = Shell(tmp_path_factory.mktemp("prefect"))
    code = (
        "import time; from amendflow_flows.session import open_session\n"
        "with open_session() as session: print(session.server.api, flush=True); time.sleep(3600)"
    )
    with owner.background("-c", code, program="python") as process:
        yield f"{process.address()}/api"


@pytest.fixture
def amend(tmp_path, prefect_api):
    return Shell(tmp_path, PREFECT_API_URL=prefect_api).with_database()
