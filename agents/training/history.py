"""What happened in each episode of a training run."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from servicezoo_core.io.display import html_table

if TYPE_CHECKING:
    import pandas

# The columns of a ledger, which has a row for each episode. Each agent's return follows them.
DISCOUNTED, STEPS, INVOCATIONS, MESSAGES, RETURNS = range(5)


class Evaluation(NamedTuple):
    """What `evaluate` returned, and how much of the run lay behind it."""

    episode: int
    invocations: int
    result: Any


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class History:
    """The result of `train`. Returns are of the env's rewards, and averaged over the agents."""

    ledger: np.ndarray
    agents: list[Any]
    evaluations: list[Evaluation]
    compiled: bool  # whether the compiled loop ran
    converged: bool  # whether `stop_on_convergence` ended the run
    seconds: float  # spent in the loop, with any compilation and without evaluation

    @property
    def episodes(self) -> int:
        return len(self.ledger)

    @property
    def steps(self) -> int:
        return int(self.ledger[:, STEPS].sum())

    @property
    def invocations(self) -> int:
        """The steps of agents that were not already `own_done`, in total."""
        return int(self.ledger[:, INVOCATIONS].sum())

    @property
    def messages(self) -> int:
        return int(self.ledger[:, MESSAGES].sum())

    @property
    def returns(self) -> np.ndarray:
        return self.ledger[:, RETURNS:].mean(axis=1)

    @property
    def discounted_returns(self) -> np.ndarray:
        return self.ledger[:, DISCOUNTED] / len(self.agents)

    def to_frame(self, by_agent: bool = False) -> "pandas.DataFrame":
        """A row for each episode, indexed from 1. `by_agent` adds a column `return_<agent>` for each."""
        import pandas

        columns = {"return": self.returns, "discounted_return": self.discounted_returns}
        for name, column in ("steps", STEPS), ("invocations", INVOCATIONS), ("messages", MESSAGES):
            columns[name] = self.ledger[:, column].astype(np.int64)
        for column, agent in enumerate(self.agents if by_agent else (), RETURNS):
            columns[f"return_{agent}"] = self.ledger[:, column]
        return pandas.DataFrame(columns, pandas.RangeIndex(1, self.episodes + 1, name="episode"))

    def __repr__(self) -> str:
        loop = "compiled" if self.compiled else "Python"
        return f"History({self.episodes:,} episodes, {self.invocations:,} invocations, {loop} loop)"

    def _repr_html_(self) -> str:
        returns, discounted, rows = self.returns, self.discounted_returns, []
        for part in np.array_split(np.arange(self.episodes), 10):
            if len(part):
                means = returns[part].mean(), discounted[part].mean(), self.ledger[part, STEPS].mean()
                rows.append([f"{part[0] + 1:,} to {part[-1] + 1:,}", *means])
        return html_table(repr(self), ["episodes", "mean return", "discounted", "steps"], rows)
