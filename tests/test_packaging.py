"""The package as users install it, away from the checkout. Its dependencies are those of this environment."""

import json

import pytest

from tests.helpers import QUICK, ROOT

OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


@pytest.mark.parametrize("form", ["wheel", "git URL"])
def test_an_installed_copy_runs_a_study_and_reports_on_it(amend, form):
    if form == "wheel":
        amend("wheel", *OFFLINE, ROOT, program="pip")
        (source,) = amend.folder.glob("*.whl")
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = amend.folder / "site"
    amend("install", *OFFLINE, "--target", site, source, program="pip")
    packages = sorted(path.parent.name for path in site.glob("*/__init__.py"))
    assert packages == ["amendflow", "amendflow_cli", "amendflow_flows"]

    amend.environment["PYTHONPATH"] = str(site)
    where = amend("-c", "; ".join(f"import {name}; print({name}.__file__)" for name in packages), program="python")
    assert all(line.startswith(str(site)) for line in where.stdout.splitlines())
    printed = json.loads(amend("tune", *QUICK, "--trials", 2, "--json", program=site / "bin/amend").stdout)
    amend("report", printed["runs"][0]["run_id"], "--output", "report.html", program=site / "bin/amend")
    assert "<img" in (amend.folder / "report.html").read_text()
