"""The examples in docstrings and docs run, and all that is public has one."""

import doctest
import inspect
import re
import shutil
from importlib import import_module

import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn.models import GCN

import amendflow
from amendflow.registry import REGISTERED
from amendflow.serving.onnx_model import to_onnx
from tests.helpers import ROOT

ROW = {"age": 31, "spend": 12.5, "plan": "pro", "newsletter": True, "joined": "2023-03-01", "last_ticket": "slow login"}
MODULES = sorted(
    ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    for root in (ROOT, ROOT / "flows", ROOT / "cli")
    for path in root.glob("amendflow*/**/*.py")
    if ">>> " in path.read_text("utf-8")
)
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))
}
TESTED_ELSEWHERE = {"extending.md", "fraud.md"}
"""Their blocks build on their commands, and run with those."""
INTERNAL = {"Config.for_plain_mlp", "Config.members", "Config.part", "Config.threshold_rules", "Predictor.add_given"}
"""These serve the library's own packages. The docs do not show them, so users cannot rely on them."""


@pytest.fixture(scope="module")
def exported(customers, tmp_path_factory):
    bundle, folder = customers.predictor.bundle, tmp_path_factory.mktemp("exported")
    bundle.save(folder, {"model.onnx": to_onnx(bundle)})
    return folder


@pytest.fixture
def fresh_start(exported, tables, tmp_path_factory, monkeypatch):
    """Makes what an example may assume: the tutorial's files and model in the working folder, and these names."""

    def make():
        monkeypatch.chdir(tmp_path_factory.mktemp("example"))
        shutil.copytree(exported, "model")
        for table, name in zip(tables, ("customers.csv", "friends.csv"), strict=True):
            table.to_csv(name, index=False)
        return {
            "predictor": amendflow.Predictor.load("model"),
            "row": dict(ROW),
            "nodes_frame": pd.DataFrame([ROW | {"id": "n1"}, ROW | {"id": "n2"}]),
            "edges_frame": pd.DataFrame({"source": ["n1", "n1"], "target": ["u17", "n2"]}),
        }

    registered = dict(REGISTERED)
    yield make
    REGISTERED.clear()
    REGISTERED.update(registered)


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_in_docstrings_hold(module, fresh_start):
    module, runner = import_module(module), doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    examples = [example for example in doctest.DocTestFinder().find(module) if example.examples]
    for example in examples:
        example.globs |= fresh_start()
        runner.run(example)
    assert examples and not runner.failures


@pytest.mark.parametrize("page", sorted(BLOCKS.keys() - TESTED_ELSEWHERE))
@pytest.mark.filterwarnings("ignore:The scores cannot be trusted. your teacher")
def test_the_python_blocks_of_a_page_run(page, fresh_start, graph, real):
    edge_index = torch.tensor(list(zip(*graph.adj.tocoo().coords, strict=True))).long().T
    data = Data(x=torch.from_numpy(graph.features), edge_index=edge_index, y=torch.from_numpy(graph.y))
    gnn = GCN(graph.features.shape[1], 8, 2, len(graph.classes))
    names = fresh_start() | {"amendflow": amendflow, "data": data, "my_gnn": gnn}
    for block in BLOCKS[page]:
        if '"cora"' in block:
            real("cora")
        exec(compile(block, page, "exec"), names)


def public():
    """Each name that the package exports, and the methods that we wrote for its classes."""
    for name in amendflow.__all__:
        if callable(found := getattr(amendflow, name)):
            yield name, found
        for method, member in inspect.getmembers(found, inspect.isroutine) if inspect.isclass(found) else ():
            if not method.startswith("_") and (getattr(member, "__module__", None) or "").startswith("amendflow"):
                yield f"{name}.{method}", member


@pytest.mark.parametrize("name", sorted(dict(public()).keys() - INTERNAL))
def test_all_that_is_public_has_its_arguments_and_an_example(name):
    member = dict(public())[name]
    text = inspect.cleandoc(member.__doc__ or "")
    assert "Example:\n" in text and ">>> " in text
    function = vars(member).get("__init__") if inspect.isclass(member) else member
    for argument in inspect.signature(function).parameters.keys() - {"self"} if function else ():
        assert re.search(rf"^    \**{argument}: \S", text, re.MULTILINE), f"{name} does not describe {argument}"
