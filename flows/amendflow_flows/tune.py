"""The flow behind `amend tune`."""

import json
from pathlib import Path
from typing import Any

from filelock import Timeout

from amendflow.config import TUNED, Config
from amendflow.errors import AmendError, InputError
from amendflow.evaluation.names import MODELS
from amendflow.files import atomic
from amendflow.graph.graph import Graph
from amendflow.observer import SILENT
from amendflow_flows.cache import code_version, content_key
from amendflow_flows.fanout import Fanout, RunRequest, fanout
from amendflow_flows.job import Job
from amendflow_flows.outcome import Outcome
from amendflow_flows.run import Finished, load_task, score_all, tracked_flow, tuned_values
from amendflow_flows.session import Session, current_session
from amendflow_flows.study import SPACE, Pruner, Study
from amendflow_flows.study_plots import draw_study
from amendflow_flows.tasks import Handle, Training, pipeline_of
from amendflow_flows.tracking.recorder import Recorder, final_scores, write_config

MAX_FAILURES = 12
"""A study gives up when this many trials in a row have failed."""


@tracked_flow(name="amend-tune")
def tune_flow(job: Job) -> Finished:
    session, config = current_session(), job.config
    fixed = set(TUNED) & job.settings.keys()
    if fixed == set(TUNED):
        raise InputError("beta, gamma, hops and mixup_alpha are all set, which leaves nothing to tune.")
    graph = load_task(job.source, config)
    space = {name: repr(values) for name, values in SPACE.items() if name not in fixed}
    key = content_key(code_version(), job.name, session.store.topic, graph.key, config.model_dump(mode="json"), space)
    folder = session.workspace.folder(f"studies/{key}")
    lock = session.workspace.lock(f"study-{key}")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        session.listener.say("Another command is running this study; waiting for it.")
        lock.acquire()
    try:
        study = Study(folder / "trials.journal", config, fixed)
        earlier_run = study.optuna.user_attrs.get("run_id")
        parent = Recorder(session, job.name, f"study {key[:6]}", "study", resume=earlier_run)
        study.optuna.set_user_attr("run_id", parent.id)
        with parent.running(), fanout(session, job.cluster) as cells:
            parent.describe(graph.value, config, study.space)
            _search(session, job, study, graph, cells, parent.id)
            return _conclude(session, job, study, graph, cells, parent, folder)
    finally:
        lock.release()


def _search(session: Session, job: Job, study: Study, graph: Handle[Graph], cells: Fanout, parent: str) -> None:
    metric = pipeline_of(Training(graph.value, job.config), SILENT)[0].data.metric(job.config.metric)
    session.listener.advance("trials", study.done, max(job.trials, study.done), {})
    failures: list[str] = []

    def run_wave(numbers: list[int]) -> None:
        proposals = [study.propose(number) for number in numbers]
        orders = []
        for number, params in zip(numbers, proposals, strict=True):
            config = job.config.replace(**params)
            cell = Training(
                graph.value, config, "validate", Pruner(study.earlier(number), metric), name=f"trial {number}"
            )
            orders.append(RunRequest(cell, job.name, f"trial {number:02} {tuned_values(config)}", "trial", parent))

        def done(place: int, run_id: str, outcome: Outcome) -> None:
            study.record(numbers[place], proposals[place], run_id, outcome)
            failures[:] = [*failures, outcome.failure] if outcome.failure else []
            if outcome.failure:
                session.listener.say(f"Trial {numbers[place]} failed: {outcome.failure}")
            best = study.best
            session.listener.advance(
                "trials", study.done, job.trials, {f"val/{metric}": best.values[0]} if best else {}
            )

        cells.run(orders, done)

    while numbers := study.next_wave(job.trials):
        run_wave(numbers)
        if len(failures) >= MAX_FAILURES:
            raise AmendError(f"{len(failures)} trials in a row failed. {failures[-1]}")


def _conclude(
    session: Session, job: Job, study: Study, graph: Handle[Graph], cells: Fanout, parent: Recorder, folder: Path
) -> Finished:
    """Score the best setting and the default one on test nodes, unless this study already has."""
    assert study.best
    best = job.config.replace(**study.best.params)

    def scored(title: str, params: dict[str, Any], keep: bool) -> Finished:
        memo = folder / f"{content_key(params, job.seeds, keep)}.json"
        if memo.exists():
            runs, metric = json.loads(memo.read_text())
            if all((run := session.store.find_run(r["run_id"])) and run.info.lifecycle_stage == "active" for r in runs):
                return Finished(graph, runs, metric)
        orders = [_final_order(job, graph.value, config, title, keep, parent.id) for config in job.configs(**params)]
        finished = score_all(cells, graph, orders, f"{title} setting")
        with atomic(memo) as scratch:
            scratch.write_text(json.dumps([finished.runs, finished.metric]))
        return finished

    finished = scored("best", study.best.params, keep=True)
    first = study.trials[0]
    default = finished if best == job.config else None if first.value is None else scored("default", {}, keep=False)

    write_config(folder / "best.yaml", best)
    best_params = {name: getattr(best, name) for name in TUNED}
    with parent.artifacts() as artifacts:
        write_config(artifacts / "best.yaml", best)
        draw_study(study, finished.metric, artifacts)
    scores = {model: found for model, found in finished.runs[0].items() if model in MODELS}
    parent.log(
        {"objective": study.best.values[0], "trials": study.done} | final_scores(test=scores),
        tags={"best_run": finished.runs[0]["run_id"], "best": tuned_values(best), "metric": finished.metric},
    )
    finished.study = {
        "best_params": best_params,
        "trials": study.done,
        "best_validation": study.best.value,
        "default_params": {name: getattr(job.config, name) for name in TUNED},
        "default_validation": first.value,
        "default_runs": default.runs if default else [],
        "study_run_id": parent.id,
        "config_file": str(folder / "best.yaml"),
    }
    return finished


def _final_order(job: Job, graph: Graph, config: Config, title: str, keep: bool, parent: str) -> RunRequest:
    name = f"{title} {tuned_values(config)} seed {config.seed}"
    return RunRequest(Training(graph, config, "model" if keep else "score"), job.name, name, title, parent)
