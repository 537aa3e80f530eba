import os
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch
from filelock import FileLock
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


LONGEST_FIRST = ("faults", "schedules", "team_stack", "cluster", "models", "benchmark", "tune", "run", "packaging")


def pytest_collection_modifyitems(items):
    """The files that start servers go first, so that no worker is left alone with one at the end."""
    places = {f"test_{name}": place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: (item.path.parent.name == "library", places.get(item.path.stem, len(places))))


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
def common(tmp_path_factory):
    """A folder that pytest's worker processes share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def prefect_api(tmp_path_factory, common):
    """One real Prefect server for the tests that are not about starting and stopping it. Each worker holds a lease."""
    owner = Shell(tmp_path_factory.mktemp("prefect"), AMEND_HOME=str(common / "mlruns"))
    code = (
        "import time; from amendflow_flows.session import open_session\n"
        "with open_session() as session: print(session.server.api, flush=True); time.sleep(3600)"
    )
    with owner.background("-c", code, program="python") as process:
        address = process.address()
        with FileLock(common / "empty.lock"):
            if not (empty := common / "empty").exists():
                empty.mkdir()
                shutil.copy(common / "mlruns/prefect/ready", empty)
                with closing(sqlite3.connect(common / "mlruns/prefect/prefect.db", timeout=60)) as database:
                    database.execute("VACUUM INTO ?", [str(empty / "prefect.db")])
        yield f"{address}/api"


@pytest.fixture(scope="session")
def empty_prefect(prefect_api, common):
    """A workspace's `prefect` folder before any flow has run. With a copy, a server starts in half the time."""
    return common / "empty"


@pytest.fixture
def amend(tmp_path, prefect_api):
    return Shell(tmp_path, PREFECT_API_URL=prefect_api).with_database()
