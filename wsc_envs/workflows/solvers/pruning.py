"""Dropping candidates that no optimum needs."""

from collections.abc import Iterable

import numpy as np

from wsc_envs.workflows.problem import WorkflowProblem


def skyline(points: np.ndarray) -> np.ndarray:
    """The positions, in order, of the rows that no other beats or equals in every column; less is better."""
    # In lexical order, whatever dominates a row comes before it.
    left, kept = np.lexsort(points.T), []
    while len(left):
        kept.append(left[0])
        left = left[(points[left] < points[left[0]]).any(axis=1)]
    return np.sort(kept)


def useful_rows(problem: WorkflowProblem, objectives: Iterable[int] | None = None) -> np.ndarray:
    """The rows of `problem.services` on their task's skyline.

    Every aggregate rises with each burden, so a dominated candidate can always give way to its better.

    Args:
        objectives: the columns that count beside the SLA's; by default those in the utility.
    """
    objectives = np.flatnonzero(problem.slopes).tolist() if objectives is None else objectives
    columns = sorted({*objectives, *(one.measure.column for one in problem.constraints)})
    burdens = problem.burdens[:, columns or [0]]
    return np.concatenate(
        [first + skyline(burdens[problem.rows(task)]) for task, first in enumerate(problem.first)]
    )
