"""Which agents are in one state, and which of those take one action, in time linear in the agents."""

from typing import NamedTuple

import numpy as np

from agents.primitives.records import Zeros
from servicezoo_core.jit import kernel, record

_MEMBER = record(
    key=np.int64,
    leader=np.int32,  # the first agent of its group, or -1 if it is in none
    following=np.int32,  # the next agent of its group, or -1
    last=np.int32,  # a leader keeps this and the next for its group
    count=np.int32,
    company=np.int32,  # the others in its group that take its action
)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Groups(NamedTuple):
    """Agents grouped by a key, for one step."""

    members: np.ndarray  # [agent] _MEMBER
    slots: np.ndarray  # int32, a hash table of the leaders plus one
    tally: np.ndarray  # [leader, action] float64; all 0 between uses


def new_groups(zeros: Zeros, n_agents: int, n_actions: int) -> Groups:
    slots = zeros(2 << n_agents.bit_length(), np.int32)
    return Groups(zeros(n_agents, _MEMBER), slots, zeros((n_agents, n_actions), float))


@kernel
def _clear(groups: Groups) -> None:
    for slot in range(len(groups.slots)):
        groups.slots[slot] = 0
    for agent in range(len(groups.members)):
        member = groups.members[agent]
        member.leader, member.following, member.count, member.company = -1, -1, 0, 0


@kernel
def _join(groups: Groups, agent: int, key: int) -> int:
    """Put the agent in the group of `key`. Returns the group's size."""
    members, slots, last_slot = groups.members, groups.slots, len(groups.slots) - 1
    slot = np.int64((np.uint64(key) * _SPREAD) >> np.uint64(40)) & last_slot
    while slots[slot] and members[slots[slot] - 1].key != key:
        slot = (slot + 1) & last_slot
    if slots[slot]:
        members[members[slots[slot] - 1].last].following = agent
    else:
        slots[slot], members[agent].key = agent + 1, key
    members[agent].leader = slots[slot] - 1
    leader = members[slots[slot] - 1]
    leader.last, leader.count = agent, leader.count + 1
    return leader.count


@kernel
def others(groups: Groups, agent: int) -> int:
    """How many other agents are in this one's group."""
    leader = groups.members[agent].leader
    return groups.members[leader].count - 1 if leader >= 0 else 0


@kernel
def count_company(groups: Groups, seats: np.ndarray, past: bool) -> None:
    """Set each member's `company`, by the actions just played if `past`, or else by those just chosen."""
    for stage in range(3):  # count, read, and clear
        for agent in range(len(seats)):
            member, action = groups.members[agent], seats[agent].last_action if past else seats[agent].action
            if member.leader < 0:
                continue
            if stage == 1:
                member.company = groups.tally[member.leader, action] - 1
            else:
                groups.tally[member.leader, action] = (
                    0.0 if stage else groups.tally[member.leader, action] + 1
                )


@kernel
def group_movers(groups: Groups, seats: np.ndarray) -> int:
    """Group the movers by the state that they left, and count their company. Returns the largest size."""
    _clear(groups)
    largest = 0
    for agent in range(len(seats)):
        if seats[agent].moved:
            largest = max(largest, _join(groups, agent, seats[agent].last_state))
    if largest > 1:
        count_company(groups, seats, True)
    return largest


@kernel
def group_choosers(groups: Groups, seats: np.ndarray, by_row: bool) -> int:
    """Group the agents that are choosing by their state, or by their row. Returns the largest size."""
    _clear(groups)
    largest = 0
    for agent in range(len(seats)):
        if seats[agent].choosing:
            largest = max(largest, _join(groups, agent, seats[agent].row if by_row else seats[agent].state))
    return largest
