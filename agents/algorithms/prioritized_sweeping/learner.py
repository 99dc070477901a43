"""A model-based team learner: try everything once, keep checking what might be best, and plan."""

import copy
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from agents.algorithms.multi_sarsa.factored import last_company
from agents.algorithms.prioritized_sweeping.planning import (
    back_up,
    finish_planning,
    publish,
    span_of,
    sweep,
    urge,
)
from agents.algorithms.prioritized_sweeping.priority_queue import rebuild
from agents.algorithms.prioritized_sweeping.world_model import (
    TUNING,
    WorldModel,
    model_ranges,
    new_model,
    record_trial,
)
from agents.memory import STATE_POOL, Advance, Memory, Sight, masked_row
from agents.tabular.learner import Ranges, Situation, TabularLearner
from agents.tabular.records import Zeros, filled
from agents.values import Values
from servicezoo_core.jit import kernel
from servicezoo_core.streams import below

_LURE = 10.0  # what reaching an untried action is worth, in spans of the rewards
_GUESSES = 16  # random draws in search of an untried action, before the row is scanned
_FINAL_SWEEPS = 1000  # backups for each state that the greedy policy may spend on emptying the queue


@kernel
def _taken(seats: np.ndarray, agent: int, action: int) -> int:
    """How many agents before this one have just chosen `action` in the same row."""
    count = 0
    for other in range(agent):
        count += (
            seats[other].choosing and seats[other].row == seats[agent].row and seats[other].action == action
        )
    return count


@kernel
def _guess_untried(
    model: WorldModel, values: Values, seats: np.ndarray, agent: int, streams: np.ndarray
) -> int:
    row = seats[agent].row
    for _ in range(_GUESSES if model.states[row].novelty == 1 else 0):
        action = below(streams, 0, values.q.shape[1])
        if (
            values.legal[row, action]
            and not model.cells[row, action].outcome
            and not _taken(seats, agent, action)
        ):
            return action
    return -1


@kernel
def _most_promising(
    model: WorldModel, values: Values, seats: np.ndarray, agent: int, streams: np.ndarray
) -> int:
    """The best action after bonuses for what is unknown, uncertain or old. The row was just backed up."""
    row, tuning, scale = seats[agent].row, model.setup[0], model.scale[0]
    state, visits, lure = model.states[row], values.rows[row].visits, _LURE * span_of(model)
    doubt = tuning.optimism**2 * scale.value_noise
    ageing = tuning.curiosity**2 * scale.variance / values.q.shape[1]
    best, ties, choice = -math.inf, 0, 0
    for action in range(values.q.shape[1]):
        cell = model.cells[row, action]
        if not values.legal[row, action]:
            continue
        score = state.value + 2 * lure
        if cell.outcome:
            bonus = math.sqrt(doubt / cell.weight + ageing * (visits - cell.visit))
            score = values.q[row, action] + bonus + lure * model.scratch[action]
        if score >= best or state.crowding > 0:
            score += _taken(seats, agent, action) * (state.crowding if cell.outcome else -2 * lure)
        if score > best or not ties:
            best, ties, choice = score, 1, action
        elif score == best:
            ties += 1
            choice = choice if below(streams, 0, ties) else action
    return choice


@kernel
def prioritized_sweeping(memory: Memory, sight: Sight) -> None:
    model, values, seats, gamma = memory.extra, memory.values, memory.seats, memory.setup.plan[0].gamma
    scale, n_actions = model.scale[0], values.q.shape[1]
    for agent in range(len(seats)):
        seat = seats[agent]
        if seat.moved:
            company = last_company(seats, agent)
            visits = values.rows[seat.last_row].visits
            record_trial(model, memory.used, seat, company, gamma, memory.clock[0].episodes, visits)
            urge(model, seat.last_row, span_of(model) / n_actions)
            scale.credit += model.setup[0].planning
        if seat.choosing and not values.rows[seat.row].mask_key:
            publish(model, masked_row(values, seat, sight, agent), 0.0, 1.0)
    sweep(model, values.q, values.legal, gamma, scale.credit // n_actions)
    scale.credit %= n_actions
    for agent in range(len(seats)):
        seat = seats[agent]
        if seat.choosing and seat.acting:
            row = masked_row(values, seat, sight, agent)
            seat.action = _guess_untried(model, values, seats, agent, memory.streams)
            if seat.action < 0:
                back_up(model, values.q, values.legal, row, gamma)
                seat.action = _most_promising(model, values, seats, agent, memory.streams)


class PrioritizedSweeping(TabularLearner):
    """Learns a model of rewards and transitions, plans on it, and explores where the model is weakest."""

    name = "prioritized-sweeping"
    defaults: ClassVar[dict[str, Any]] = {
        "gamma": 0.999,
        "planning": 200,
        "optimism": 2.0,
        "curiosity": 1.0,
        "half_life": 2000.0,
        "short_half_life": 50.0,
        "surprise": 3.0,
        "share_table": None,
        "own_reward": True,
    }
    n_pools = 3
    _planned: tuple[Any, np.ndarray] | None = None

    @property
    def advance(self) -> Advance:
        return prioritized_sweeping

    def _extra(self, zeros: Zeros, capacities: Sequence[int]) -> WorldModel:
        return new_model(zeros, capacities, self.layout.n_actions, filled(TUNING, self._settings))

    def ranges(self, memory: Memory) -> Ranges:
        return model_ranges(memory.extra, memory.used)

    def refresh(self, memory: Memory) -> None:
        super().refresh(memory)
        rebuild(memory.extra.queue)

    @property
    def q(self) -> np.ndarray:
        """The model's values, with planning finished on a copy so that training is not changed."""
        model, values, n_rows = self.memory.extra, self.memory.values, self.memory.used[STATE_POOL]
        version = model.scale["rewards"][0], n_rows
        if self._planned is None or self._planned[0] != version:
            twin = model._replace(states=model.states.copy(), queue=copy.deepcopy(model.queue))
            q = values.q.copy()
            finish_planning(twin, q, values.legal, self._settings["gamma"], _FINAL_SWEEPS * n_rows)
            q.flags.writeable = False
            self._planned = version, q[:n_rows]
        return self._planned[1]

    def _greedy(self, team: list[Situation]) -> list[int]:
        """The best of the actions tried, given the choices of the agents before."""
        model, q = self.memory.extra, self.q
        chosen: list[int] = []
        for one in team:
            values = self._row_of(q, one).copy()
            if one.row >= 0:
                values[model.cells["outcome"][one.row, : len(values)] == 0] = -np.inf
                for other, action in zip(team, chosen, strict=False):
                    if other.row == one.row:
                        values[action] += model.states["crowding"][one.row]
            chosen.append(self._best(values, one))
        return chosen
