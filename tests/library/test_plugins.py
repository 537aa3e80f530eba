import re
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import amendflow
from amendflow import plugin_code, registry
from amendflow.errors import AmendError, InputError
from amendflow.observer import SILENT
from amendflow.plugin_code import read_files, use_files
from amendflow_flows.cache import code_version
from amendflow_flows.job import Job
from amendflow_flows.tasks import Handle, Training, train_task
from tests.helpers import same_weights
from tests.plugin_example import EXAMPLE, install

QUICK = {"epochs": 3, "teacher_epochs": 3}
ALL = {"teacher": "sign", "method": "noisy", "losses": "sparse:0.1"}
HEAD = "from amendflow import plugins\n"


@pytest.fixture(autouse=True)
def no_plugins_left():
    yield
    use_files(())
    registry.REGISTERED.clear()
    sys.modules.pop("their_models", None)
    rescan()


def rescan():
    registry.declared.cache_clear()
    plugin_code.package_digest.cache_clear()


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(EXAMPLE)
    return tmp_path / "mine.py"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    def add(*given, **more):
        monkeypatch.syspath_prepend(install(tmp_path / "site", *given, **more))
        rescan()

    return add


def test_a_loss_counts_by_its_weight(mine):
    none, zero, heavy = (
        amendflow.distill("demo:400", plugin=mine, teacher="sign", losses=losses, **QUICK)
        for losses in (None, {"sparse": 0}, "sparse:30")
    )
    assert same_weights(none, zero)
    last = heavy.predictor.bundle.card.curves["student"][-1]
    own = sum(last[f"loss/{term}"] for term in ("task", "pred", "mix", "no_edges"))
    assert last["loss/total"] == pytest.approx(own + 30 * last["loss/sparse"], rel=1e-4)
    assert not same_weights(none, heavy)


def test_a_subclass_of_amend_reads_facts_and_its_model_needs_no_plugin(mine, tables, tmp_path):
    result = amendflow.distill(*tables, plugin=[mine], method="noisy", losses="sparse", refit=False, **QUICK)
    assert result.config.neighbors == "facts"
    assert "loss/sparse" in result.predictor.bundle.card.curves["student"][0]
    result.predictor.save(tmp_path / "model")
    use_files(())
    mine.unlink()
    loaded = amendflow.Predictor.load(tmp_path / "model")
    assert loaded.predict(*tables).equals(result.predictor.predict(*tables))
    with pytest.raises(InputError, match=r"Unknown method 'noisy'.*plugin="):
        amendflow.distill("demo:400", method="noisy")


def test_a_copy_of_a_baseline_trains_the_baselines_model(tables, tmp_path):
    copy = "from amendflow.students.glnn import Glnn\nplugins.method('copy')(Glnn)\n"
    (tmp_path / "copy.py").write_text(HEAD + copy)
    ours = amendflow.distill(*tables, plugin=tmp_path / "copy.py", method="copy", refit=False, **QUICK)
    assert same_weights(ours, amendflow.distill(*tables, method="glnn", refit=False, **QUICK))
    job = Job(source={}, settings={"method": "copy"}, name="x", plugins=[tmp_path / "copy.py"])
    with pytest.raises(InputError, match="the method copy"):
        job.with_trials(3)


@pytest.mark.parametrize("decorated", [True, False])
def test_a_package_trains_what_the_file_does(mine, installed, decorated):
    from_file = amendflow.distill("demo:400", plugin=mine, **ALL, **QUICK)
    installed(EXAMPLE if decorated else re.sub("@plugins.*\n", "", EXAMPLE))
    assert same_weights(from_file, amendflow.distill("demo:400", **ALL, **QUICK))
    with pytest.raises(InputError, match="'sign' is defined by both"):
        amendflow.distill("demo:400", plugin=mine, **ALL)


def test_a_broken_package_stops_only_the_runs_that_choose_it(installed):
    installed("import no_such_library", teachers="gcn = their_models:Sign")
    amendflow.distill("demo:400", **QUICK)
    assert code_version() and "their_models" not in sys.modules
    with pytest.raises(InputError, match=r"'noisy' of the package theirs.*no_such_library"):
        amendflow.distill("demo:400", method="noisy")
    with pytest.raises(InputError, match="'gcn' is defined by both amendflow and the package theirs"):
        amendflow.distill("demo:400", teacher="gcn")


def test_the_code_is_in_the_key_and_its_place_is_not(mine, installed, tmp_path):
    def key(*paths):
        use_files(read_files(paths))
        return code_version()

    (tmp_path / "moved").mkdir()
    (tmp_path / "moved/mine.py").write_text(EXAMPLE)
    keys = [key(), key(mine)]
    assert key(tmp_path / "moved/mine.py") == keys[1]
    mine.write_text(EXAMPLE.replace("0.5", "0.6"))
    keys.append(key(mine))
    assert key() == keys[0]
    for source in (EXAMPLE, EXAMPLE.replace("0.5", "0.6")):
        installed(source)
        keys.append(key())
    assert len(set(keys)) == 5


def test_a_worker_must_have_the_same_package(installed, graph):
    installed(EXAMPLE)
    training = Training(graph, amendflow.Config(method="noisy"))
    installed(EXAMPLE + "# another release")
    with pytest.raises(AmendError, match="A worker has other code for the method 'noisy'"):
        train_task.fn(Handle(training), SILENT)


def test_reading_a_stored_job_runs_no_code(tmp_path):
    (tmp_path / "p.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n{EXAMPLE}")
    job = Job(source={}, settings={"method": "noisy"}, name="x", trials=2, plugins=[tmp_path / "p.py"])
    assert not (tmp_path / "ran").exists()
    job.anchored()
    assert (tmp_path / "ran").exists()


def test_a_plugin_that_nothing_chooses_is_pointed_out(mine):
    with pytest.warns(UserWarning, match=r"Nothing of the plug-in mine.py is used.*method='noisy'"):
        amendflow.distill("demo:400", plugin=mine, **QUICK)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(:", r"p.py failed. SyntaxError.*line 2"),
        ("import nowhere", r"p.py failed at line 2. ModuleNotFoundError"),
        ("raise SystemExit", "failed at line 2"),
        ("x = 1", "registers nothing"),
        ("@plugins.loss\ndef f(step): ...", "Give the loss a name"),
        ("@plugins.loss('My Loss')\ndef f(step): ...", "lower-case"),
        ("@plugins.teacher('trees')\nclass T(plugins.Teacher): ...", "defined by both amendflow and"),
        ("@plugins.teacher('t')\nclass T(plugins.Teacher): ...", "must define forward"),
        ("@plugins.method('m')\nclass M: ...", "subclass of amendflow.plugins.Method"),
        ("@plugins.loss('x')\ndef f(s): ...\n@plugins.loss('x')\ndef g(s): ...", r"both \S+\.f and \S+\.g"),
        ("@plugins.loss('y')\ndef f(step): ...", "Unknown loss 'x'"),
        ("@plugins.loss('x')\ndef f(step): return step.logits", "must return one number"),
        ("@plugins.loss('x')\ndef f(step): return step.teacher_logits.mean()", "depends on the student"),
    ],
)
@pytest.mark.filterwarnings("ignore:Nothing of the plug-in p.py is used")
def test_a_faulty_plugin_is_explained(tmp_path, source, message):
    (tmp_path / "p.py").write_text(HEAD + source)
    with pytest.raises(InputError, match=message):
        amendflow.distill("demo:400", plugin=tmp_path / "p.py", losses="x", **QUICK)


def test_a_method_must_return_a_total(tmp_path):
    body = "@plugins.method('m')\nclass M(plugins.Method):\n  def forward(self, s, b): return s(b.x, None).sum()"
    (tmp_path / "p.py").write_text(HEAD + body)
    with pytest.raises(InputError, match="under 'total'"):
        amendflow.distill("demo:400", plugin=tmp_path / "p.py", method="m", **QUICK)


def test_the_examples_teacher_learns(mine, graph):
    scores = amendflow.distill(graph, plugin=mine, teacher="sign").scores
    assert scores["teacher"]["accuracy"] > np.bincount(graph.y).max() / graph.size + 0.3


def test_a_worker_with_fewer_threads_gives_the_same_scores(mine):
    def scores(threads):
        with threadpool_limits(threads, user_api="blas"):
            return amendflow.distill("demo:400", seed=1, plugin=mine, **ALL).scores

    assert scores(1) == scores(2)
