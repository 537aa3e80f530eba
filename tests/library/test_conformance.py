"""What every teacher, method, task and setting must do. A name that joins the product's tables is tested here."""

from functools import cache, cached_property
from itertools import combinations, product
from typing import NamedTuple, get_args

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import amendflow
from amendflow import Config, Predictor
from amendflow.config import OWN_TEACHER
from amendflow.graph.graph import Role
from amendflow.methods import is_amend
from amendflow.serving.files import predict_file
from amendflow.serving.onnx_model import to_onnx
from amendflow.students import METHODS, method_class
from amendflow.targets import AnyTarget
from amendflow.teachers import FACT_TEACHERS, TEACHERS
from tests.helpers import add_in_steps, records, same_weights
from tests.planted import COMMUNITIES, SIZE, TASKS, best_guess, planted_tables

IN_TIME = "in time"
SCORE_AFTER, LABEL_DELAY = 2, 5
NODES, EDGES, COMMUNITY = planted_tables()

# The own teacher of these tests is made from the planted communities, so it does know the test nodes.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Your teacher is suspiciously good", "ignore:The scores cannot be trusted. your teacher"
)


def choices(setting):
    return [name for name in get_args(Config.model_fields[setting].annotation) if name != "auto"]


class Case(NamedTuple):
    teacher: str
    method: str
    task: str
    setting: str
    neighbors: str

    def __str__(self):
        return "-".join(self)

    def possible(self):
        published = not is_amend(self.method) and self.neighbors == "facts"
        return not published and (self.teacher in TEACHERS or not Config(method=self.method).codebook)

    def meetings(self):
        """The choices that could go wrong together. Some case must have each such combination."""
        teacher, method, task, setting, neighbors = self
        found = {(method, task), (method, setting), (task, setting)}
        if method_class(method).needs_teacher:
            family = "graph" if teacher in TEACHERS else teacher
            found |= {(teacher, setting == IN_TIME), (family, task), (family, neighbors)}
        return found | ({(method, neighbors, task), (method, neighbors, setting)} if is_amend(method) else set())


def covering_cases():
    teachers = [*TEACHERS, *FACT_TEACHERS, OWN_TEACHER]
    tasks = [target.model_fields["task"].default for target in get_args(get_args(AnyTarget)[0])]
    every = map(Case._make, product(teachers, METHODS, tasks, [*choices("setting"), IN_TIME], choices("neighbors")))
    unmet, chosen = {case: case.meetings() for case in every if case.possible()}, []
    while any(unmet.values()):
        chosen.append(max(unmet, key=lambda case: len(unmet[case])))
        unmet = {case: meetings - unmet[chosen[-1]] for case, meetings in unmet.items()}
    return chosen


class Trial:
    """One case, trained on the planted tables and on a twin of them with other test nodes."""

    def __init__(self, case):
        self.case, self.task, self.edges = case, TASKS[case.task], EDGES
        self.nodes = NODES.assign(label=self.task.labels(COMMUNITY))
        self.options = case._asdict() | {"refit": False, "compare_mlp": False, "compare_trees": False}
        if case.setting == IN_TIME:
            # Several nodes share each time, as they do with dates.
            self.nodes["joined"] = np.arange(SIZE) // 4
            self.options |= {"setting": "inductive", "time_column": "joined", "val_share": 0.15, "test_share": 0.35}
            self.options |= {"score_after": str(SCORE_AFTER), "label_delay": str(LABEL_DELAY)}
        if case.teacher == OWN_TEACHER:
            self.options["teacher"] = self.task.teacher(0.9 * np.eye(COMMUNITIES)[COMMUNITY] + 0.1 / COMMUNITIES)
        self.result = self.train(self.nodes, EDGES)
        self.predictor = self.result.predictor
        self.is_test = self.predictor.bundle.roles == Role.TEST
        self.test = self.nodes[self.is_test]
        self.touching = EDGES.isin({*self.test.id}).any(axis=1)

    def train(self, nodes, edges):
        if self.case.setting == IN_TIME:
            return amendflow.distill(nodes, edges, **self.options)
        parts = np.resize(["train", "test", "train", "valid", "train", "test"], SIZE)
        return amendflow.distill(nodes.assign(part=parts), edges, split_column="part", **self.options)

    @cached_property
    def twin(self):
        """Its test nodes have other labels. If they are new, they also have other ids, columns and edges.

        Those edges stay among the test nodes, and leave the mean degree as it was before them.
        To this model the real test nodes are newcomers.
        """
        nodes, rng = self.nodes.copy(), np.random.default_rng(0)
        nodes.loc[self.is_test, "label"] = self.nodes.label[0]
        if self.case.setting == "transductive":
            return self.train(nodes, EDGES)
        nodes.loc[self.is_test, "id"] += "-twin"
        nodes.loc[self.is_test, ["x0", "x1"]] = 50 * rng.random((len(self.test), 2))
        count = round((~self.touching).sum() * len(self.test) / (~self.is_test).sum())
        pairs = rng.permutation(list(combinations(nodes.id[self.is_test], 2)))[:count]
        return self.train(nodes, pd.concat([EDGES[~self.touching], pd.DataFrame(pairs, columns=EDGES.columns)]))

    def predict(self, predictor, nodes, edges=None):
        return predictor.predict(nodes, edges, probabilities=bool(predictor.classes))

    def score(self, answers):
        return self.task.score(self.test.label, answers)

    @cached_property
    def newcomers(self):
        """Copies of some test nodes, each linked to known nodes and to others of the copies."""
        nodes = self.test[-24:]
        edges = EDGES[EDGES.isin({*nodes.id}).any(axis=1)].replace({name: f"new-{name}" for name in nodes.id})
        nodes = nodes.assign(id="new-" + nodes.id)
        chain = pd.DataFrame({"source": nodes.id[3:].to_numpy(), "target": nodes.id[:-3].to_numpy()})
        return nodes, pd.concat([edges, chain], ignore_index=True)


CASES, _trial_of = covering_cases(), cache(Trial)


@pytest.fixture(scope="module", params=CASES, ids=str)
def trial(request):
    return _trial_of(request.param)


def numbers(answers):
    """Of a table of predictions, or of the answers for single nodes."""
    if isinstance(answers, pd.DataFrame):
        return answers.filter(regex="^(probability_|low|high)").to_numpy()
    found = [one.as_dict() for one in answers]
    return np.array(
        [[*one["probabilities"].values()] if "probabilities" in one else [one["low"], one["high"]] for one in found]
    )


def assert_same(one, other):
    np.testing.assert_allclose(numbers(one), numbers(other), atol=1e-4, rtol=1e-4)


def test_it_learns_the_planted_signal(trial):
    task, case, scores = trial.task, trial.case, trial.result.scores
    constant = trial.score(task.answers(np.full((len(trial.test), COMMUNITIES), 1 / COMMUNITIES)))
    columns = trial.score(task.answers(best_guess(trial.test)))
    with_graph, without = columns + 0.5 * (1 - columns), constant + 0.6 * (columns - constant)
    has_context = trial.predictor.bundle.network.context.any()
    assert has_context or not is_amend(case.method)
    assert scores["student"][task.metric] > (with_graph if has_context else without)
    assert not method_class(case.method).needs_teacher or scores["teacher"][task.metric] > (columns + with_graph) / 2
    # More would be a leak.
    assert scores["student_no_edges"][task.metric] < with_graph


def test_the_test_nodes_change_no_weight(trial):
    ours, theirs = trial.predictor.bundle, trial.twin.predictor.bundle
    assert np.array_equal(ours.roles, theirs.roles)
    assert same_weights(trial.result, trial.twin)
    assert (ours.with_edges, ours.without_edges) == (theirs.with_edges, theirs.without_edges)
    assert ours.card.validation == theirs.card.validation
    assert ours.card.test != theirs.card.test


def test_the_reported_score_is_what_the_predictor_delivers(trial):
    """The twin has the same weights, and never had the test nodes' labels."""
    scores, metric, twin = trial.result.scores, trial.task.metric, trial.twin.predictor
    served = trial.predict(twin, trial.test.drop(columns="label"), EDGES[trial.touching])
    assert trial.score(served) == pytest.approx(scores["student"][metric], abs=1e-3)
    alone = trial.predict(twin, trial.test.assign(id="new-" + trial.test.id))
    assert trial.score(alone) == pytest.approx(scores["student_no_edges"][metric], abs=1e-4)


def test_strangers_get_the_score_reported_for_new_neighbors(trial):
    copies = trial.nodes.drop(columns="label").assign(id="new-" + trial.nodes.id)
    served = trial.predict(trial.twin.predictor, copies, "new-" + EDGES)[trial.is_test]
    reported = trial.result.scores["student_new_neighbors"][trial.task.metric]
    assert trial.score(served) == pytest.approx(reported, abs=1e-3)


def test_every_interface_gives_the_same_answer(trial, tmp_path):
    predictor, (nodes, edges) = trial.predictor, trial.newcomers
    nodes = pd.concat([nodes, trial.nodes[5::100]]).drop(columns="label")
    expected, rows = trial.predict(predictor, nodes, edges), records(nodes)
    many = predictor.predict_many([{"id": row["id"], "features": row} for row in rows], records(edges))
    assert_same(many, expected)
    assert not predictor.classes or [one.label for one in many] == expected.prediction.tolist()

    predictor.save(tmp_path / "model")
    loaded = Predictor.load(tmp_path / "model")
    paths = [tmp_path / f"{name}.parquet" for name in ("nodes", "edges", "answers")]
    for table, path in zip((nodes, edges), paths, strict=False):
        table.to_parquet(path)
    predict_file(loaded.bundle, *paths, probabilities=bool(loaded.classes))
    assert_same(pd.read_parquet(paths[-1]), expected)

    session = onnxruntime.InferenceSession(to_onnx(predictor.bundle))
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, predictor.encode(nodes, edges)), strict=True))
    found = outputs["probabilities"] if predictor.classes else np.column_stack([outputs["low"], outputs["high"]])
    np.testing.assert_allclose(found, numbers(expected), atol=1e-4, rtol=1e-4)

    for place in (0, 23, -1):
        row = rows[place]
        own = edges[(edges == row["id"]).any(axis=1) & edges.isin({*NODES.id, row["id"]}).all(axis=1)]
        expected = trial.predict(predictor, nodes.iloc[[place]], own if len(own) else None)
        neighbors = sorted({*own.source, *own.target} - {row["id"]})
        assert_same([loaded.predict_one(row, neighbors, node_id=row["id"])], expected)
        assert_same([loaded.predict_one(row, node_id=row["id"], edges=records(own))], expected)


def test_adding_in_steps_gives_the_answers_of_one_batch(trial, tmp_path):
    trial.predictor.save(tmp_path)
    (nodes, edges), known = trial.newcomers, trial.nodes[-60:]
    unlabelled, both = nodes.drop(columns="label"), pd.concat([nodes, known])
    stepwise = add_in_steps(
        Predictor.load(tmp_path), unlabelled, records(edges), records(EDGES[:1])[0], tmp_path / "a", 3
    )
    before = trial.predict(stepwise, both)
    assert_same(before, trial.predict(trial.predictor, both, edges))

    at_once = Predictor.load(tmp_path)
    at_once.add(nodes, edges)
    stepwise.add(nodes[["id", "label"]])
    assert_same(trial.predict(stepwise, both), trial.predict(at_once, both))


def test_no_node_sees_its_own_label(trial, tmp_path):
    trial.predictor.save(tmp_path)
    predictor, node = Predictor.load(tmp_path), trial.nodes[300:301]
    before = trial.predict(predictor, trial.nodes)
    predictor.add([{"id": node.id.item(), "label": trial.nodes.label[COMMUNITY[300] != COMMUNITY].iloc[0]}])
    after = trial.predict(predictor, trial.nodes)
    assert_same(before[300:301], after[300:301])
    assert not is_amend(trial.case.method) or not np.array_equal(numbers(before), numbers(after))


@pytest.mark.parametrize("trial", [case for case in CASES if case.setting == IN_TIME], indirect=True, ids=str)
def test_nothing_after_its_time_changes_a_nodes_answer(trial, tmp_path):
    trial.predictor.save(tmp_path)
    predictor, nodes, rng, now = Predictor.load(tmp_path), trial.nodes, np.random.default_rng(0), 100
    early, horizon = nodes[nodes.joined <= now], now + SCORE_AFTER
    before = trial.predict(predictor, early)
    later = nodes[nodes.joined > horizon].assign(x0=9.0)
    later = pd.concat([later, later[:20].assign(id="new-" + later.id)])
    edges = pd.DataFrame({"source": rng.choice(later.id, 900), "target": rng.choice(early.id[-80:], 900)})
    assert_same(trial.predict(predictor, pd.concat([early, later]), edges)[: len(early)], before)
    predictor.add(later, edges)
    predictor.add(nodes.loc[nodes.joined + LABEL_DELAY >= horizon, ["id"]].assign(label=nodes.label[0]))
    assert_same(trial.predict(predictor, early), before)
