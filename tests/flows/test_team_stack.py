"""docker-compose.yml, without a Docker engine: its own commands, settings and health checks, run natively."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from amendflow.errors import InputError
from amendflow_flows.runtime.service import free_port
from amendflow_flows.tracking.store import Store
from amendflow_flows.workspace import Workspace
from tests.helpers import BRIEFLY, QUICK, ROOT, Shell, call_prefect, check_links, wait_for

COMPOSE = ROOT / "docker-compose.yml"
PASSWORD = "p@ss/w:rd#1"


def test_compose_accepts_the_file_but_only_with_a_password():
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")

    def config(**environment):
        command = ["docker-compose", "--env-file", os.devnull, "--file", COMPOSE, "config"]
        return subprocess.run(command, env={"PATH": os.environ["PATH"], **environment}, capture_output=True, text=True)

    assert "POSTGRES_PASSWORD" in config().stderr and config().returncode
    services = yaml.safe_load(config(POSTGRES_PASSWORD=PASSWORD, AMEND_MLFLOW_PORT="5050").stdout)["services"]
    assert [name for name, service in services.items() if "build" in service] == ["mlflow"]
    assert services["mlflow"]["ports"][0]["published"] == "5050"
    assert services["worker"]["environment"]["AMEND_MLFLOW_UI_URL"] == "http://localhost:5050"
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert all(service["healthcheck"] and service["volumes"] for service in services.values())


def on_this_machine(folder, ports):
    """The file with loopback for every host, free ports, and `folder` for the volumes."""
    text = re.sub(r"\$\{POSTGRES_PASSWORD.*\}", f"'{PASSWORD}'", COMPOSE.read_text())
    text = re.sub(r"\$\{\w+_PORT:-(\d+)\}", r"\1", text)
    text = re.sub(r"(?<=[@/])(postgres|mlflow|prefect)(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
    text = re.sub(r"\b(5432|5000|4200)\b", lambda port: str(ports[port[0]]), text)
    return yaml.safe_load(text.replace(" /data/", f" {folder}/"))


@contextmanager
def postgres(service, script, port):
    """What the postgres image does on its first start."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("Debian's postgresql package is not installed")
    settings, user = service["environment"], "postgres" if os.geteuid() == 0 else None
    name = settings["POSTGRES_USER"]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            environment = {"PGPASSWORD": PASSWORD, "PGHOST": "127.0.0.1", "PGPORT": str(port), "PGUSER": name}
            subprocess.run([programs / program, *arguments], cwd=folder, env=environment, user=user, check=True)

        shutil.chown(folder, user or os.geteuid())
        Path(folder, "password").write_text(settings["POSTGRES_PASSWORD"])
        run("initdb", "--no-sync", "--encoding=UTF8", "--auth=scram-sha-256", "-U", name, "--pwfile=password", "db")
        run("pg_ctl", "start", "-D", "db", "-l", "log", "-o", f"-h 127.0.0.1 -k {folder} -F")
        try:
            run("createdb", settings["POSTGRES_DB"])
            run("psql", settings["POSTGRES_DB"], "-c", script)
            run(*service["healthcheck"]["test"][1:])
            yield
        finally:
            run("pg_ctl", "stop", "-D", "db", "-m", "immediate")


def test_the_stack_finishes_a_study_and_a_scheduled_run(tmp_path, monkeypatch):
    ports = {port: free_port() for port in ("5432", "5000", "4200")}
    compose = on_this_machine(tmp_path, ports)
    services = compose["services"]
    mlflow, prefect = (f"http://127.0.0.1:{ports[port]}" for port in ("5000", "4200"))

    with ExitStack() as stack:
        stack.enter_context(postgres(services["postgres"], compose["configs"]["databases"]["content"], ports["5432"]))

        def start(name):
            shell, (program, *arguments) = (
                Shell(tmp_path / f"{name}-home", fresh=True, PREFECT_WORKER_QUERY_SECONDS="1"),
                services[name]["command"],
            )
            process = stack.enter_context(
                shell.background(*arguments, program=program, **services[name]["environment"])
            )

            def healthy():
                assert process.poll() is None, process.said()
                return not subprocess.run(services[name]["healthcheck"]["test"][1:], env=shell.env()).returncode

            return healthy

        for group in (["mlflow", "prefect"], ["worker"]):
            for healthy in [start(name) for name in group]:
                wait_for(healthy, 240, every=1)

        member = Shell(tmp_path / "member", MLFLOW_TRACKING_URI=mlflow, PREFECT_API_URL=f"{prefect}/api")
        assert member.json("schedule", "list") == {"schedules": []}
        # The sixth field is the second: the first tick comes soon, and should it be missed, another follows.
        cron = f"* * * * * {(int(time.time()) + 12) % 60}"
        member("schedule", "add", *QUICK, "--name", "nightly", "--cron", cron)
        assert member.json("tune", *QUICK, *BRIEFLY, "--trials", 3)["trials"] == len(member.runs("trial")) == 3

        ended = {"flow_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}, "deployments": {}}
        ended["deployments"]["name"] = {"any_": ["nightly"]}
        tick = wait_for(lambda: call_prefect(prefect, "flow_runs/filter", ended), 240, every=1)[0]
        assert (tick["state_type"], tick["auto_scheduled"]) == ("COMPLETED", True), tick["state"]
        member("schedule", "remove", "nightly")

        # The worker trained it, and it reaches another machine through the server's artifact store.
        member("export", "models:/nightly@champion", "--output", "model")
        assert list((tmp_path / "artifacts").rglob("bundle.json"))
        assert not (member.home / "mlflow.db").exists()

        # Its links lead to the addresses that a browser has for the servers, not to the worker's.
        outside = [address.replace("127.0.0.1", "localhost") for address in (mlflow, prefect)]
        run_id = member.mlflow().get_model_version_by_alias("nightly", "champion").run_id
        check_links(member.mlflow(), run_id, *outside)
        check_links(member.mlflow(), member.runs("study")[0].info.run_id, mlflow, prefect)

        # The database itself as the tracking store: it needs a place for files that all its users share.
        settings = services["mlflow"]["environment"]
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", settings["MLFLOW_BACKEND_STORE_URI"])
        direct = Store(Workspace(member.home))
        with pytest.raises(InputError, match="MLFLOW_DEFAULT_ARTIFACT_ROOT"):
            direct.experiment("direct")
        monkeypatch.setenv("MLFLOW_DEFAULT_ARTIFACT_ROOT", (tmp_path / "shared").as_uri())
        assert direct.client.get_experiment(direct.experiment("direct")).artifact_location.endswith("/shared")

        def status_for(host):
            search = f"{mlflow}/api/2.0/mlflow/experiments/search?max_results=1"
            return httpx.get(search, headers={"host": host}, trust_env=False).status_code

        assert [status_for(f"{host}:{ports['5000']}") for host in ("mlflow", "elsewhere")] == [200, 403]
