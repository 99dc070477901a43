"""One step of `PrioritizedSweeping`: record what happened, plan, and choose where the model is weakest."""

import math

import numpy as np

from agents.algorithms.company import group_choosers, group_movers, others
from agents.algorithms.prioritized_sweeping.planning import back_up, raise_priority, set_value, span_of, sweep
from agents.algorithms.prioritized_sweeping.world_model import WorldModel, record_trial
from agents.memory import Memory, Timestep, masked_row
from agents.values import Values
from servicezoo_core.jit import kernel
from servicezoo_core.streams import below

_NOVELTY_BONUS = 10.0  # what reaching an untried action is worth, in spans of the rewards
_GUESSES = 16  # random draws in search of an untried action, before the row is scanned


@kernel
def _taken(model: WorldModel, agent: int, action: int) -> float:
    """How many agents before this one have just chosen `action` in the same row."""
    groups = model.scratch.choosers
    return groups.tally[groups.members[agent].leader, action] if others(groups, agent) else 0.0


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
            and not _taken(model, agent, action)
        ):
            return action
    return -1


@kernel
def _most_promising(
    model: WorldModel, values: Values, seats: np.ndarray, agent: int, streams: np.ndarray
) -> int:
    """The best action after bonuses for what is unknown, uncertain or old. The row was just backed up."""
    row, tuning, scale = seats[agent].row, model.setup[0], model.scale[0]
    state, visits, novelty_bonus = model.states[row], values.rows[row].visits, _NOVELTY_BONUS * span_of(model)
    doubt = tuning.optimism**2 * scale.value_noise
    ageing = tuning.curiosity**2 * scale.variance / values.q.shape[1]
    best, ties, choice = -math.inf, 0, 0
    for action in range(values.q.shape[1]):
        cell = model.cells[row, action]
        if not values.legal[row, action]:
            continue
        score = state.value + 2 * novelty_bonus
        if cell.outcome:
            bonus = math.sqrt(doubt / cell.weight + ageing * (visits - cell.visit))
            score = values.q[row, action] + bonus + novelty_bonus * model.scratch.novelty[action]
        if score >= best or state.crowding > 0:
            score += _taken(model, agent, action) * (state.crowding if cell.outcome else -2 * novelty_bonus)
        if score > best or not ties:
            best, ties, choice = score, 1, action
        elif score == best:
            ties += 1
            choice = choice if below(streams, 0, ties) else action
    return choice


@kernel
def prioritized_sweeping(memory: Memory, timestep: Timestep) -> None:
    model, values, seats, gamma = memory.extra, memory.values, memory.seats, memory.setup.plan[0].gamma
    scale, n_actions = model.scale[0], values.q.shape[1]
    movers, choosers = model.scratch.movers, model.scratch.choosers
    group_movers(movers, seats)
    for agent in range(len(seats)):
        seat = seats[agent]
        if seat.moved:
            company = movers.members[agent].company
            visits = values.rows[seat.last_row].visits
            record_trial(model, memory.used, seat, company, gamma, memory.clock[0].episodes, visits)
            raise_priority(model, seat.last_row, span_of(model) / n_actions)
            scale.credit += model.setup[0].planning
        if seat.choosing and not values.rows[seat.row].mask_key:
            set_value(model, masked_row(values, seat, timestep, agent), 0.0, 1.0)
    sweep(model, values.q, values.legal, gamma, scale.credit // n_actions)
    scale.credit %= n_actions
    group_choosers(choosers, seats, True)
    for agent in range(len(seats)):
        seat = seats[agent]
        if seat.choosing and seat.acting:
            row = masked_row(values, seat, timestep, agent)
            seat.action = _guess_untried(model, values, seats, agent, memory.streams)
            if seat.action < 0:
                back_up(model, values.q, values.legal, row, gamma)
                seat.action = _most_promising(model, values, seats, agent, memory.streams)
        if others(choosers, agent):
            choosers.tally[choosers.members[agent].leader, seat.action] += 1
    for agent in range(len(seats)):
        if others(choosers, agent):
            choosers.tally[choosers.members[agent].leader, seats[agent].action] = 0.0
