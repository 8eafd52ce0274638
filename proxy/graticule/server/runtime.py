"""The interpreter's settings for a process that does nothing but serve."""

from __future__ import annotations

import ctypes
import gc
import logging
import sys
from contextlib import suppress

_M_ARENA_MAX = -8


def tune() -> None:
    # The caches hold millions of small objects and no cycles, so walking them finds nothing and stalls all.
    gc.freeze()
    gc.set_threshold(50_000, 10, 1000)
    # While a cold history keeps a thread busy, each step of a small request waits this long for its turn.
    sys.setswitchinterval(0.0005)
    # No log line names its thread, its process or its place in the source, and finding those takes time.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    # glibc gives each thread a heap of its own, and what one frees the others cannot use.
    if sys.platform == "linux":
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
