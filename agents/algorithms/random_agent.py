"""The floor for every comparison: uniform among the legal actions."""

import functools
from typing import Any, ClassVar

import numpy as np

from agents.exploration import any_legal
from agents.memory import Advance, Memory, Sight, masked_row
from agents.tabular.learner import Situation, TabularLearner
from servicezoo_core.jit import kernel


@kernel
def play_at_random(memory: Memory, sight: Sight) -> None:
    for agent in range(len(memory.seats)):
        seat = memory.seats[agent]
        if seat.choosing and seat.acting:
            seat.action = any_legal(
                memory.values, masked_row(memory.values, seat, sight, agent), memory.streams
            )


class RandomAgent(TabularLearner):
    """Learns nothing, and takes any observation. Its policy is random too, from a stream of its own."""

    name = "random-agent"
    defaults: ClassVar[dict[str, Any]] = {}
    blind = True

    @property
    def advance(self) -> Advance:
        return play_at_random

    @functools.cached_property
    def _policy_stream(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])

    def _greedy(self, team: list[Situation]) -> list[int]:
        options = [np.flatnonzero(one.legal) for one in team]
        return [int(legal[self._policy_stream.integers(len(legal))]) for legal in options]
