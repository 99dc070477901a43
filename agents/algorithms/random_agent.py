"""The floor for every comparison: uniform among the legal actions."""

import functools
from typing import Any, ClassVar

import numpy as np

from agents.exploration import any_legal
from agents.memory import Advance, Memory, Timestep, masked_row
from agents.tabular.greedy import AgentState
from agents.tabular.learner import TabularLearner
from servicezoo_core.jit import kernel


@kernel
def play_at_random(memory: Memory, timestep: Timestep) -> None:
    for agent in range(len(memory.seats)):
        seat = memory.seats[agent]
        if seat.choosing and seat.acting:
            seat.action = any_legal(
                memory.values, masked_row(memory.values, seat, timestep, agent), memory.streams
            )


class RandomAgent(TabularLearner):
    """Learns nothing, and takes any observation. Its policy is random too, from a stream of its own.

    It takes the arguments of `TabularLearner`, and has no settings.

    Examples:
        >>> import gymnasium, agents
        >>> env = gymnasium.make("CartPole-v1")
        >>> agents.RandomAgent(env, seed=0).policy(env.reset()[0]) in (0, 1)
        True
    """

    name = "random-agent"
    presets: ClassVar[dict[str, dict[str, Any]]] = {"general": {}}
    blind = True

    @property
    def advance(self) -> Advance:
        return play_at_random

    @functools.cached_property
    def _policy_stream(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])

    def _greedy(self, team: list[AgentState]) -> list[int]:
        options = [np.flatnonzero(one.legal) for one in team]
        return [int(legal[self._policy_stream.integers(len(legal))]) for legal in options]
