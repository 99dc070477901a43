"""Multi-Sarsa: Sarsa for a team, with fictitious play and Boltzmann exploration."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from agents.algorithms.multi_sarsa.beliefs import belief_setup
from agents.algorithms.multi_sarsa.factored import factored_step, habits, new_factored
from agents.algorithms.multi_sarsa.joint import (
    ENTRY_POOL,
    JOINT_STATE_POOL,
    expected_values,
    find_state,
    joint_step,
    new_joint,
)
from agents.memory import STATE_POOL, Advance, Memory
from agents.tabular.index import reindex
from agents.tabular.learner import Dicts, Ranges, Situation, TabularLearner
from agents.tabular.records import Zeros
from agents.tabular.settings import TEMPORAL_DIFFERENCE

MAX_AUTO_JOINT = 5000  # joint states x joint actions


class MultiSarsa(TabularLearner):
    """The composition paper's learner. `joint.py` and `factored.py` hold its two forms."""

    name = "multi-sarsa"
    defaults: ClassVar[dict[str, Any]] = {
        **TEMPORAL_DIFFERENCE,
        "exploration": "boltzmann",
        "form": "auto",
        "fictitious_play": True,
        "beliefs": "sampled",
        "memory": 10,
        "samples": 5,
        "fallback": True,
    }
    off_policy: ClassVar[bool] = False

    @property
    def form(self) -> str:
        return self._settings["form"]

    @property
    def advance(self) -> Advance:
        return joint_step if self.form == "joint" else factored_step

    @property
    def q(self) -> np.ndarray:
        """The local values, [row, action]; in the joint form, a copy of the values [entry, agent]."""
        if self.form == "joint":
            return self.memory.extra.q[1 : self.memory.used[ENTRY_POOL] + 1].copy()
        return super().q

    def q_values(self, observation: Any, agent: Any = None) -> np.ndarray:
        if self.form == "joint":
            raise ValueError(
                "the joint form has values for joint actions only; use joint_values(observations)"
            )
        return super().q_values(observation, agent)

    def joint_values(
        self, observations: Dicts, infos: Dicts | None = None
    ) -> dict[tuple[int, ...], np.ndarray]:
        """Each agent's value for every joint action played in a joint state. Actions count from 0."""
        if self.form != "joint":
            raise ValueError("the factored form has no joint table; use q_values(observation)")
        team, values = self.memory.extra, {}
        state = find_state(team, *self._joint_state(self._team(observations, infos or {})))
        entry = team.states["newest"][state] if state >= 0 else 0
        while entry:
            values[tuple(team.actions[entry].tolist())] = team.q[entry].copy()
            entry = team.entries["older"][entry]
        return values

    def _resolve(self, settings: dict[str, Any]) -> None:
        super()._resolve(settings)
        members, turn_based = self.roster.members, self.roster.turn_based
        if settings["samples"] > settings["memory"]:
            raise ValueError(f"samples ({settings['samples']}) cannot exceed memory ({settings['memory']})")
        if settings["form"] == "auto":
            size = math.prod(min(one.encoder.n_states * one.actions.count, 1e9) * 1.0 for one in members)
            small = len(members) > 1 and size <= MAX_AUTO_JOINT
            settings["form"] = "joint" if small and not turn_based else "factored"
        if settings["form"] == "joint":
            if turn_based:
                raise ValueError('agents that take turns have no joint action; pass form="factored"')
            self.n_pools = 3

    def _extra(self, zeros: Zeros, capacities: Sequence[int]) -> Any:
        setup, memory = belief_setup(self._settings, self.off_policy), self._settings["memory"]
        if self.form == "joint":
            return new_joint(zeros, capacities, self.layout, setup, memory)
        return new_factored(zeros, capacities[STATE_POOL], self.layout, setup, memory)

    def ranges(self, memory: Memory) -> Ranges:
        team, actions, count = memory.extra, (0, self.layout.n_actions - 1), (0, 2**62)
        if self.form == "factored":
            return {"plays": count, "recent": actions, "counts": count}
        entries = 0, memory.used[ENTRY_POOL]
        return {
            "current": (0, len(team.states) - 1),
            "states.newest": entries,
            "states.visits": (team.states["newest"] > 0, 2**62),
            "recent": entries,
            "entries.older": (0, np.maximum(np.arange(len(team.entries)) - 1, 0)),  # so that lists end
            "entries.plays": count,
            "actions": actions,
        }

    def refresh(self, memory: Memory) -> None:
        super().refresh(memory)
        if self.form == "joint":
            reindex(memory.extra.lookup, memory.used[JOINT_STATE_POOL])

    def _greedy(self, team: list[Situation]) -> list[int]:
        return self._joint_responses(team) if self.form == "joint" else self._responses_in_turn(team)

    def _joint_state(self, team: list[Situation]) -> tuple[np.ndarray, np.ndarray]:
        states, playing = np.zeros(self.layout.n_agents, np.int64), np.zeros(self.layout.n_agents, bool)
        for one in team:
            states[one.seat], playing[one.seat] = one.state, not one.waiting
        return states, playing

    def _joint_responses(self, team: list[Situation]) -> list[int]:
        weq = expected_values(self.memory.extra, *self._joint_state(team), self._settings["fallback"])
        return [self._best(weq[one.seat, : len(one.legal)], one) for one in team]

    def _responses_in_turn(self, team: list[Situation]) -> list[int]:
        """Each agent answers the choices of those before it, and the habits of those after it."""
        chosen: list[int] = []
        for position, one in enumerate(team):
            values = self._row_of(self.memory.values.q, one)
            others = [
                (at, other) for at, other in enumerate(team) if other.state == one.state and at != position
            ]
            if others and not one.waiting:
                company = np.zeros(self.layout.n_actions)
                for at, other in others:
                    if at < position:
                        company[chosen[at]] += not other.waiting
                    elif other.row >= 0 and not other.waiting:
                        company += habits(self.memory.extra, other.row, other.seat)
                values = values + company[: len(values)] * self._row_of(self.memory.extra.crowding, one)
            chosen.append(self._best(values, one))
        return chosen
