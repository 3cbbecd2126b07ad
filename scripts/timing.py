"""Time several ways of doing one job, taking turns so that all meet the same noise. Linux only."""

import ctypes
import gc
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

OURS = "oss_spark"


@dataclass
class Timing:
    seconds: float  # the best of the runs
    megabytes: float  # this process's peak, beyond what it held before
    result: Any


def race(
    ways: dict[str, Callable[[], Any]], budget: float = 3.0, most_runs: int = 5
) -> dict[str, Timing]:
    """Each way runs again until it has used ``budget`` seconds."""
    timings: dict[str, Timing] = {}
    spent = dict.fromkeys(ways, 0.0)
    for _ in range(most_runs):
        for name in [name for name in ways if spent[name] < budget]:
            new = _once(ways[name])
            spent[name] += new.seconds
            timings[name] = min(timings.get(name, new), new, key=lambda timing: timing.seconds)
    return timings


def against_fastest(timings: dict[str, Timing]) -> tuple[str, dict[str, Any]]:
    """The fastest peer, and the start of a row of results."""
    peer = min((name for name in timings if name != OURS), key=lambda name: timings[name].seconds)
    ours, theirs = timings[OURS].seconds, timings[peer].seconds
    return peer, {"ours, s": ours, "fastest peer": peer, "peer, s": theirs, "ratio": theirs / ours}


def _once(way: Callable[[], Any]) -> Timing:
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = _peak(), time.perf_counter()
    result = way()
    return Timing(time.perf_counter() - start, _peak() - before, result)


def _peak() -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
