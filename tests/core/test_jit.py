"""What keeps compiled code quick and open to a debugger. Neither would show in any result."""

import json
import os
import pathlib
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np

from servicezoo_core.jit import internals, kernel
from servicezoo_core.registry import single_ids, team_ids

ROOT = pathlib.Path(__file__).parents[2]


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


def counts_references():
    @kernel
    def pick(pair, index):
        chosen = pair.first if index % 2 else pair.second
        while chosen[0] > index:
            chosen = pair.second if chosen[1] else pair.first
            index += 1
        return chosen[index % 2]

    loop = numba.njit(lambda pair: sum([pick(pair, index) for index in range(9)]))
    loop(Pair(np.zeros(2), np.zeros(2)))
    return next(iter(loop.inspect_llvm().values())).count("call void @NRT_incref")


def test_kernels_count_no_references(monkeypatch):
    ours = counts_references()
    monkeypatch.setattr(internals, "NO_REFERENCE_COUNTS", {})
    assert ours < counts_references()  # those left are the caller's own


def test_only_the_jit_package_imports_numba():
    packages = ("wsc_envs", "ipa_envs", "agents", "servicezoo_core", "benchmarks/servicezoo_bench")
    sources = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    users = {path.parent.name for path in sources if {"import numba", "from numba"} & set(starts(path))}
    assert users == {"jit"}


def starts(path):
    return (" ".join(line.replace(".", " ").split()[:2]) for line in path.read_text().splitlines())


TRAINING = """
import functools, json
import gymnasium, pettingzoo
import agents, ipa_envs, wsc_envs
from servicezoo_core.registry import single_ids, team_ids

def returns(env_id, learner, **settings):
    small = {"n_states": 6, "n_services": 4} if env_id in ("wsc/team-v0", "wsc/Composition-v0") else {}
    small["max_cycles"] = 6
    make = functools.partial(pettingzoo.make, "parallel") if env_id in team_ids() else gymnasium.make
    env = make(env_id, **small)
    history = agents.train(agents.LEARNERS[learner](env, seed=0, **settings), env, 8, seed=0)
    env.state()
    return history.returns.round(9).tolist()

found = {env_id: returns(env_id, "q-learning") for env_id in team_ids() + single_ids()}
found |= {name: returns("wsc/congestion-v0", name) for name in ("multi-sarsa", "prioritized-sweeping")}
"""


def test_plain_python_gives_what_compiled_code_does():
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", TRAINING + "print(json.dumps(found))"]
    result = subprocess.run(
        command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    scope = {}
    exec(TRAINING, scope)
    assert json.loads(result.stdout) == scope["found"]
    assert set(scope["found"]) > {*team_ids(), *single_ids()}
