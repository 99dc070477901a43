"""An agent beside the baselines. An aggregate always names its tasks, and compares like with like."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from servicezoo_bench.sweep.statistics import Estimate
from servicezoo_bench.task_suite.aggregates import aggregate, iqm
from servicezoo_bench.task_suite.outcomes import Outcomes, matrix, scored
from servicezoo_bench.task_suite.protocol import TASKS, TRACKS
from servicezoo_bench.task_suite.reference import Reference


class Group(NamedTuple):
    """Some tasks, and everyone that has scores on all of them."""

    name: str  # a track, or "both tracks"
    asked: list[str]
    tasks: list[str]  # those of `asked` that the agent has scores on; all, if it has none
    entrants: dict[str, Outcomes]

    @property
    def title(self) -> str:
        total = sum(self.name in (task.track, "both tracks") for task in TASKS.values())
        count = f"{len(self.tasks)}" if len(self.tasks) == total else f"only {len(self.tasks)} of {total}"
        return f"{self.name.capitalize()}{' track' * (self.name in TRACKS)}, {count} tasks"

    def scores(self, entrant: str) -> np.ndarray:
        return matrix(self.entrants[entrant], self.tasks)

    def iqm(self, entrant: str) -> Estimate:
        return aggregate(iqm, self.scores(entrant))


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`agent` is the agent's label, or None for the baselines alone."""

    agent: str | None
    outcomes: Outcomes
    reference: Reference
    tasks: list[str]

    @property
    def everyone(self) -> dict[str, Outcomes]:
        return {**self.reference, **({} if self.agent is None else {self.agent: self.outcomes})}

    def _group(self, name: str, asked: list[str]) -> Group:
        tasks = scored(self.outcomes, asked) or asked
        return Group(
            name, asked, tasks, {n: one for n, one in self.everyone.items() if scored(one, tasks) == tasks}
        )

    @functools.cached_property
    def tracks(self) -> list[Group]:
        asked = {track: [name for name in self.tasks if TASKS[name].track == track] for track in TRACKS}
        return [self._group(track, names) for track, names in asked.items() if names]

    @functools.cached_property
    def groups(self) -> list[Group]:
        """The tracks, and both together where that says something new."""
        both = self._group("both tracks", self.tasks)
        return [*self.tracks, *([both] if len({TASKS[name].track for name in both.tasks}) > 1 else [])]
