"""Several server processes on one listening socket.

Uvicorn's supervisor leaves its workers running when it is killed, and waits without limit for them to drain.
"""

from __future__ import annotations

import logging
import multiprocessing
import signal
import socket
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

log = logging.getLogger("graticule")

Work = Callable[[socket.socket], None]
_RESTART_SECONDS = 1
"""Between one start and the next, so that a worker which cannot start does not spin."""


def supervise(work: Work, listener: socket.socket, count: int, *, stop_seconds: float) -> None:
    """Keeps `count` processes at `work` until a KeyboardInterrupt. Then they drain; a second one kills them."""
    workers: list[BaseProcess] = []
    try:
        while True:
            started = time.monotonic()
            while len(workers) < count:
                workers.append(_started(work, listener))
            wait([worker.sentinel for worker in workers])
            time.sleep(max(0, started + _RESTART_SECONDS - time.monotonic()))
            for worker in [worker for worker in workers if not worker.is_alive()]:
                log.error(
                    "worker %s ended with status %s, and is being replaced", worker.pid, worker.exitcode
                )
                workers.remove(worker)
    finally:
        # While any process holds the socket, new clients queue on it instead of being refused.
        listener.close()
        _stop(workers, time.monotonic() + stop_seconds)


def _started(work: Work, listener: socket.socket) -> BaseProcess:
    worker = multiprocessing.get_context("spawn").Process(target=_work_for_parent, args=(work, listener))
    worker.start()
    return worker


def _stop(workers: list[BaseProcess], deadline: float) -> None:
    try:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(max(0, deadline - time.monotonic()))
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def _work_for_parent(work: Work, listener: socket.socket) -> None:
    def stop_when_orphaned() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=stop_when_orphaned, name="graticule-orphan", daemon=True).start()
    work(listener)
