"""Imported by each local Dask worker as it starts, so that its first training waits for nothing."""

from amendflow_flows.runtime.startup import importing

with importing():
    import amendflow_flows.tasks  # noqa: F401
