"""Acting on what a learner has learnt, without exploring."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from agents.memory import Memory
from agents.primitives.index import Index, find
from agents.tabular.encoding import AgentEncoding
from agents.tabular.python_bridge import legal_columns
from servicezoo_core.adapters.parallel import split_mask
from servicezoo_core.game import OWN_DONE
from servicezoo_core.jit import compiled
from servicezoo_core.streams import keyed


class AgentState(NamedTuple):
    """One agent, as the greedy policy finds it."""

    seat: int
    state: int
    row: int  # -1 in a state that training never met
    legal: np.ndarray  # [action] bool
    waiting: bool
    tiebreak: int  # a hash, which favours no action


@compiled
def _sparse_row(index: Index, state: int, table: int) -> int:
    return find(index, keyed(state, table))


def locate(
    memory: Memory, member: AgentEncoding, seat: int, seed: int, observation: Any, info: Any
) -> AgentState:
    """Find an agent in the tables."""
    table, first_row = memory.setup.places[seat].item()
    observation, mask = split_mask(observation, info)
    state = member.encoder.encode(observation)
    row = _sparse_row(memory.lookup, state, table) if len(memory.lookup.keys) else first_row + state
    legal = np.ones(member.actions.count, bool) if mask is None else legal_columns(member, mask)
    waiting = bool(info and info.get(OWN_DONE) and memory.setup.plan["own_done"][0])
    return AgentState(seat, state, row, legal, waiting, hash((seed, seat, state)) % 1_000_003)


def row_of(table: np.ndarray, one: AgentState, unmet: float = 0.0) -> np.ndarray:
    """The agent's entries in a table [row, action]; `unmet` in a state that has no row."""
    return table[one.row, : len(one.legal)] if one.row >= 0 else np.full(len(one.legal), unmet)


def best_action(values: np.ndarray, one: AgentState) -> int:
    """The legal column of the highest value."""
    options = one.legal.nonzero()[0]
    values = values[options]
    ties = options[values == values[values.argmax()]]
    return int(ties[one.tiebreak % len(ties)])


@dataclasses.dataclass(frozen=True)
class GreedyPolicy:
    """A learner's greedy policy, which follows its tables as they change. It never changes training."""

    learner: Any

    @property
    def episode(self) -> int | None:
        """The last episode of a ServiceZoo env's clock that the learner trained on, if any."""
        return self.learner.episode

    def reset(self) -> None:
        """Start the sequence of varying ties again, so that a score can be repeated."""
        self.learner.tie_stream = None

    def __call__(self, observations: Any, infos: Any = None) -> Any:
        """The actions by agent. For a lone agent, a bare observation and info give a bare action."""
        members = self.learner.encoding.members
        by_agent = isinstance(observations, Mapping) and (
            not observations or members[0].agent in observations
        )
        if len(members) == 1 and not by_agent:
            return self({members[0].agent: observations}, {members[0].agent: infos})[members[0].agent]
        return self.learner.greedy_actions(observations, infos or {})
