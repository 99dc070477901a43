"""Many problems behind one env, which draws a new one each episode."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.checks import fits_memory
from servicezoo_core.pools import pool_seeds
from wsc_envs.catalogs import load_catalog
from wsc_envs.graphs.model.graph import check_size
from wsc_envs.graphs.model.tables import Tables
from wsc_envs.graphs.problem import Problem


class Pool(Sequence[Problem]):
    """Generated problems of one size. Each is made when asked for, so an env holds their numbers once."""

    def __init__(
        self, generator: Callable[..., Problem], split: str, size: int, seed: int, **arguments: Any
    ) -> None:
        self._generator, self._seeds, self._arguments = generator, pool_seeds(split, size, seed), arguments
        if arguments.get("catalog") is not None:
            arguments["catalog"] = load_catalog(arguments["catalog"], units=arguments.get("units"))
            if arguments["catalog"].tasks is not None:
                raise ValueError(
                    "a catalog with a task column gives one problem only, so it cannot fill a pool"
                )
        self._kept = {0: generator(seed=self._seeds[0], **arguments)}  # the first, and the last asked for
        check_size(self[0].n_states, size * len(self[0].services))

    def __len__(self) -> int:
        return len(self._seeds)

    def __getitem__(self, position: Any) -> Any:
        index = range(len(self))[position]
        if isinstance(index, range):
            return [self[one] for one in index]
        problem = self._kept.get(index)
        if problem is None:
            problem = self._generator(seed=self._seeds[index], **self._arguments)
            self._kept = {0: self._kept[0], index: problem}
        return problem

    def __repr__(self) -> str:
        return f"Pool({len(self):,} like {self[0]!r})"


def problem_pool(
    generator: Callable[..., Problem], split: str, size: int = 200, seed: int = 0, **arguments: Any
) -> list[Problem]:
    """Problems to train on, or others to be scored on. An env takes the list in place of one problem.

    Args:
        generator: Such as `random_problem`.
        split: "train" or "test". The two never share a seed.
        size: The number of problems.
        seed: Each value gives another pair of pools.
        **arguments: For the generator.

    Returns:
        The problems.

    Examples:
        >>> import wsc_envs
        >>> len(problem_pool(wsc_envs.random_problem, "test", 8, n_states=10, n_services=5))
        8
    """
    return list(Pool(generator, split, size, seed, **arguments))


def checked_pool(problems: Problem | Sequence[Problem]) -> Sequence[Problem]:
    if isinstance(problems, Pool):
        return problems
    pool = tuple(problems) if isinstance(problems, list | tuple) else (problems,)
    if not pool or not all(isinstance(problem, Problem) for problem in pool):
        raise ValueError(f"need a Problem or a list of them, not {problems!r:.80}; load_problem reads a file")
    return pool  # type: ignore[return-value]


def _check_member(problem: Problem, first: Problem) -> None:
    if problem.scenario.replaces_qos:
        raise ValueError(
            "the problems of a pool cannot have a scenario with fluctuation, drift, shifts or replay, "
            "since an agent knows them only by their advertised QoS"
        )
    if problem.attributes != first.attributes:
        raise ValueError("the problems of a pool must weigh the same attributes, in the same order")
    ours, theirs = (
        None
        if one.scenario.is_off
        else (dataclasses.replace(one.scenario, seed=0), one.conditions.fully_available)
        for one in (problem, first)
    )
    if ours != theirs:
        raise ValueError(
            "the problems of a pool must share one scenario, and with failures one unit of availability"
        )


def _padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays joined along their first axis, with zeros to make the other axes agree."""
    shape = np.max([array.shape for array in arrays], axis=0)
    fits_memory("the pool", len(arrays) * shape.prod() * arrays[0].itemsize, "Use fewer or smaller problems.")
    padded = np.zeros((len(arrays), *shape[1:]), arrays[0].dtype)
    for index, array in enumerate(arrays):
        padded[index : index + 1][tuple(slice(size) for size in array.shape)] = array
    return padded


class Joined(NamedTuple):
    tables: Tables
    masks: np.ndarray  # [problem, period, node, action]
    max_cycles: int  # the highest default
    best_reward: float


def joined(problems: Sequence[Problem]) -> Joined:
    """What a game needs of its problems, in one pass that holds one problem's own tables at a time."""
    first = problems[0]
    if len(problems) == 1:
        return Joined(first.tables, first.masks[None], first.max_cycles, first.reward_range[1])
    n_services = max(len(one.services) for one in ([first] if isinstance(problems, Pool) else problems))
    shape = len(problems), n_services, first.tables.services.shape[2]
    fits_memory("the pool", 8.0 * np.prod(shape, dtype=float), "Use fewer or smaller problems.")
    fits_memory("the pool's masks", len(problems) * first.masks.size, "Use fewer or smaller problems.")
    services, parts = np.zeros(shape), []
    for index, problem in enumerate(problems):
        _check_member(problem, first)
        rows, *rest = problem.new_tables()
        services[index, : rows.shape[1]] = rows[0]
        parts.append((problem.max_cycles, problem.reward_range[1], problem.masks[None], *rest))
    max_cycles, best_rewards, *arrays = zip(*parts, strict=True)
    masks, *others = map(_padded, arrays)
    masks[..., 0] |= ~masks.any(axis=-1)  # nodes that only pad
    return Joined(Tables(services, *others), masks, max(max_cycles), max(best_rewards))
