"""Cron reruns and evaluations, as deployments on the Prefect server. The server is their only record."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.filters import FlowFilter, FlowFilterName
from prefect.client.schemas.schedules import CronSchedule
from prefect.client.schemas.sorting import DeploymentSort
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError

from amendflow.errors import InputError, unknown
from amendflow.validation import validated
from amendflow_flows.evaluation_job import EvaluationJob
from amendflow_flows.job import Job

POOL = "amendflow"
_RERUN, _REEVALUATE = "amend-rerun", "amend-reevaluate"
_ENTRYPOINTS = {_RERUN: "amendflow_flows.rerun.rerun", _REEVALUATE: "amendflow_flows.evaluate.reevaluate"}
_PARAMETER_TYPES = {"job": "object", "promote": "boolean"}


@dataclass(frozen=True)
class Schedule:
    name: str
    when: list[str]
    command: list[str]
    promote: bool
    paused: bool


def cron_schedule(cron: str, timezone: str) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValidationError as error:
        if error.errors()[0]["loc"][0] == "cron":
            raise InputError(f"{cron!r} is not a cron expression. '0 3 * * *' is every day at 03:00.") from None
        raise InputError(f"{timezone!r} is not a time zone. Use a name such as UTC or Europe/Berlin.") from None


def ensure_pool() -> None:
    """Made here because Prefect's own command fetches the job template from the internet."""
    pool = WorkPoolCreate(name=POOL, type="process", base_job_template=ProcessWorker.get_default_base_job_template())
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(pool)


def add(job: Job, schedule: CronSchedule, promote: bool, replace: bool) -> None:
    """Schedule a run or a study, under the job's name."""
    about = f"Retrains {job.name}" + (" and promotes it if it is no worse than the champion." if promote else ".")
    parameters = {"job": job.model_dump(mode="json", exclude_defaults=True), "promote": promote}
    _deploy(_RERUN, job.name, parameters, about, schedule, replace)


def add_evaluation(name: str, job: EvaluationJob, schedule: CronSchedule, replace: bool) -> None:
    """Schedule `amend evaluate`."""
    parameters = {"job": job.model_dump(mode="json", exclude_defaults=True)}
    _deploy(_REEVALUATE, name, parameters, "Scores a model on later nodes.", schedule, replace)


def _deploy(flow: str, name: str, parameters: dict[str, Any], about: str, when: CronSchedule, replace: bool) -> None:
    earlier = _deployments().get(name)
    if earlier and not replace:
        raise InputError(f"There is a schedule {name!r} already. Pass --replace, or choose another --name.")
    ensure_pool()
    data_dir = os.environ.get("AMEND_DATA_DIR")
    properties = {key: {"title": key, "type": _PARAMETER_TYPES[key]} for key in parameters}
    with get_client(sync_client=True) as client:
        made = client.create_deployment(
            client.create_flow_from_name(flow),
            name=name,
            entrypoint=_ENTRYPOINTS[flow],
            work_pool_name=POOL,
            schedules=[DeploymentScheduleCreate(schedule=when, active=True)],
            parameters=parameters,
            parameter_openapi_schema={"type": "object", "properties": properties, "required": ["job"]},
            job_variables={"env": {"AMEND_DATA_DIR": str(Path(data_dir).expanduser().absolute())} if data_dir else {}},
            description=about,
        )
        # Prefect replaces a deployment of the same flow only.
        if earlier and earlier.id != made:
            client.delete_deployment(earlier.id)


def listing() -> list[Schedule]:
    return [
        Schedule(
            name,
            [_when(entry.schedule) + ("" if entry.active else " (paused)") for entry in deployment.schedules],
            _command(deployment),
            not _evaluates(deployment) and deployment.parameters.get("promote", True),
            deployment.paused,
        )
        for name, deployment in sorted(_deployments().items())
    ]


def remove(name: str) -> None:
    deployments = _deployments()
    if name not in deployments:
        raise unknown("schedule", name, deployments) if deployments else InputError("There are no schedules.")
    with get_client(sync_client=True) as client:
        client.delete_deployment(deployments[name].id)


def _deployments() -> dict[str, Any]:
    ours = FlowFilter(name=FlowFilterName(any_=list(_ENTRYPOINTS)))
    found: list[Any] = []
    with get_client(sync_client=True) as client:
        while page := client.read_deployments(flow_filter=ours, sort=DeploymentSort.NAME_ASC, offset=len(found)):
            found += page
    return {deployment.name: deployment for deployment in found}


def _when(schedule: Any) -> str:
    rule = getattr(schedule, "cron", None) or getattr(schedule, "rrule", None) or f"every {schedule.interval}"
    return f"{rule} ({schedule.timezone or 'UTC'})"


def _evaluates(deployment: Any) -> bool:
    return bool(deployment.entrypoint == _ENTRYPOINTS[_REEVALUATE])


def _command(deployment: Any) -> list[str]:
    stored = deployment.parameters.get("job", {})
    try:
        if _evaluates(deployment):
            return validated(EvaluationJob, stored).command()
        job = validated(Job, stored)
    except InputError as error:
        return [f"not runnable: {error}"]
    command = ["tune", "--trials", str(job.trials)] if job.trials else ["run"]
    command += ["--space", json.dumps(job.space)] if job.space else []
    command += ["--timeout", f"{job.timeout:g}s"] if job.timeout else []
    command += [word for path in job.plugins for word in ("--plugin", str(path))]
    return [*command, *job.source.flags(), *(f"--set={key}={value}" for key, value in job.settings.items())]
