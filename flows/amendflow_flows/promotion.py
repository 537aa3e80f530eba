"""Promoting a rerun's model if it holds its own against the champion."""

from mlflow.entities.model_registry import ModelVersion
from prefect import get_run_logger

from amendflow.evaluation.challenge import Verdict, challenge
from amendflow.graph.graph import Graph
from amendflow_flows.session import current_session
from amendflow_flows.tasks import Handle, stage
from amendflow_flows.tracking import registry
from amendflow_flows.tracking.champion import consider
from amendflow_flows.tracking.later import log_drift
from amendflow_flows.tracking.store import Store


@stage(name="promote")
def promote_task(graph: Handle[Graph], run_id: str) -> str:
    """Compare, record the comparison and any drift on the run, and only then move the alias. Says what happened."""
    store = current_session().store
    version = registry.find_version(store, run_id)

    def judge(champion: ModelVersion | None) -> tuple[bool, str]:
        old = registry.load_bundle(store, champion, as_scored=True) if champion else None
        verdict = challenge(old, registry.load_bundle(store, version, as_scored=True), graph.value)
        _log_verdict(store, run_id, verdict, champion)
        for sentence in verdict.drift.sentences() if verdict.drift else ():
            current_session().listener.say(f"Drift: {sentence}.")
        return verdict.promote, verdict.reason

    summary = consider(store, version, judge)
    get_run_logger().info("Version %s of %s was %s", version.version, version.name, summary)
    return summary


def _log_verdict(store: Store, run_id: str, verdict: Verdict, champion: ModelVersion | None) -> None:
    for name, value in verdict.figures.items():
        store.client.log_metric(run_id, f"promotion/{name}", value)
    if verdict.drift:
        log_drift(store, run_id, verdict.drift)
    record = {"promote": verdict.promote, "reason": verdict.reason, "figures": verdict.figures}
    record |= {"drift": verdict.drift and verdict.drift.details(), "champion_run": champion and champion.run_id}
    store.client.log_dict(run_id, record, "promotion.json")
