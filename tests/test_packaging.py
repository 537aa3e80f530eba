"""The package as users install it, away from the checkout. Its dependencies are those of this environment."""

import json
import re
import sys
import tomllib
from importlib import metadata

import httpx
import pytest
from packaging.requirements import Requirement

from amendflow.serving import wheel
from amendflow.serving.export import export_model
from tests.helpers import BRIEFLY, QUICK, ROOT, Shell

OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def test_a_copy_installed_from_a_wheel_or_a_git_url_runs_a_study_and_reports_on_it(amend):
    amend.fresh = True
    amend("wheel", *OFFLINE, ROOT, program="pip")
    (built,) = amend.folder.glob("*.whl")
    sources = [built, f"git+{ROOT.as_uri()}"] if (ROOT / ".git").exists() else [built]
    packages, tried = ["amendflow", "amendflow_cli", "amendflow_flows", "amendflow_mlflow"], []
    for number, source in enumerate(sources):
        site = amend.folder / f"site-{number}"
        amend("install", *OFFLINE, "--no-compile", "--target", site, source, program="pip")
        assert sorted(path.parent.name for path in site.glob("*/__init__.py")) == packages

        # The two copies differ only while the checkout has changes that are not committed.
        files = [path for path in site.rglob("*") if path.is_file() and path.name not in ("RECORD", "direct_url.json")]
        if (content := {path.relative_to(site): path.read_bytes() for path in files}) in tried:
            continue
        tried.append(content)

        code, path = "; ".join(f"import {name}; print({name}.__file__)" for name in packages), {"PYTHONPATH": str(site)}
        assert all(
            line.startswith(str(site)) for line in amend("-c", code, program="python", **path).stdout.splitlines()
        )
        installed = path | {"program": site / "bin/amend"}
        printed = amend.json("tune", *QUICK, *BRIEFLY, "--trials", 2, "--name", site.name, **installed)
        amend("report", printed["runs"][0]["run_id"], "--output", f"{site.name}.html", **installed)
        assert "<img" in (amend.folder / f"{site.name}.html").read_text()


def link_installed(requirements, site, extra=""):
    """Link what `requirements` need from this environment into `site`, as if pip had fetched it."""
    for needed in map(Requirement, requirements):
        if not needed.marker or needed.marker.evaluate({"extra": extra}):
            installed = metadata.distribution(needed.name)
            for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(installed.locate_file(name))
            link_installed(installed.requires or (), site)


def test_an_exported_folder_serves_in_an_environment_with_only_the_small_package(customers, tables, tmp_path):
    shell, predictor = Shell(tmp_path, fresh=True, PYTHONPATH=""), customers.predictor
    shell("-m", "venv", "--without-pip", "small", program="python")
    site, python, amend = (
        tmp_path / "small" / path
        for path in (f"lib/python3.{sys.version_info.minor}/site-packages", "bin/python", "bin/amend")
    )
    link_installed(wheel.DEPENDENCIES, site)
    export_model(predictor.bundle, tmp_path / "model")
    shell("--python", python, "install", "--quiet", "--no-index", "-r", "model/requirements.txt", program="pip")
    assert sum(file.stat().st_size for top in site.iterdir() for file in top.rglob("*")) < 300e6

    # What the image would hold and run.
    dockerfile = (tmp_path / "model/Dockerfile").read_text()
    (image := tmp_path / "image").mkdir()
    for pattern in " ".join(re.findall(r"^COPY (?:--\S+ )?(.*) \./$", dockerfile, re.MULTILINE)).split():
        (file,) = (tmp_path / "model").glob(pattern)
        (image / file.name).hardlink_to(file)
    here = {"/model": image, "0.0.0.0": "127.0.0.1", "8000": 0}
    command = [here.get(word, word) for word in json.loads(dockerfile.rpartition("CMD")[2])[1:]]
    row = json.loads(tables[0].iloc[0].to_json())
    with (
        shell.background(*command, "--journal", "journal", program=amend) as server,
        httpx.Client(base_url=server.address(), trust_env=False, timeout=60) as client,
    ):
        answer = client.post("/predict", json={"features": row, "explain": 1}).json()
        assert answer["confidence"] == pytest.approx(predictor.predict_one(row).confidence) and answer["explanation"]
        assert client.post("/nodes", json={"nodes": [{"id": "n1", "features": row}]}).json()["nodes"] == 1

    tables[0].to_csv(tmp_path / "nodes.csv", index=False)
    predict = ["predict", "model", "--nodes", "nodes.csv", "--output", "out.xlsx"]
    assert "amendflow-serve[tables]" in shell(*predict, program=amend, status=1).stderr
    for command in (["run"], ["serve", "models:/churn@champion"]):
        assert "needs the full package" in shell(*command, program=amend, status=1).stderr
    code = "import amendflow\ntry: amendflow.distill\nexcept ImportError as error: print(error)"
    assert "needs the full package" in shell("-c", code, program=python).stdout
    link_installed(wheel.TABLE_DEPENDENCIES, site)
    assert "Wrote 600 predictions" in shell(*predict, program=amend).stdout
    (tmp_path / "edges.csv").write_text("source,target\nu1,u598\nu1,later\n")
    said = shell("update", "model", "--edges", "edges.csv", "--output", "model", program=amend).stdout
    assert "New edges: 1." in said and "does not know: 1." in said


def test_the_small_package_asks_for_the_same_releases_as_the_whole():
    whole = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert {*wheel.DEPENDENCIES, *wheel.TABLE_DEPENDENCIES} < set(whole["dependencies"])
    assert wheel.build_wheel().version == whole["version"]
