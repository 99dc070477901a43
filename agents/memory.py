"""What every learner holds, and the part of a step that all learners share.

A loop writes what the env shows into a `Timestep` and calls `stepper(advance)`. A learner is its
`advance` kernel, which learns from the agents that `moved` and gives an action to those `choosing`.
The names of the fields are the keys of a checkpoint.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agents.primitives.index import Index, find_or_add
from agents.primitives.schedules import rate_at
from agents.values import Values, invalidate
from servicezoo_core.jit import cached_kernel, joining, kernel, record
from servicezoo_core.streams import keyed

STATE_POOL = 0  # `Memory.used[0]` counts table rows; a learner may number further pools

AGENT_STEP = record(  # `PythonBridge` writes these fields in this order
    state=np.int64,  # the observation, encoded
    reward=float,
    own_reward=float,  # the reward again, if info has none
    played=np.int64,  # the action that led here, or -1
    mask_row=np.int64,
    present=bool,  # the other fields count only if this is set
    terminated=bool,
    truncated=bool,
    tells_end=bool,  # whether info has `own_done`
    own_done=bool,
)
SEAT = record(  # one agent's place in the learner: where it is, and its last transition
    state=np.int64,
    row=np.int64,
    action=np.int64,
    last_state=np.int64,
    last_row=np.int64,
    last_action=np.int64,
    mask_key=np.uint64,
    signal=float,  # the reward to learn from
    moved=bool,  # there is a transition from `last_row` to learn from
    choosing=bool,  # the agent's state has a future, so its value is bootstrapped
    acting=bool,  # and the episode goes on, so its choice will be played
    live=bool,  # the agent is in a running episode, if only to wait
)
PLACE = record(table=np.int64, first_row=np.int64)
PLAN = record(  # the settings that kernels read
    gamma=float,
    initial_value=float,
    temperature=float,
    cooling=float,
    min_temperature=float,
    boltzmann=bool,
    epsilon_by_visits=bool,
    expected=bool,  # the target is Expected Sarsa's
    own_reward=bool,
    own_done=bool,
)
# `alpha` and `epsilon` are this episode's. A rate of 1/visits^p has p here.
CLOCK = record(episodes=np.int64, messages=np.int64, alpha=float, epsilon=float)


class Timestep(NamedTuple):
    """All that the env's API shows in one step."""

    agents: np.ndarray  # [agent] AGENT_STEP
    masks: np.ndarray  # [mask row, action] int8
    mask_keys: np.ndarray  # [mask row] uint64, hashes; 0 until needed


class Setup(NamedTuple):
    """What follows from the settings and the spaces. It never changes, and is not saved."""

    plan: np.ndarray  # [1] PLAN
    schedules: np.ndarray  # [2] SCHEDULE, of alpha and epsilon
    places: np.ndarray  # [agent] PLACE
    limits: np.ndarray  # [pool] int64, the most that may be used when a step begins


class Memory(NamedTuple):
    """All of a learner's arrays."""

    setup: Setup
    seats: np.ndarray  # [agent] SEAT
    clock: np.ndarray  # [1] CLOCK
    streams: np.ndarray  # [1] uint64
    used: np.ndarray  # [pool] int64
    lookup: Index  # from states to rows; empty if every state has its row from the start
    values: Values
    extra: Any  # a named tuple that the learner defines


Advance = Callable[[Memory, Timestep], None]


@kernel
def is_full(used: np.ndarray, limits: np.ndarray) -> bool:
    """Whether a table must grow, in Python, before the next step."""
    full = False
    for pool in range(len(used)):
        full |= used[pool] > limits[pool]
    return full


@kernel
def mask_key(timestep: Timestep, mask_row: int) -> np.uint64:
    """A hash of a mask's contents, so that no result depends on where the mask is kept."""
    if not timestep.mask_keys[mask_row]:
        key = np.uint64(0xCBF29CE484222325)  # FNV-1a
        for action in range(timestep.masks.shape[1]):
            key = (key ^ np.uint64(timestep.masks[mask_row, action] != 0)) * np.uint64(0x100000001B3)
        timestep.mask_keys[mask_row] = key | np.uint64(1)
    return timestep.mask_keys[mask_row]


@kernel
def masked_row(values: Values, seat: Any, timestep: Timestep, agent: int) -> int:
    """The agent's row, with its mask in force. Agents that share a row may have different masks."""
    row = seat.row
    if values.rows[row].mask_key != seat.mask_key:
        values.rows[row].mask_key = seat.mask_key
        mask_row = timestep.agents[agent].mask_row
        for action in range(values.legal.shape[1]):
            values.legal[row, action] = timestep.masks[mask_row, action] != 0
        invalidate(values, row)
    return row


@kernel
def _perceive(seat: Any, view: Any, plan: Any, timestep: Timestep) -> None:
    seat.moved = seat.acting and view.played >= 0
    seat.last_state, seat.last_row, seat.last_action = seat.state, seat.row, max(view.played, 0)
    seat.state = view.state
    seat.signal = view.own_reward if plan.own_reward else view.reward
    # The team's end is not the agent's own, and a truncation is nobody's.
    seat.choosing = not (view.own_done if plan.own_done and view.tells_end else view.terminated)
    seat.live = not (view.terminated or view.truncated)
    seat.acting = seat.choosing and seat.live
    seat.action = 0
    if seat.choosing:
        seat.mask_key = mask_key(timestep, view.mask_row)
    elif seat.live:  # An agent that only waits plays its first legal action.
        while not timestep.masks[view.mask_row, seat.action]:
            seat.action += 1


@functools.cache
def stepper(advance: Advance) -> Advance:
    """`advance`, after the bookkeeping of seats and before that of episodes."""

    @cached_kernel
    @joining(advance)
    def step(memory: Memory, timestep: Timestep) -> None:
        setup, clock = memory.setup, memory.clock[0]
        was_live = is_live = False
        for agent in range(len(memory.seats)):
            seat, view, place = memory.seats[agent], timestep.agents[agent], setup.places[agent]
            was_live |= seat.live
            seat.moved = seat.choosing = False
            if view.present:
                _perceive(seat, view, setup.plan[0], timestep)
            is_live |= seat.live
            if seat.moved:
                memory.values.rows[seat.last_row].visits += 1
            if seat.choosing and len(memory.lookup.keys):
                seat.row = find_or_add(memory.lookup, keyed(seat.state, place.table), memory.used, STATE_POOL)
            elif seat.choosing:
                seat.row = place.first_row + seat.state
        advance(memory, timestep)
        if was_live and not is_live:
            clock.episodes += 1
            clock.alpha = rate_at(setup.schedules[0], clock.episodes)
            clock.epsilon = rate_at(setup.schedules[1], clock.episodes)

    return step
