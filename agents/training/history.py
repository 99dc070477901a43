"""What happened in each episode of a training run."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from servicezoo_core.io.display import html_table

if TYPE_CHECKING:
    import pandas

# The columns of a ledger, which has a row for each episode. Each agent's return follows them.
DISCOUNTED, STEPS, INVOCATIONS, MESSAGES, RETURNS = range(5)
_SHOWN_AGENTS = 8


class Evaluation(NamedTuple):
    """One call of `train`'s `evaluate`.

    Attributes:
        episode: The episodes that this call of `train` had played.
        invocations: Their invocations.
        result: What `evaluate` returned.

    Examples:
        >>> import gymnasium, agents
        >>> env = gymnasium.make("FrozenLake-v1")
        >>> history = agents.train(agents.Sarsa(env), env, 4, evaluate=lambda policy: "scored", eval_every=2)
        >>> [(point.episode, point.result) for point in history.evaluations]
        [(2, 'scored'), (4, 'scored')]
    """

    episode: int
    invocations: int
    result: Any


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class History:
    """What happened in each episode of one call of `train`. Returns are of the env's rewards.

    Attributes:
        ledger: The raw numbers, with a row for each episode. `to_frame` names them.
        agents: The env's agents.
        evaluations: An `Evaluation` for each call of `evaluate`.
        compiled: Whether the compiled loop ran.
        converged: Whether `stop_on_convergence` ended the run.
        seconds: Spent in the loop, with any compilation and without evaluation.
        cut_off: The episodes that `train` truncated because the env did not end them.

    Examples:
        >>> import pettingzoo, agents
        >>> env = pettingzoo.make("parallel", "classic/rps-v2")
        >>> history = agents.train(agents.QLearning(env, seed=0), env, episodes=4, seed=0)
        >>> history.steps, history.returns_by_agent["player_0"].shape
        (60, (4,))
    """

    ledger: np.ndarray
    agents: list[Any]
    evaluations: list[Evaluation]
    compiled: bool
    converged: bool
    seconds: float
    cut_off: int = 0

    @property
    def episodes(self) -> int:
        """The episodes played."""
        return len(self.ledger)

    @property
    def steps(self) -> int:
        """The env's steps, in total. Where agents take turns, each turn is one."""
        return int(self.ledger[:, STEPS].sum())

    @property
    def invocations(self) -> int:
        """The steps of agents whose info showed neither `own_done` nor `waiting`, in total."""
        return int(self.ledger[:, INVOCATIONS].sum())

    @property
    def messages(self) -> int:
        """The growth of the learner's `messages`."""
        return int(self.ledger[:, MESSAGES].sum())

    @property
    def returns_by_agent(self) -> dict[Any, np.ndarray]:
        """Each agent's return in each episode."""
        return dict(zip(self.agents, self.ledger[:, RETURNS:].T, strict=True))

    @property
    def returns(self) -> np.ndarray:
        """Each episode's return, averaged over the agents. Where they compete, use `returns_by_agent`."""
        return self.ledger[:, RETURNS:].mean(axis=1)

    @property
    def discounted_returns(self) -> np.ndarray:
        """The same, under `train`'s `discount`."""
        return self.ledger[:, DISCOUNTED] / len(self.agents)

    def to_frame(self, by_agent: bool = False) -> "pandas.DataFrame":
        """A row for each episode, indexed from 1. `by_agent` adds a column `return_<agent>` for each."""
        import pandas

        columns = {"return": self.returns, "discounted_return": self.discounted_returns}
        for name, column in ("steps", STEPS), ("invocations", INVOCATIONS), ("messages", MESSAGES):
            columns[name] = self.ledger[:, column].astype(np.int64)
        if by_agent:
            columns |= {f"return_{agent}": returns for agent, returns in self.returns_by_agent.items()}
        return pandas.DataFrame(columns, pandas.RangeIndex(1, self.episodes + 1, name="episode"))

    def __repr__(self) -> str:
        loop = "compiled" if self.compiled else "Python"
        cut = f", {self.cut_off:,} cut off" if self.cut_off else ""
        return f"History({self.episodes:,} episodes{cut}, {self.invocations:,} invocations, {loop} loop)"

    def _repr_html_(self) -> str:
        curves = {
            "mean return": self.returns,
            "discounted": self.discounted_returns,
            "steps": self.ledger[:, STEPS],
        }
        if len(self.agents) <= _SHOWN_AGENTS and np.ptp(self.ledger[:, RETURNS:], axis=1).any():
            curves |= {f"return of {agent}": returns for agent, returns in self.returns_by_agent.items()}
        parts = [part for part in np.array_split(np.arange(self.episodes), 10) if len(part)]
        rows = [
            [f"{part[0] + 1:,} to {part[-1] + 1:,}", *(curve[part].mean() for curve in curves.values())]
            for part in parts
        ]
        return html_table(repr(self), ["episodes", *curves], rows)
