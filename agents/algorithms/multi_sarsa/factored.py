"""The factored form of Multi-Sarsa (ours).

An agent's value for a joint action is `q[state, action] + n x crowding[state, action]`, where n
counts the other agents that take the same action in the same state.
"""

from typing import Any, NamedTuple

import numpy as np

from agents.algorithms.multi_sarsa.beliefs import is_sampled
from agents.exploration import explore
from agents.memory import Memory, Sight, masked_row
from agents.tabular.layout import Layout
from agents.tabular.records import Zeros, record
from agents.values import Values, assign, best_value
from servicezoo_core.jit import kernel

_SHIFT = record(action=np.int64, local=float)


class Scratch(NamedTuple):
    company: np.ndarray  # [action] float64, the others expected on each action; all 0 between draws
    shifted: np.ndarray  # [action] _SHIFT, the values that a draw has changed for its duration
    ahead: np.ndarray  # [agent] float64, the value to bootstrap from


class Factored(NamedTuple):
    setup: np.ndarray  # [1] BELIEFS
    crowding: np.ndarray  # [row, action] float64
    plays: np.ndarray  # [row, sharer] int64, how often the agent has acted here in company
    recent: np.ndarray  # [row, sharer, memory] int32, a ring of those actions
    counts: np.ndarray  # [row, sharer, action] int32, Eq. 9's C; empty when sampling
    scratch: Scratch


def new_factored(zeros: Zeros, n_rows: int, layout: Layout, setup: np.ndarray, memory: int) -> Factored:
    n_actions, sharers = layout.n_actions, layout.n_agents if layout.shared else 1
    return Factored(
        setup=setup,
        crowding=zeros((n_rows, n_actions), float),
        plays=zeros((n_rows, sharers), np.int64),
        recent=zeros((n_rows, sharers, memory), np.int32),
        counts=zeros((n_rows, sharers, n_actions if setup["counts"][0] else 0), np.int32),
        scratch=Scratch(zeros(n_actions, float), zeros(n_actions, _SHIFT), zeros(layout.n_agents, float)),
    )


@kernel
def _announce(team: Factored, seats: np.ndarray, agent: int) -> int:
    """Tell the agents that were in the same state what this one did. Returns their number."""
    seat, listeners = seats[agent], 0
    for other in range(len(seats)):
        listeners += other != agent and seats[other].moved and seats[other].last_state == seat.last_state
    if listeners:
        row, sharer = seat.last_row, agent % team.plays.shape[1]
        team.recent[row, sharer, team.plays[row, sharer] % team.recent.shape[2]] = seat.last_action
        team.plays[row, sharer] += 1
        if team.setup[0].counts:
            team.counts[row, sharer, seat.last_action] += 1
    return listeners


@kernel
def _expect(team: Factored, row: int, action: int, chance: float, n_shifted: int) -> int:
    if chance > 0 and team.crowding[row, action]:
        if not team.scratch.company[action]:
            team.scratch.shifted[n_shifted].action = action
            n_shifted += 1
        team.scratch.company[action] += chance
    return n_shifted


@kernel
def _expect_company(team: Factored, seats: np.ndarray, agent: int, streams: np.ndarray) -> int:
    """Fill `company` from beliefs about the others in this state. Returns the number of actions affected."""
    row, n_shifted = seats[agent].row, 0
    for other in range(len(seats)):
        if other == agent or not seats[other].choosing or seats[other].state != seats[agent].state:
            continue
        theirs, sharer = seats[other].row, other % team.plays.shape[1]
        plays = team.plays[theirs, sharer]
        if team.setup[0].counts:
            for action in range(team.counts.shape[2] if plays else 0):
                chance = team.counts[theirs, sharer, action] / plays  # Eq. 9
                n_shifted = _expect(team, row, action, chance, n_shifted)
            continue
        remembered = min(plays, team.recent.shape[2])
        samples = wanted = min(team.setup[0].samples, remembered)
        for slot in range(remembered):
            if is_sampled(wanted, remembered - slot, streams):
                wanted -= 1
                n_shifted = _expect(team, row, team.recent[theirs, sharer, slot], 1 / samples, n_shifted)
    return n_shifted


@kernel
def _shift(team: Factored, values: Values, row: int, n_shifted: int) -> None:
    """Turn the row into WEQ (Eq. 10). The same call, with `company` now 0, turns it back."""
    for position in range(n_shifted):
        shift = team.scratch.shifted[position]
        company = team.scratch.company[shift.action]
        if company:
            shift.local = values.q[row, shift.action]
        assign(values, row, shift.action, shift.local + company * team.crowding[row, shift.action])
        team.scratch.company[shift.action] = 0.0


@kernel
def _next_value(team: Factored, values: Values, seats: np.ndarray, agent: int) -> float:
    seat, company = seats[agent], 0
    if team.crowding[seat.row, seat.action]:
        for other in range(len(seats)):
            same = seats[other].state == seat.state and seats[other].action == seat.action
            company += same and other != agent and seats[other].choosing
    return values.q[seat.row, seat.action] + company * team.crowding[seat.row, seat.action]


@kernel
def last_company(seats: np.ndarray, agent: int) -> int:
    """How many others have just taken the same action in the same state."""
    seat, company = seats[agent], 0
    for other in range(len(seats)):
        same = seats[other].last_state == seat.last_state and seats[other].last_action == seat.last_action
        company += same and other != agent and seats[other].moved
    return company


@kernel
def _update(team: Factored, values: Values, seat: Any, company: int, target: float, alpha: float) -> None:
    """Eq. 7. The two terms share the correction, so that their sum moves by `alpha` of the error."""
    row, action = seat.last_row, seat.last_action
    error = target - values.q[row, action] - company * team.crowding[row, action]
    step = alpha * error / (1 + company * company)
    assign(values, row, action, values.q[row, action] + step)
    if company:
        team.crowding[row, action] += company * step


@kernel
def factored_step(memory: Memory, sight: Sight) -> None:
    team, values, seats = memory.extra, memory.values, memory.seats
    plan, clock, beliefs, ahead = memory.setup.plan[0], memory.clock[0], team.setup[0], team.scratch.ahead
    for agent in range(len(seats)):
        if seats[agent].moved and beliefs.fictitious_play:
            clock.messages += _announce(team, seats, agent)
    for agent in range(len(seats)):
        seat, ahead[agent] = seats[agent], 0.0
        if seat.choosing:
            row = masked_row(values, seat, sight, agent)
            n_shifted = _expect_company(team, seats, agent, memory.streams) if beliefs.fictitious_play else 0
            _shift(team, values, row, n_shifted)
            seat.action = explore(values, row, values.rows[row].visits, plan, clock.epsilon, memory.streams)
            if beliefs.off_policy:
                ahead[agent] = best_value(values, row)
            _shift(team, values, row, n_shifted)
    for agent in range(len(seats)):
        if seats[agent].choosing and not beliefs.off_policy:
            ahead[agent] = _next_value(team, values, seats, agent)
    for agent in range(len(seats)):
        seat = seats[agent]
        if seat.moved:
            company = last_company(seats, agent) if beliefs.fictitious_play else 0
            _update(team, values, seat, company, seat.signal + plan.gamma * ahead[agent], clock.alpha)


def habits(team: Factored, row: int, seat: int) -> np.ndarray:
    """The share of each action in all that is remembered of an agent in one state."""
    sharer = seat % team.plays.shape[1]
    if team.setup["counts"][0]:
        tally = team.counts[row, sharer]
    else:
        tally = np.bincount(
            team.recent[row, sharer, : team.plays[row, sharer]], minlength=team.crowding.shape[1]
        )
    return tally / max(tally.sum(), 1)
