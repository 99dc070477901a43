"""Many problems behind one env, which draws a new one each episode."""

from collections.abc import Callable, Sequence
from typing import Any

from servicezoo_core.checks import choice, whole
from wsc_envs.catalogs import load_catalog
from wsc_envs.graphs.graph import check_size
from wsc_envs.graphs.problem import Problem

SPLITS = ("train", "test")


def problem_pool(
    generator: Callable[..., Problem], split: str, size: int = 200, seed: int = 0, **arguments: Any
) -> list[Problem]:
    """`size` problems from a generator. The "train" and "test" splits never share a seed."""
    parity = SPLITS.index(choice("split", split, SPLITS))
    size, first_seed = whole("pool_size", size, 1, 10_000), whole("seed", seed, 0, 2**40) * 10_000
    if arguments.get("catalog") is not None:
        arguments["catalog"] = load_catalog(arguments["catalog"])
        if arguments["catalog"].tasks is not None:
            raise ValueError("a catalog with a task column gives one problem only, so it cannot fill a pool")
    pool = []
    for index in range(size):
        pool.append(generator(seed=2 * (first_seed + index) + parity, **arguments))
        check_size(pool[0].n_states, size * len(pool[0].services))
    return pool


def checked_pool(problems: Problem | Sequence[Problem]) -> tuple[Problem, ...]:
    pool = tuple(problems) if isinstance(problems, list | tuple) else (problems,)
    if not pool or not all(isinstance(problem, Problem) for problem in pool):
        raise ValueError(f"need a Problem or a list of them, not {problems!r:.80}; load_problem reads a file")
    if len(pool) > 1:
        if not all(problem.scenario.is_off for problem in pool):
            raise ValueError("the problems of a pool cannot have a scenario")
        if len({problem.attributes for problem in pool}) > 1:
            raise ValueError("the problems of a pool must weigh the same attributes, in the same order")
    return pool  # type: ignore[return-value]
