"""SciPy's HiGHS, kept off standard output."""

import os
import threading
from typing import Any

from scipy import optimize

_STDOUT = threading.Lock()


def quiet_milp(*arguments: Any, **options: Any) -> Any:
    """HiGHS sometimes prints a debugging line from C++. Send it to standard error, away from results."""
    with _STDOUT:
        stdout = os.dup(1)
        try:
            os.dup2(2, 1)
            return optimize.milp(*arguments, **options)
        finally:
            os.dup2(stdout, 1)
            os.close(stdout)
