"""Promoting a rerun's model if it holds its own against the champion."""

from dataclasses import asdict

from amendflow.evaluation.challenge import Verdict, challenge
from amendflow.graph.graph import Graph
from amendflow_flows.session import current_session
from amendflow_flows.tasks import Handle, stage
from amendflow_flows.tracking import registry


@stage(name="promote")
def promote_task(graph: Handle[Graph], run_id: str) -> Verdict:
    """Compare, record the comparison and any drift on the run, and only then move the alias."""
    store = current_session().store
    version = registry.find_version(store, run_id)
    champion = registry.champion(store, version.name)
    if champion and champion.run_id == run_id:
        return Verdict(False, "it is the champion already")
    old = registry.load_bundle(store, champion, as_scored=True) if champion else None
    verdict = challenge(old, registry.load_bundle(store, version, as_scored=True), graph.value)

    figures = {f"promotion/{name}": value for name, value in verdict.figures.items()}
    if verdict.drift:
        figures["drift/labels"] = verdict.drift["labels"]
        figures["drift/features"] = max(verdict.drift["features"].values(), default=0)
        store.client.set_tag(run_id, "drift", ", ".join(verdict.drift["notable"])[:1000] or "none")
    for name, value in figures.items():
        store.client.log_metric(run_id, name, value)
    store.client.log_dict(run_id, asdict(verdict) | {"champion_run": champion and champion.run_id}, "promotion.json")
    store.client.set_tag(run_id, "promotion", verdict.summary)
    if verdict.promote:
        registry.promote(store, version)
    return verdict
