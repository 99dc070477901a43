"""The joint form of Multi-Sarsa: the paper's Algorithm 1, on a sparse table of joint states and actions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.algorithms.multi_sarsa.beliefs import is_sampled
from agents.exploration import any_legal, expected_value, explore
from agents.memory import Memory, Timestep, masked_row
from agents.primitives.index import Index, find, find_or_add, new_index
from agents.primitives.records import Zeros
from agents.tabular.layout import Layout
from agents.values import best_value, invalidate
from servicezoo_core.jit import compiled, kernel, record
from servicezoo_core.streams import keyed

JOINT_STATE_POOL, ENTRY_POOL = 1, 2
_STATE = record(newest=np.int64, visits=np.int64)
_ENTRY = record(older=np.int64, plays=np.int64)


class Scratch(NamedTuple):
    weq: np.ndarray  # [action] float64
    tally: np.ndarray  # [agent, action] float64
    states: np.ndarray  # [agent] int64
    playing: np.ndarray  # [agent] bool
    played: np.ndarray  # [agent] int64
    ahead: np.ndarray  # [agent] float64


class Joint(NamedTuple):
    """An entry is a joint action that was played in a joint state. Entries count from 1; 0 is none."""

    setup: np.ndarray  # [1] BELIEFS
    lookup: Index
    current: np.ndarray  # [1] int64, the joint state in which the team last chose
    states: np.ndarray  # [joint state] _STATE, the head of a list of entries
    members: np.ndarray  # [joint state, agent] int64, each agent's own state
    recent: (
        np.ndarray
    )  # [joint state, memory] int32, a ring of the entries last played; empty unless sampling
    entries: np.ndarray  # [entry] _ENTRY
    actions: np.ndarray  # [entry, agent] int32
    q: np.ndarray  # [entry, agent] float64, less the initial value; the columns are equal under a team reward
    scratch: Scratch


def new_joint(zeros: Zeros, sizes: Sequence[int], layout: Layout, setup: np.ndarray, memory: int) -> Joint:
    n_states, n_entries, n_agents = sizes[JOINT_STATE_POOL], sizes[ENTRY_POOL] + 1, layout.n_agents
    by_agent = (zeros(n_agents, dtype) for dtype in (np.int64, bool, np.int64, float))
    return Joint(
        setup=setup,
        lookup=new_index(zeros, n_states),
        current=zeros(1, np.int64),
        states=zeros(n_states, _STATE),
        members=zeros((n_states, n_agents), np.int64),
        recent=zeros((n_states, memory), np.int32),
        entries=zeros(n_entries, _ENTRY),
        actions=zeros((n_entries, n_agents), np.int32),
        q=zeros((n_entries, n_agents), float),
        scratch=Scratch(
            zeros(layout.n_actions, float), zeros((n_agents, layout.n_actions), float), *by_agent
        ),
    )


@kernel
def _joint_key(states: np.ndarray, playing: np.ndarray) -> np.uint64:
    key = np.uint64(0)
    for agent in range(len(states)):
        if playing[agent]:
            key = keyed(keyed(key, agent), states[agent])
    return key


@kernel
def _find_entry(team: Joint, state: int, played: np.ndarray) -> int:
    entry = team.states[state].newest
    while entry:
        same = True
        for agent in range(len(played)):
            same &= team.actions[entry, agent] == played[agent]
        if same:
            break
        entry = team.entries[entry].older
    return entry


@kernel
def _remember(team: Joint, used: np.ndarray, played: np.ndarray) -> int:
    """Record the joint action just played. Returns its entry."""
    state = team.current[0]
    summary, entry = team.states[state], _find_entry(team, state, played)
    if not entry:
        used[ENTRY_POOL] += 1
        entry = used[ENTRY_POOL]
        team.entries[entry].older, summary.newest = summary.newest, entry
        for agent in range(len(played)):
            team.actions[entry, agent] = played[agent]
    team.entries[entry].plays += 1
    if team.recent.shape[1]:
        team.recent[state, summary.visits % team.recent.shape[1]] = entry
    summary.visits += 1
    return entry


@kernel
def _weigh_by_sample(team: Joint, state: int, agent: int, samples: int, streams: np.ndarray) -> None:
    """Eq. 10: the mean value against k of the others' last m joint actions."""
    remembered = min(team.states[state].visits, team.recent.shape[1])
    samples = wanted = min(samples, remembered)
    for slot in range(remembered):
        if not is_sampled(wanted, remembered - slot, streams):
            continue
        wanted -= 1
        sample, entry = team.recent[state, slot], team.states[state].newest
        while entry:
            same = True
            for other in range(team.actions.shape[1]):
                same &= other == agent or team.actions[entry, other] == team.actions[sample, other]
            if same:
                team.scratch.weq[team.actions[entry, agent]] += team.q[entry, agent] / samples
            entry = team.entries[entry].older


@kernel
def _weigh_by_tally(team: Joint, state: int, agent: int) -> None:
    """Weights from the whole history (Eq. 9); or, without fictitious play, equal for every entry."""
    tally, n_agents, believing = team.scratch.tally, team.actions.shape[1], team.setup[0].fictitious_play
    for other in range(n_agents):
        for action in range(tally.shape[1]):
            tally[other, action] = 0.0
    entry = team.states[state].newest
    while entry:
        for other in range(n_agents):
            tally[other, team.actions[entry, other]] += team.entries[entry].plays if believing else 1
        entry = team.entries[entry].older
    entry = team.states[state].newest
    while entry:
        action = team.actions[entry, agent]
        weight = 1.0 if believing else 1 / tally[agent, action]
        for other in range(n_agents):
            if believing and other != agent:
                weight *= tally[other, team.actions[entry, other]] / team.states[state].visits
        team.scratch.weq[action] += weight * team.q[entry, agent]
        entry = team.entries[entry].older


@kernel
def _weigh(team: Joint, state: int, agent: int, samples: int, streams: np.ndarray) -> None:
    """Fill `weq` for one agent. A joint action never played adds nothing."""
    for action in range(len(team.scratch.weq)):
        team.scratch.weq[action] = 0.0
    if team.setup[0].fictitious_play and not team.setup[0].counts:
        _weigh_by_sample(team, state, agent, samples, streams)
    else:
        _weigh_by_tally(team, state, agent)


@kernel
def _choose(memory: Memory, timestep: Timestep) -> None:
    """Draw the next joint action, and put the value to bootstrap from in `ahead`."""
    team, values, seats, streams = memory.extra, memory.values, memory.seats, memory.streams
    beliefs, scratch, key = team.setup[0], team.scratch, _joint_key(team.scratch.states, team.scratch.playing)
    state = team.current[0] = find_or_add(team.lookup, key, memory.used, JOINT_STATE_POOL)
    visits, plan, epsilon = team.states[state].visits, memory.setup.plan[0], memory.clock[0].epsilon
    for agent in range(len(seats)):
        seat = seats[agent]
        team.members[state, agent] = seat.state
        if visits:
            _weigh(team, state, agent, beliefs.samples, streams)
            scratch.ahead[agent] = scratch.weq[0]
        if seat.choosing and not visits:  # All values are equal, so either rule draws uniformly.
            seat.action = any_legal(values, masked_row(values, seat, timestep, agent), streams)
        elif seat.choosing:  # The agent's own row holds WEQ while it draws.
            row = masked_row(values, seat, timestep, agent)
            for action in range(len(scratch.weq)):
                values.q[row, action] = scratch.weq[action]
            invalidate(values, row)
            seat.action = explore(values, row, visits, plan, epsilon, streams)
            scratch.ahead[agent] = (
                expected_value(values, row, visits, plan, epsilon)
                if plan.expected
                else best_value(values, row)
            )
        scratch.played[agent] = seat.action if seat.choosing else 0
    if not (beliefs.off_policy or plan.expected):
        next_entry = _find_entry(team, state, scratch.played)
        for agent in range(len(seats)):
            scratch.ahead[agent] = team.q[next_entry, agent]


@kernel
def joint_step(memory: Memory, timestep: Timestep) -> None:
    team, seats = memory.extra, memory.seats
    plan, clock, beliefs, scratch = memory.setup.plan[0], memory.clock[0], team.setup[0], team.scratch
    movers = choosers = last_entry = 0
    for agent in range(len(seats)):
        seat = seats[agent]
        scratch.played[agent] = seat.last_action if seat.moved else 0
        scratch.states[agent], scratch.playing[agent], scratch.ahead[agent] = seat.state, seat.choosing, 0.0
        movers += seat.moved
        choosers += seat.choosing
    if movers:
        last_entry = _remember(team, memory.used, scratch.played)
        clock.messages += movers * (movers - 1) * beliefs.fictitious_play
    if choosers:
        _choose(memory, timestep)
    counted = movers > 0 and memory.values.updates.shape[1] > 0
    step = float(team.entries[last_entry].plays) ** -clock.alpha if counted else clock.alpha
    for agent in range(len(seats) if movers else 0):
        seat, view = seats[agent], timestep.agents[agent]
        if view.present:
            # An agent that waits for the rest still shares the team's future; one that has left does not.
            stays = seat.choosing or (plan.own_done and view.tells_end)
            ahead = (scratch.ahead[agent] + plan.initial_value) * (stays and choosers > 0)
            target = seat.signal + plan.gamma * ahead - plan.initial_value
            team.q[last_entry, agent] = (1 - step) * team.q[last_entry, agent] + step * target  # Eq. 7


@compiled
def find_state(team: Joint, states: np.ndarray, playing: np.ndarray) -> int:
    return find(team.lookup, _joint_key(states, playing))


@compiled
def expected_values(team: Joint, states: np.ndarray, playing: np.ndarray, fallback: bool) -> np.ndarray:
    """WEQ [agent, action] under all that the agents remember.

    Where the team has never acted, the paper's table says nothing. With `fallback` (ours), each agent
    there adds up its WEQ over the joint states in which it saw the same, weighted by their visits.
    """
    result, no_draws = np.zeros(team.scratch.tally.shape), np.zeros(1, np.uint64)
    found = find(team.lookup, _joint_key(states, playing))
    known = found >= 0 and team.states[found].visits > 0
    for state in range(found, found + 1) if known else range(len(team.states) * fallback):
        visits = team.states[state].visits
        for agent in range(len(states) if visits else 0):
            if playing[agent] and team.members[state, agent] == states[agent]:
                _weigh(team, state, agent, team.recent.shape[1], no_draws)
                for action in range(len(team.scratch.weq)):
                    result[agent, action] += team.scratch.weq[action] * (1 if known else visits)
    return result
