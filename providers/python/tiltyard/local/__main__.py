"""The worker's process: JSON lines on standard input and output. The first request is `load`, or a lone `fetch`.

It ends when its input closes, whatever it is doing, so it cannot outlive a killed Tiltyard.
"""

import gc
import json
import os
import queue
import signal
import threading
from typing import Any


def main() -> None:
    # Slurm signals every process of a job at once, and Tiltyard still needs this one for its last checkpoint.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Libraries print. Only replies may reach the real standard output.
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    requests: queue.Queue[dict[str, Any]] = queue.Queue()
    cancelled: set[int] = set()

    def reply(message: dict[str, Any]) -> None:
        print(json.dumps(message, allow_nan=False), file=replies, flush=True)

    def read() -> None:
        try:
            # Not `sys.stdin`: Python aborts at exit while another thread holds that object's lock.
            with open(os.dup(0), encoding="utf-8") as lines:
                for request in map(json.loads, lines):
                    if request["method"] == "cancel":
                        cancelled.add(request["params"]["request"])
                    requests.put(request)
        finally:
            os._exit(0)

    threading.Thread(target=read, daemon=True).start()

    # What the imports make is never freed, and searching it for garbage takes an eighth of their time.
    gc.disable()
    # PyTorch takes seconds to import, and the reader must already be watching.
    from tiltyard.local.policy import find_model
    from tiltyard.local.worker import Worker

    gc.freeze()
    gc.enable()
    load = requests.get()
    try:
        if load["method"] == "fetch":
            reply({"id": load["id"], "result": str(find_model(load["params"]["model"]))})
            return
        worker = Worker(cancelled, **load["params"])
    except (OSError, ValueError) as error:
        # How the hub and transformers report a wrong name, a missing file or an unknown architecture.
        reply({"id": load["id"], "result": {"unusable": str(error)}})
        return
    reply({"id": load["id"], "result": worker.describe()})
    worker.serve(requests, reply)


main()
