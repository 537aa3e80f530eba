"""What a person sees on a flow run's page in Prefect."""

import re

from tests.helpers import call_prefect, wait_for

PAGE = 200


def task_logs(shell, run, server=None):
    """For each task of the flow behind an MLflow run, by its name: its last line about its result."""
    server = server or shell.environment["PREFECT_API_URL"].removesuffix("/api")
    flow_run = {"any_": [re.search(r"flow-run/([\w-]+)", run.data.tags["mlflow.note.content"])[1]]}

    def every(path, where):
        found = []
        while page := call_prefect(server, f"{path}/filter", where | {"offset": len(found), "limit": PAGE}):
            found += page
        return found

    def recorded():
        # The server writes task runs a moment after it has been told of them.
        names = {task["id"]: task["name"] for task in every("task_runs", {"flow_runs": {"id": flow_run}})}
        logs = [log for log in every("logs", {"logs": {"flow_run_id": flow_run}}) if log["task_run_id"]]
        results = [log for log in logs if not log["message"].startswith("Finished in state")]
        if {log["task_run_id"] for log in logs} <= names.keys():
            return {names[log["task_run_id"]]: log["message"] for log in results}
        return None

    return wait_for(recorded, 60)
