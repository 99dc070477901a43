"""The factored form of Multi-Sarsa (ours).

An agent's value for a joint action is `q[state, action] + n x crowding[state, action]`, where n
counts the other agents that take the same action in the same state.
"""

from typing import Any, NamedTuple

import numpy as np

from agents.algorithms.company import Groups, count_company, group_choosers, group_movers, new_groups, others
from agents.algorithms.multi_sarsa.beliefs import is_sampled
from agents.exploration import expected_value, explore
from agents.memory import Memory, Timestep, masked_row
from agents.primitives.records import Zeros
from agents.tabular.layout import Layout
from agents.values import Values, assign, best_value, step_size
from servicezoo_core.jit import kernel, record

CROWD = 64  # With this many others in one state, a sample's mean is near that of all that is remembered.
_SHIFT = record(action=np.int64, local=float)


class Scratch(NamedTuple):
    company: np.ndarray  # [action] float64, the others expected on each action; all 0 between draws
    shifted: np.ndarray  # [action] _SHIFT, the values that a draw has changed for its duration
    ahead: np.ndarray  # [agent] float64, the value to bootstrap from
    movers: Groups
    choosers: Groups


class Factored(NamedTuple):
    setup: np.ndarray  # [1] BELIEFS
    crowding: np.ndarray  # [row, action] float64
    plays: np.ndarray  # [row, sharer] int64, how often the agent has acted here in company
    recent: np.ndarray  # [row, sharer, memory] int32, a ring of those actions; empty unless sampling
    counts: np.ndarray  # [row, sharer, action] int32, Eq. 9's C; empty when sampling
    scratch: Scratch


def new_factored(zeros: Zeros, n_rows: int, layout: Layout, setup: np.ndarray, memory: int) -> Factored:
    n_actions, sharers = layout.n_actions, layout.n_agents if layout.shared else 1
    groups = (new_groups(zeros, layout.n_agents, n_actions) for _ in range(2))
    return Factored(
        setup=setup,
        crowding=zeros((n_rows, n_actions), float),
        plays=zeros((n_rows, sharers), np.int64),
        recent=zeros((n_rows, sharers, memory), np.int32),
        counts=zeros((n_rows, sharers, n_actions if setup["counts"][0] else 0), np.int32),
        scratch=Scratch(
            zeros(n_actions, float), zeros(n_actions, _SHIFT), zeros(layout.n_agents, float), *groups
        ),
    )


@kernel
def _remember(team: Factored, seat: Any, agent: int) -> None:
    row, sharer = seat.last_row, agent % team.plays.shape[1]
    if team.setup[0].counts:
        team.counts[row, sharer, seat.last_action] += 1
    else:
        team.recent[row, sharer, team.plays[row, sharer] % team.recent.shape[2]] = seat.last_action
    team.plays[row, sharer] += 1


@kernel
def _add_to_crowd(team: Factored, row: int, agent: int, sign: float) -> None:
    """Add how often the agent took each action, in all that is remembered, to its group's tally."""
    groups, sharer = team.scratch.choosers, agent % team.plays.shape[1]
    leader, plays = groups.members[agent].leader, team.plays[row, sharer]
    for action in range(team.counts.shape[2] if plays else 0):
        groups.tally[leader, action] += sign * team.counts[row, sharer, action] / plays
    remembered = min(plays, team.recent.shape[2])
    for slot in range(remembered):
        groups.tally[leader, team.recent[row, sharer, slot]] += sign / remembered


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
    groups, row, n_shifted = team.scratch.choosers, seats[agent].row, 0
    following = groups.members[agent].leader
    if others(groups, agent) >= CROWD:  # One sum serves them all, which keeps a step linear in the agents.
        _add_to_crowd(team, row, agent, -1.0)
        for action in range(groups.tally.shape[1]):
            n_shifted = _expect(team, row, action, groups.tally[following, action], n_shifted)
        _add_to_crowd(team, row, agent, 1.0)
        return n_shifted
    while following >= 0:
        other, following = following, groups.members[following].following
        if other == agent:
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
def _update(team: Factored, values: Values, seat: Any, company: int, target: float, alpha: float) -> None:
    """Eq. 7. The two terms share the correction, so that their sum moves by `alpha` of the error."""
    row, action = seat.last_row, seat.last_action
    error = target - values.q[row, action] - company * team.crowding[row, action]
    step = step_size(values, row, action, alpha) * error / (1 + company * company)
    assign(values, row, action, values.q[row, action] + step)
    if company:
        team.crowding[row, action] += company * step


@kernel
def _choose(memory: Memory, timestep: Timestep) -> None:
    """Draw each agent's next action, and put the value to bootstrap from in `ahead`."""
    team, values, seats, epsilon = memory.extra, memory.values, memory.seats, memory.clock[0].epsilon
    plan, beliefs, ahead, groups = (
        memory.setup.plan[0],
        team.setup[0],
        team.scratch.ahead,
        team.scratch.choosers,
    )
    largest = group_choosers(groups, seats, False) if beliefs.fictitious_play else 0
    for agent in range(len(seats) if largest > CROWD else 0):
        if others(groups, agent) >= CROWD:
            _add_to_crowd(team, seats[agent].row, agent, 1.0)
    for agent in range(len(seats)):
        seat, ahead[agent] = seats[agent], 0.0
        if seat.choosing:
            row = masked_row(values, seat, timestep, agent)
            visits = values.rows[row].visits
            n_shifted = _expect_company(team, seats, agent, memory.streams) if largest > 1 else 0
            _shift(team, values, row, n_shifted)
            seat.action = explore(values, row, visits, plan, epsilon, memory.streams)
            if beliefs.off_policy:
                ahead[agent] = best_value(values, row)
            elif plan.expected:
                ahead[agent] = expected_value(values, row, visits, plan, epsilon)
            _shift(team, values, row, n_shifted)
    for agent in range(len(seats) if largest > CROWD else 0):
        for action in range(groups.tally.shape[1] if groups.members[agent].count > CROWD else 0):
            groups.tally[agent, action] = 0.0
    if beliefs.off_policy or plan.expected:
        return
    if largest > 1:
        count_company(groups, seats, False)
    for agent in range(len(seats)):
        seat, company = seats[agent], groups.members[agent].company
        if seat.choosing:
            ahead[agent] = values.q[seat.row, seat.action]
            if company:
                ahead[agent] += company * team.crowding[seat.row, seat.action]


@kernel
def factored_step(memory: Memory, timestep: Timestep) -> None:
    team, seats, clock, gamma = memory.extra, memory.seats, memory.clock[0], memory.setup.plan[0].gamma
    movers = team.scratch.movers
    if team.setup[0].fictitious_play and group_movers(movers, seats) > 1:
        for agent in range(len(seats)):
            if others(movers, agent):  # Each agent tells those that were in the same state what it did.
                _remember(team, seats[agent], agent)
                clock.messages += others(movers, agent)
    _choose(memory, timestep)
    for agent in range(len(seats)):
        seat = seats[agent]
        if seat.moved:
            target = seat.signal + gamma * team.scratch.ahead[agent]
            _update(team, memory.values, seat, movers.members[agent].company, target, clock.alpha)


def action_frequencies(team: Factored, row: int, seat: int) -> np.ndarray:
    """The share of each action in all that is remembered of an agent in one state."""
    sharer = seat % team.plays.shape[1]
    if team.counts.shape[2]:
        tally = team.counts[row, sharer]
    else:
        tally = np.bincount(
            team.recent[row, sharer, : team.plays[row, sharer]], minlength=team.crowding.shape[1]
        )
    return tally / max(tally.sum(), 1)
