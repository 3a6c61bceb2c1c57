"""Runs in MLflow's own environment: imports its server once, and forks one for each connection.

`mlflow server` imports MLflow twice and then runs this same application under uvicorn. A fork costs a
fortieth of that. A client sends a line with a port and a directory, and gets the port once it listens.
When the client hangs up, its server ends at once, as after `kill -9`.
"""

import gc
import json
import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress

HOME, LISTENER, TEST_RUN = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
DATABASE = "mlflow.db"


def load():
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = f"sqlite:///{HOME}/{DATABASE}"
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = "mlflow-artifacts:/"
    gc.disable()
    import mlflow.server
    import sqlalchemy
    import uvicorn
    from mlflow.server import handlers
    from mlflow.server.fastapi_app import app

    store = handlers._get_tracking_store()
    warm_up(mlflow.server.app.test_client())
    store.engine.dispose()

    @sqlalchemy.event.listens_for(store.engine, "do_connect")
    def use_the_forks_database(dialect, record, arguments, keywords):
        arguments[0] = os.path.abspath(DATABASE)

    # Its lifespan only clears away the containers and files of other MLflow servers.
    config = uvicorn.Config(app, log_level="warning", lifespan="off")
    config.load()
    gc.freeze()
    gc.enable()
    return uvicorn.Server(config)


def warm_up(client):
    """What is imported and compiled at first use would be so in each fork."""

    def post(route, **fields):
        return client.post(f"/api/2.0/mlflow/{route}", json=fields).json

    entry = {"key": "a", "value": "b"}
    run = post("runs/create", experiment_id="0", tags=[entry])["run"]["info"]["run_id"]
    post("runs/log-batch", run_id=run, metrics=[{"key": "a", "value": 1, "timestamp": 1}], params=[entry])
    post("runs/update", run_id=run, status="FINISHED", end_time=1)
    post("runs/search", experiment_ids=["0"], filter="tags.a = 'b'")
    post("runs/delete", run_id=run)


def serve(server, client):
    port, directory = json.loads(client.makefile().readline())
    os.chdir(directory)
    if not os.path.exists(DATABASE):
        shutil.copy(f"{HOME}/{DATABASE}", DATABASE)
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def end_with_the_client():
        with suppress(OSError):
            client.recv(1)
        listener.shutdown(socket.SHUT_RDWR)  # The port is free before the client learns of the end.
        os._exit(0)

    threading.Thread(target=end_with_the_client).start()
    client.sendall(b"%d\n" % listener.getsockname()[1])
    server.run([listener])


def main():
    server = load()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=LISTENER)
    listener.settimeout(0.5)
    with suppress(ProcessLookupError):
        while True:
            os.kill(TEST_RUN, 0)
            with suppress(TimeoutError), listener.accept()[0] as client:
                if not os.fork():
                    try:
                        listener.close()
                        serve(server, client)
                    except Exception:
                        sys.excepthook(*sys.exc_info())
                    finally:
                        os._exit(1)
    shutil.rmtree(HOME)
    os._exit(0)


main()
