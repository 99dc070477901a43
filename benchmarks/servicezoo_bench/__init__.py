"""Benchmark sweeps, their reports, and the command line."""

import importlib
from typing import TYPE_CHECKING, Any

from servicezoo_core import __version__

if TYPE_CHECKING:
    from servicezoo_bench.api import Results, bench, load_results, reproduce, write_report
    from servicezoo_bench.task_suite.protocol import TASKS
    from servicezoo_bench.task_suite.run import SuiteResults, suite

__all__ = [
    "TASKS",
    "Results",
    "SuiteResults",
    "__version__",
    "bench",
    "load_results",
    "reproduce",
    "suite",
    "write_report",
]
_MODULES = {"TASKS": "task_suite.protocol", "SuiteResults": "task_suite.run", "suite": "task_suite.run"}


def __getattr__(name: str) -> Any:
    # The command line imports this package, and must start without pandas.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"servicezoo_bench.{_MODULES.get(name, 'api')}"), name)
