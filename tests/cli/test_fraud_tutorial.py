import re
import shlex

import pandas as pd
from sklearn.metrics import average_precision_score

from tests.helpers import ROOT

PAGE = (ROOT / "docs/fraud.md").read_text("utf-8")


def test_the_fraud_tutorial_finds_decembers_frauds(amend, monkeypatch):
    said = {}
    for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL):
        program, *arguments = shlex.split(block.replace("\\\n", ""))
        said[arguments[0]] = amend(*arguments, program=program).stdout
    monkeypatch.chdir(amend.folder)

    december, is_fraud = pd.read_csv("december.csv"), pd.read_csv("new_accounts.csv").label == "fraud"
    flagged, precision = december.prediction == "fraud", average_precision_score(is_fraud, december.probability_fraud)
    assert precision > 8 * is_fraud.mean()
    assert 0.01 < flagged.mean() < 0.15 and is_fraud[flagged].mean() > 0.4
    assert december.reason_2[flagged].notna().all()
    assert f"{100 * precision:.1f}" in said["evaluate"]

    names = {}
    (block,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(block, names)
    assert names["answer"].known_neighbors == 1
