"""Multi-Sarsa's two forms, as Python sees them: their tables, their kernel and their greedy policy."""

import abc
import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.algorithms.multi_sarsa import factored, joint
from agents.algorithms.multi_sarsa.beliefs import BELIEFS
from agents.algorithms.multi_sarsa.settings import TeamSettings
from agents.memory import STATE_POOL, Advance, Memory
from agents.primitives.index import reindex
from agents.primitives.records import Zeros, filled
from agents.tabular.checkpoint import Ranges
from agents.tabular.greedy import AgentState, best_action, row_of
from agents.tabular.layout import Layout

_COUNT = 0, 2**62


class Form(abc.ABC):
    """How a team's values are kept."""

    advance: Advance
    n_pools = 1
    learns_own_reward = True

    def __init__(self, settings: TeamSettings, off_policy: bool) -> None:
        self._settings = settings
        self._beliefs = {**vars(settings), "counts": settings.beliefs == "counts", "off_policy": off_policy}
        self._remembered = 0 if "memory" in settings.unused() else settings.memory

    @abc.abstractmethod
    def allocate(self, zeros: Zeros, capacities: Sequence[int], layout: Layout) -> Any:
        """`Memory.extra`, empty."""

    @abc.abstractmethod
    def ranges(self, memory: Memory) -> Ranges:
        """What a checkpoint may hold."""

    @abc.abstractmethod
    def greedy(self, memory: Memory, team: list[AgentState]) -> list[int]:
        """Each agent's best column."""

    def refresh(self, memory: Memory) -> None:  # noqa: B027
        """Rebuild what follows from the rest, after growing or loading."""

    def table(self, memory: Memory) -> np.ndarray:
        return memory.values.q[: memory.used[STATE_POOL]]

    def own_values(self, memory: Memory) -> np.ndarray:
        return self.table(memory)

    def joint_values(self, memory: Memory, team: list[AgentState]) -> dict[tuple[int, ...], np.ndarray]:
        raise ValueError("the factored form has no joint table; use q_values(observation)")


class FactoredForm(Form):
    """A value for each agent's own state and action, and a term for the others that do the same."""

    advance = staticmethod(factored.factored_step)

    def allocate(self, zeros: Zeros, capacities: Sequence[int], layout: Layout) -> factored.Factored:
        setup = filled(BELIEFS, self._beliefs)
        return factored.new_factored(zeros, capacities[STATE_POOL], layout, setup, self._remembered)

    def ranges(self, memory: Memory) -> Ranges:
        return {"plays": _COUNT, "recent": (0, memory.values.q.shape[1] - 1), "counts": _COUNT}

    def greedy(self, memory: Memory, team: list[AgentState]) -> list[int]:
        """Agents in one state choose in turn, each a best response to the others.

        It knows the choices of those before it, and expects the usual actions of those after it.
        """
        by_state = collections.defaultdict(list)
        for one in team:
            if not one.waiting:
                by_state[one.state].append(one)
        chosen = {}
        for group in (group for group in by_state.values() if len(group) > 1):
            usual = np.zeros((len(group), memory.values.q.shape[1]))
            for position, one in enumerate(group[1:]):
                if one.row >= 0:
                    usual[position] = factored.action_frequencies(memory.extra, one.row, one.seat)
            earlier = np.zeros(usual.shape[1])
            for one, later in zip(group, usual[::-1].cumsum(axis=0)[::-1], strict=True):
                effect = (earlier + later)[: len(one.legal)] * row_of(memory.extra.crowding, one)
                chosen[one.seat] = best_action(row_of(memory.values.q, one) + effect, one)
                earlier[chosen[one.seat]] += 1
        return [
            chosen[one.seat] if one.seat in chosen else best_action(row_of(memory.values.q, one), one)
            for one in team
        ]


class JointForm(Form):
    """The paper's table, for the joint states and joint actions that have been met."""

    advance = staticmethod(joint.joint_step)
    n_pools = 3
    learns_own_reward = False

    def allocate(self, zeros: Zeros, capacities: Sequence[int], layout: Layout) -> joint.Joint:
        return joint.new_joint(zeros, capacities, layout, filled(BELIEFS, self._beliefs), self._remembered)

    def ranges(self, memory: Memory) -> Ranges:
        table, entries = memory.extra, (0, memory.used[joint.ENTRY_POOL])
        return {
            "current": (0, len(table.states) - 1),
            "states.newest": entries,
            "states.visits": (table.states["newest"] > 0, 2**62),
            "recent": entries,
            "entries.older": (0, np.maximum(np.arange(len(table.entries)) - 1, 0)),  # so that lists end
            "entries.plays": _COUNT,
            "actions": (0, memory.values.q.shape[1] - 1),
        }

    def refresh(self, memory: Memory) -> None:
        reindex(memory.extra.lookup, memory.used[joint.JOINT_STATE_POOL])

    def greedy(self, memory: Memory, team: list[AgentState]) -> list[int]:
        """Each agent's best response to all that it remembers."""
        # With scratch space of its own, this leaves alone any training in another thread.
        table = memory.extra._replace(scratch=joint.Scratch(*map(np.zeros_like, memory.extra.scratch)))
        weq = joint.expected_values(table, *self._joint_state(memory, team), self._settings.fallback)
        return [best_action(weq[one.seat, : len(one.legal)], one) for one in team]

    def table(self, memory: Memory) -> np.ndarray:
        return memory.extra.q[1 : memory.used[joint.ENTRY_POOL] + 1] + self._settings.initial_value

    def own_values(self, memory: Memory) -> np.ndarray:
        raise ValueError("the joint form has values for joint actions only; use joint_values(observations)")

    def joint_values(self, memory: Memory, team: list[AgentState]) -> dict[tuple[int, ...], np.ndarray]:
        table, values = memory.extra, {}
        state = joint.find_state(table, *self._joint_state(memory, team))
        entry = table.states["newest"][state] if state >= 0 else 0
        while entry:
            values[tuple(table.actions[entry].tolist())] = table.q[entry] + self._settings.initial_value
            entry = table.entries["older"][entry]
        return values

    @staticmethod
    def _joint_state(memory: Memory, team: list[AgentState]) -> tuple[np.ndarray, np.ndarray]:
        states, playing = np.zeros(len(memory.seats), np.int64), np.zeros(len(memory.seats), bool)
        for one in team:
            states[one.seat], playing[one.seat] = one.state, not one.waiting
        return states, playing


FORMS: dict[str, type[Form]] = {"joint": JointForm, "factored": FactoredForm}
