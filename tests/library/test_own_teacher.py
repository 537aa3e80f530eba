"""The user's own teacher, in every form."""

import re
import warnings
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, log_softmax, softmax
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCN, MLP, GCNConv, GraphSAGE, to_hetero

from amendflow.data.inputs import read_input
from amendflow.data.source import Source
from amendflow.errors import InputError

SIZE = 200
RNG = np.random.default_rng(0)
Y = np.arange(SIZE) % 3
LOGITS = RNG.normal(size=(SIZE, 3)) + 1.5 * np.eye(3)[Y]
CHANCES = softmax(LOGITS, axis=1)
ENDS = RNG.integers(SIZE, size=(2, 600))
X = torch.tensor(LOGITS, dtype=torch.float32)
ROWS = torch.arange(SIZE)
MASKS = {"train_mask": ROWS < 100, "val_mask": (ROWS >= 100) & (ROWS < 150), "test_mask": ROWS >= 150}
IDS = np.array([f"{row:03}" for row in range(SIZE)])
NAMES = np.array(["ant", "bee", "cat"])
EDGES = pd.DataFrame({"source": IDS[ENDS[0]], "target": IDS[ENDS[1]]})


def data(y=Y, masks=MASKS, **more):
    return Data(X, torch.tensor(ENDS), y=torch.tensor(y), **masks, **more)


def nodes(labels=NAMES[Y]):
    return pd.DataFrame({"id": IDS, "label": labels, "part": np.repeat(["train", "train", "valid", "test"], 50)})


def taught(teacher, given=None, edges=EDGES, **keywords):
    """The teacher's logits as they were read, and the reading."""
    given = data() if given is None else given
    tables = isinstance(given, pd.DataFrame)
    keywords |= {"teacher": teacher} | ({"split_column": "part"} if tables else {})
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        graph, reading, _, config = read_input(given, edges if tables else None, None, keywords)
    assert (config.teacher, graph.teacher_logits.dtype) == ("own", np.float32)
    assert {text for name, text in reading.items() if "caution" in name} <= {str(w.message) for w in shown}
    return graph.teacher_logits, reading


def chances(*arguments, **keywords):
    return pytest.approx(softmax(taught(*arguments, **keywords)[0], axis=1), abs=1e-4)


class Restless(torch.nn.Module):
    """Changes all that it can."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.drop = GCNConv(3, 3, cached=True), torch.nn.BatchNorm1d(3), torch.nn.Dropout()
        self.register_buffer("calls", torch.zeros(1))
        self.history = []

    def forward(self, x, edge_index, edge_weight=None):
        self.calls += 1
        self.history.append(torch.rand(1))
        self.last = self.drop(self.norm(self.conv(x.mul_(2), edge_index, edge_weight)))
        return self.last


def test_a_module_runs_on_this_graph_in_eval_mode_and_is_left_as_it_was():
    module, given = Restless(), data(edge_weight=torch.rand(600))
    fresh = deepcopy(module)
    last = module(X[:10].clone(), torch.tensor([[0], [1]]))
    module.norm.eval()
    state, cached, rng = deepcopy(module.state_dict()), module.conv._cached_edge_index, torch.get_rng_state()
    logits, _ = taught(module, given)
    assert torch.equal(rng, torch.get_rng_state())
    assert all(torch.equal(state[name], value) for name, value in module.state_dict().items())
    assert (module.training, module.drop.training, module.norm.training, len(module.history)) == (True, True, False, 1)
    assert module.conv._cached_edge_index is cached
    assert module.last is last
    assert given.x.numpy() == pytest.approx(LOGITS)
    fresh.load_state_dict(state)
    assert logits == pytest.approx(fresh.eval()(X.clone(), given.edge_index, given.edge_weight).detach().numpy())


class Tutorial(GCN):
    def forward(self, data):
        return super().forward(data.x, data.edge_index).log_softmax(dim=1)


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        (GraphSAGE(3, 8, 2, 3), (X, torch.tensor(ENDS))),
        (GCN(3, 8, 2, 3).double(), (X.double(), torch.tensor(ENDS))),
        (MLP([3, 8, 3]), (X,)),
        (Tutorial(3, 8, 2, 3), (data(),)),
    ],
)
def test_a_module_gets_what_its_signature_takes(module, arguments):
    assert taught(module)[0] == pytest.approx(module.eval()(*arguments).detach().numpy(), abs=1e-5)


def test_a_module_for_several_kinds_of_node():
    given = HeteroData(user={"x": X, "y": torch.tensor(Y), **MASKS}, device={"x": X[:50]})
    ends = torch.tensor(ENDS % [[SIZE], [50]])
    given["user", "has", "device"].edge_index, given["device", "rev_has", "user"].edge_index = ends, ends.flip(0)
    module = to_hetero(GraphSAGE(3, 8, 2, 3), given.metadata())
    logits, reading = taught(module, given)
    assert logits[:SIZE] == pytest.approx(module(given.x_dict, given.edge_index_dict)["user"].detach().numpy())
    assert "50 unlabelled nodes without a prediction get the mean" in reading["(teacher)"]


@pytest.mark.parametrize("form", [LOGITS, CHANCES, log_softmax(LOGITS, axis=1), X.clone().requires_grad_(), X.tolist()])
def test_logits_and_probabilities_are_told_apart(form):
    assert chances(form) == CHANCES


def test_columns_are_the_label_values_even_if_a_class_has_no_node():
    assert chances(LOGITS, data(np.where(Y == 1, -1, Y))) == softmax(LOGITS[:, [0, 2]], axis=1)
    assert chances(np.c_[LOGITS, np.full(SIZE, -9)]) == CHANCES
    assert chances(LOGITS, data(Y + 1)) == CHANCES


def test_one_column_is_the_score_of_the_class_of_interest():
    ant = expit(LOGITS[:, 0])
    assert chances(LOGITS[:, 0], data(Y == 0)) == np.c_[1 - ant, ant]
    assert chances(ant, nodes(np.where(Y == 0, "ant", "other"))) == np.c_[ant, 1 - ant]
    assert chances(1 - ant, nodes(np.where(Y == 0, "ant", "other")), positive="other") == np.c_[ant, 1 - ant]


def test_numbers_and_sets():
    amounts = 1000 * LOGITS[:, 0]
    assert taught(amounts + 100, data(amounts))[0][:, 0] == pytest.approx(amounts + 100)
    assert taught(expit(LOGITS), data(LOGITS > 0))[0] == pytest.approx(LOGITS, abs=1e-4)
    sets = nodes(["|".join(NAMES[row > 0]) or "|" for row in LOGITS])
    frame = pd.DataFrame({"id": IDS, "prediction": sets["label"].str.strip("|")})
    assert np.array_equal(taught(frame, sets)[0] > 0, LOGITS > 0)


@pytest.mark.parametrize("prefix", ["probability_", "Probability ", ""])
def test_a_file_goes_by_id_and_by_the_names_of_its_columns(tmp_path, prefix):
    frame = pd.DataFrame(CHANCES, columns=[prefix + name for name in NAMES]).assign(id=IDS, prediction="ant")
    paths = {name: tmp_path / f"{name}.csv" for name in ("nodes", "edges", "teacher")}
    for path, table in zip(paths.values(), (nodes(), EDGES, frame.iloc[::-1, ::-1]), strict=True):
        table.to_csv(path, index=False)
    source = Source(**paths)
    graph, reading = source.load()
    assert softmax(graph.teacher_logits, axis=1) == pytest.approx(CHANCES, abs=1e-5)
    assert "passed over the columns prediction" in reading["(teacher)"]
    assert (source.flags()[-2:], source.files[-1]) == (["--teacher", str(paths["teacher"])], paths["teacher"])
    frame.assign(id=IDS[::-1]).to_csv(paths["teacher"], index=False)
    assert source.load()[0].fingerprint != graph.fingerprint


def test_bare_predictions_and_nodes_without_one():
    predicted = LOGITS.argmax(axis=1)
    frame = pd.DataFrame({"id": IDS, "prediction": NAMES[predicted]})[1:]
    edges = pd.concat([EDGES, pd.DataFrame({"source": ["000"], "target": ["device"]})])
    logits, reading = taught(frame, nodes(["", *NAMES[Y[1:]]]), edges, add_missing_nodes=True)
    found = softmax(logits, axis=1)
    assert found[1:SIZE] == pytest.approx(0.05 + 0.85 * np.eye(3)[predicted[1:]], abs=1e-5)
    assert found[0] == pytest.approx(found[1:SIZE].mean(axis=0), abs=1e-5)
    assert "2 unlabelled nodes" in reading["(teacher)"]


FRAME = pd.DataFrame(CHANCES, columns=[f"probability_{name}" for name in NAMES]).assign(id=IDS)


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        (LOGITS[1:], "199 rows, but there are 200 nodes"),
        (LOGITS[:, :2], "2 values for each node.*3 classes"),
        (LOGITS[:, 0], "1 value for each node"),
        (np.where(ROWS[:, None] == 7, np.nan, LOGITS), "NaN, for 1 of 200 labelled nodes, such as node '007'"),
        (np.where(ROWS[:, None] == 7, np.inf, LOGITS), "row 7.*infinite"),
        (np.zeros((SIZE, 3)), "the same of every node"),
        (FRAME[1:], "no prediction.*'000'"),
        (FRAME.assign(id=[*IDS[1:], "x"]), "row 200.*'x' is not a node"),
        (FRAME.assign(id=[*IDS[1:], "001"]), "row 200.*earlier row"),
        (FRAME.assign(probability_dog=0.0), "'probability_dog', but no node has that label"),
        (FRAME.drop(columns="probability_bee"), "none for the label 'bee'"),
        (FRAME.assign(probability_bee=40.0), "from 0 to 1"),
        (FRAME[["id"]].assign(prediction="dog"), "'dog' is not one of"),
        (FRAME[["id"]].assign(guess="ant"), "no predictions; it has: guess"),
        (GCN(3, 8, 2, 3), "needs the PyG Data"),
        (len, "takes a name"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(teacher, message):
    with pytest.raises(InputError, match=message):
        taught(teacher, nodes())


@pytest.mark.parametrize(
    ("module", "message"),
    [(GCN(5, 8, 2, 3), "GCN failed"), (GCN(-1, 8, 2, 3), "Train it first"), (GCN(3, 64, 2), "64 values for each")],
)
def test_a_module_that_does_not_fit_is_refused(module, message):
    with pytest.raises(InputError, match=message):
        taught(module)
    assert module.training


@pytest.mark.parametrize(
    ("teacher", "given", "keywords", "caution"),
    [
        (LOGITS, data(), {}, None),
        (LOGITS, nodes(), {}, None),
        (LOGITS, data(masks={}), {}, "scores cannot be trusted.*train_mask"),
        (LOGITS, data(), {"split": "random"}, "scores cannot be trusted.*split='public'"),
        (LOGITS, data(masks={"train_mask": ROWS < 150, "val_mask": ROWS >= 150}), {}, "scores cannot.*test_mask"),
        (np.eye(3)[Y], data(), {}, "suspiciously good"),
        (LOGITS[:, [1, 2, 0]], data(), {}, "hardly agrees"),
        (LOGITS[:, 0], data(500 + 100 * LOGITS[:, 0]), {}, "unit of the label"),
    ],
)
def test_cautions_about_the_teacher(teacher, given, keywords, caution):
    said = taught(teacher, given, **keywords)[1].get("(caution: teacher)")
    assert re.search(caution, said) if caution else said is None


@pytest.mark.parametrize("settings", [{"preset": "paper"}, {"method": "glnn"}, {"method": "mlp"}])
def test_a_model_that_cannot_use_the_edges_columns_says_so(settings):
    weighted = data(edge_weight=torch.rand(600))
    with pytest.warns(UserWarning, match=f"{next(iter(settings))}=.*no use of the edges' weights and direction"):
        read_input(weighted, None, None, settings | {"directed": True})
    for given, keywords in ((data(), settings), (weighted, {})):
        assert "(caution: edges)" not in read_input(given, None, None, keywords)[1]
