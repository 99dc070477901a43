"""Time one case in this process and print the result: python timing.py MODULE FUNCTION JSON_ARGUMENTS

A case prepares its work and returns a function that does some of it and says how many units it did.
This file runs in the peers' environment too, so it imports only the standard library.
"""

import importlib
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

Work = Callable[[], float]
WINDOWS, WINDOW_SECONDS, MOST_SECONDS = 5, 0.1, 5.0


def best_rate(work: Work) -> float:
    """Units a second in the fastest of several windows, after one call that compiles and warms."""
    work()
    rates, deadline = [], time.perf_counter() + MOST_SECONDS
    while len(rates) < WINDOWS and (not rates or time.perf_counter() < deadline):
        units, started = 0.0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < WINDOW_SECONDS:
            units += work()
        rates.append(units / elapsed)
    return max(rates)


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss would include the parent's peak
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def time_case(module: str, function: str, arguments: str) -> dict[str, float]:
    rate = best_rate(getattr(importlib.import_module(module), function)(**json.loads(arguments)))
    return {"rate": rate, "megabytes": peak_megabytes()}


if __name__ == "__main__":
    print(json.dumps(time_case(*sys.argv[1:])))
