"""Seeded random workflows."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from servicezoo_core.checks import choice, whole
from servicezoo_core.streams import checked_seed
from wsc_envs.workflows.blocks import MAX_TASKS, Block, Choice, Dag, Loop, Parallel, Sequence, Task
from wsc_envs.workflows.workflow import Workflow

PATTERNS = ("sequence", "parallel", "choice", "loop", "dag")
DEFAULT_PATTERNS = ("parallel", "choice", "loop")
_LARGEST_STAGE = 6


def random_workflow(
    tasks: int | Iterable[str] = 8, *, patterns: Iterable[str] = DEFAULT_PATTERNS, seed: int | None = 0
) -> Workflow:
    """A sequence of stages of up to 6 tasks, which take the patterns in turn, nested at random.

    Args:
        tasks: their number, or their names.
        patterns: any of `PATTERNS`. `["sequence"]` gives a plain chain.
        seed: the same seed gives the same workflow.

    Returns:
        The workflow, with every probability and count stated.

    Examples:
        >>> random_workflow(12, patterns=["parallel", "dag"], seed=1)
        Workflow('random workflow', 12 tasks)
    """
    if isinstance(tasks, str) or not isinstance(tasks, Iterable):
        tasks = [f"t{n}" for n in range(1, whole("n_tasks", tasks, 1, MAX_TASKS) + 1)]
    names = list(tasks)
    kinds = [
        choice("pattern", kind, PATTERNS) for kind in ([patterns] if isinstance(patterns, str) else patterns)
    ]
    if not kinds:
        raise ValueError(f"name at least one pattern of: {', '.join(PATTERNS)}")
    rng = np.random.default_rng(checked_seed(seed))
    turns, stages = itertools.cycle(kinds), []
    while names:
        size = int(rng.integers(3, _LARGEST_STAGE + 1))
        stages.append(_block(names[:size], turns, rng))
        del names[:size]
    return Workflow(Sequence(*stages), "random workflow")


def _block(names: list[str], turns: Iterator[str], rng: np.random.Generator) -> Block:
    if len(names) == 1:
        return Task(names[0])
    kind = next(turns)
    if kind == "loop":  # half of the tasks, so that a loop does not outweigh everything else
        half = len(names) // 2
        return Sequence(Loop(_branch(names[:half], turns, rng), int(rng.integers(2, 4))), *names[half:])
    most = len(names) if kind == "dag" else min(len(names), 3)
    cuts = rng.choice(np.arange(1, len(names)), rng.integers(max(most - 2, 1), most), replace=False)
    ends = itertools.pairwise([0, *sorted(cuts), len(names)])
    parts = [_branch(names[start:stop], turns, rng) for start, stop in ends]
    if kind == "choice":
        tenths = 1 + rng.multinomial(10 - len(parts), rng.dirichlet(np.ones(len(parts))))
        return Choice(*parts, probabilities=tenths / 10)
    if kind == "dag":
        return Dag(
            parts, [pair for pair in itertools.combinations(range(len(parts)), 2) if rng.random() < 0.5]
        )
    return Parallel(*parts) if kind == "parallel" else Sequence(*parts)


def _branch(names: list[str], turns: Iterator[str], rng: np.random.Generator) -> Block:
    return Sequence(*names) if len(names) > 1 and rng.random() < 0.5 else _block(names, turns, rng)
