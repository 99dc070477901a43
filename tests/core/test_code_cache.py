import os
import subprocess
import sys

import pytest

MAIN = """
import numpy as np
import rules
from rules import Pair
from servicezoo_core.jit import Bound, compiled, kernel

@kernel
def inner(pair):
    return rules.rule(pair)

@compiled
def outer(pair):
    return inner(pair)

pair = Pair(first=np.array([1]), second=np.array([10]))
print(outer(pair), Bound(pair).bind(inner)(), sum(outer.stats.cache_hits.values()))
"""
RULES = """
from typing import NamedTuple
from constants import BONUS
from servicezoo_core.jit import kernel

class Pair(NamedTuple):
    first: object
    second: object

@kernel
def rule(pair):
    return 2 * pair.first[0] + BONUS
"""


@pytest.fixture
def project(tmp_path):
    for name, text in {"main": MAIN, "rules": RULES, "constants": "BONUS = 100"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    return tmp_path


def start(project):
    env = os.environ | {"SERVICEZOO_CACHE": str(project / "cache")}
    return subprocess.Popen(
        [sys.executable, "-B", "main.py"], cwd=project, env=env, stdout=subprocess.PIPE, text=True
    )


def run(project):
    return start(project).communicate()[0].split()


def test_no_edit_to_another_file_leaves_stale_code(project):
    assert run(project) == ["102", "102", "0"]
    assert run(project) == ["102", "102", "1"]
    edits = [
        ("rules", "2 *", "3 *", "103"),
        ("constants", "100", "200", "203"),
        ("rules", "first: object\n    second", "second: object\n    first", "203"),
    ]
    for name, old, new, expected in edits:
        path = project / f"{name}.py"
        stamp = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))  # same size, same time
        assert run(project) == [expected, expected, "0"]


SHARED = """
import numba, numpy as np, rules
from servicezoo_core.jit import cached_kernel

shared = cached_kernel(lambda pair: rules.rule(pair))
uncached = numba.njit(lambda pair: shared(pair) + 1)
print(uncached(rules.Pair(np.array([1]), np.array([10]))), sum(shared.stats.cache_hits.values()))
"""


def test_a_cached_kernel_serves_a_new_caller_until_it_is_edited(project):
    (project / "main.py").write_text(SHARED)
    assert [run(project), run(project)] == [["103", "0"], ["103", "1"]]
    (project / "constants.py").write_text("BONUS = 200")
    assert run(project) == ["203", "0"]


def test_processes_that_compile_at_once_leave_a_sound_cache(project):
    racers = [start(project) for _ in range(2)]
    assert [racer.communicate()[0].split()[:2] for racer in racers] == [["102", "102"]] * 2
    assert run(project) == ["102", "102", "1"]
    for entry in (project / "cache").iterdir():
        entry.write_bytes(entry.read_bytes().replace(b"numba", bytes(5), 1))
    assert run(project) == ["102", "102", "0"]


def test_a_cache_that_cannot_be_written_is_done_without(project):
    (project / "cache").write_text("a file in the way")
    assert run(project) == ["102", "102", "0"]


EXTENDED = """
import numba
import numpy as np
from numba.experimental import jitclass
from numba.extending import overload, overload_method
from servicezoo_core.jit import compiled

def stub(x): ...

@overload(stub)
def _stub(x):
    return lambda x: x + 100

@overload(np.i0)
def _library_function(x):
    return (lambda x: len(x) + 99) if isinstance(x, numba.types.UnicodeType) else None

@overload_method(numba.types.Integer, "raised")
def _method(x):
    return lambda x: x + 100

@numba.vectorize
def each(x):
    return x + 100

@numba.cfunc("int64(int64)")
def pointer(x):
    return x + 100

@jitclass
class Box:
    def __init__(self): pass
    def get(self, x): return x + 100

callers = [
    lambda x: stub(x), lambda x: np.i0("ab"), lambda x: x.raised(),
    lambda x: each(x), lambda x: pointer(x), lambda x: Box().get(x),
]
callers = list(map(compiled, callers))
print(*(caller(1) for caller in callers), sum(sum(caller.stats.cache_hits.values()) for caller in callers))
"""


def test_no_edit_under_numbas_other_decorators_leaves_stale_code(project):
    for bonus, hits in ((100, 0), (100, 3), (200, 0)):
        (project / "main.py").write_text(EXTENDED.replace("100", str(bonus)).replace("99", str(bonus - 1)))
        assert run(project) == [str(bonus + 1)] * 6 + [str(hits)]


def test_it_compiles_without_a_cache_if_numbas_internals_change(project):
    broken = (
        "from numba.core.compiler import CompileResult\ndel CompileResult._rebuild, CompileResult._reduce\n"
    )
    assert run(project)[:2] == ["102", "102"]
    (project / "main.py").write_text(broken + MAIN)
    assert run(project) == ["102", "102", "0"]
