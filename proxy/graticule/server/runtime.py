"""The interpreter's settings for a process that does nothing but serve."""

from __future__ import annotations

import gc
import sys


def tune() -> None:
    # The caches hold millions of small objects and no cycles, so walking them finds nothing and stalls all.
    gc.freeze()
    gc.set_threshold(50_000, 10, 1000)
    # While a cold history keeps a thread busy, each step of a small request waits this long for its turn.
    sys.setswitchinterval(0.0005)
