"""What `prefect server start` runs, without the time that its command line takes to load.

Usage: `python -m amendflow_flows.runtime.prefect_app HOST PORT`
"""

import sys

from amendflow_flows.runtime.startup import importing

if __name__ == "__main__":
    with importing():
        import uvicorn
        from prefect.server.api.server import create_app

        app = create_app()
    uvicorn.run(app, host=sys.argv[1], port=int(sys.argv[2]), log_level="warning")
