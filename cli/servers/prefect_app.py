"""Prefect's API without its UI and scheduler, on the port given: the temporary server."""

import gc
import sys

from lassoflow.cli.servers.service import HOST

if __name__ == "__main__":
    gc.disable()  # starting up makes little garbage, and a great many objects to search it among

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    gc.freeze()
    gc.enable()
    uvicorn.run(app, host=HOST, port=int(sys.argv[1]), log_level="error", lifespan="on")
