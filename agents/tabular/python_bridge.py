"""Calling a learner's kernels from Python, with everything checked on the way in."""

import functools
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from agents.adapters.conventions import checked_reward
from agents.memory import AGENT_STEP, Advance, Memory, Timestep, is_full, mask_key, stepper
from agents.tabular.encoding import NO_MASK, AgentEncoding, TeamEncoding
from servicezoo_core.adapters.parallel import split_mask
from servicezoo_core.game import OWN_DONE, OWN_REWARD
from servicezoo_core.jit import Bound, joining, kernel

# Writes an `AGENT_STEP` several times as fast as NumPy does from a tuple.
_write_step = struct.Struct("qddqq?????").pack_into
_ABSENT = (0, 0.0, 0.0, -1, 0, False, False, False, False, False)
_NOTHING: Mapping[Any, Any] = {}


@kernel
def _chose_already(seats: np.ndarray, timestep: Timestep) -> bool:
    """Whether the agents see just what they saw when they last chose."""
    same = True
    for agent in range(len(seats)):
        seat, view = seats[agent], timestep.agents[agent]
        if view.present:
            same &= seat.live and seat.state == view.state
            if seat.acting:
                same &= seat.mask_key == mask_key(timestep, view.mask_row)
            else:
                same &= view.own_done and timestep.masks[view.mask_row, seat.action] != 0
    return same


@functools.cache
def _entry(advance: Advance) -> Callable[..., bool]:
    step = stepper(advance)

    @kernel
    @joining(step)
    def enter(memory: Memory, timestep: Timestep, reuse: np.ndarray) -> bool:
        if is_full(memory.used, memory.setup.limits):
            return False
        if not (reuse[0] and _chose_already(memory.seats, timestep)):
            step(memory, timestep)
        return True

    return enter


def legal_columns(member: AgentEncoding, mask: Any) -> np.ndarray:
    legal = member.actions.legal(mask)
    if not legal[legal.argmax()]:
        raise ValueError(
            f"the action mask of {member.agent!r} is empty. If agents take turns, use the AEC env."
        )
    return legal


class PythonBridge:
    """PettingZoo's dicts in, actions out. It holds compiled code, so it is made again after a copy."""

    def __init__(self, encoding: TeamEncoding, memory: Memory, advance: Advance) -> None:
        self.memory = memory
        self.saw_own_reward = False
        self._needs_mask = encoding.needs_mask
        members = encoding.members
        steps = np.zeros(len(members), AGENT_STEP)
        self._steps = steps.view(np.uint8).data
        self._masks = np.zeros((2 * len(members), encoding.n_actions), np.int8)  # the later rows allow all
        for index, member in enumerate(members):
            self._masks[len(members) + index, : member.actions.count] = 1
        self._mask_keys = np.zeros(len(self._masks), np.uint64)
        self._members = [
            (index, index * AGENT_STEP.itemsize, member.agent, member) for index, member in enumerate(members)
        ]
        self._chosen = memory.seats["action"].data
        reuse = np.zeros(1, bool)
        self._reuse = reuse.data
        timestep = Timestep(steps, self._masks, self._mask_keys)
        self._enter = Bound(memory, timestep, reuse).bind(_entry(advance))

    def advance(
        self,
        reuse: bool,
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any],
        actions: Mapping[Any, Any] = _NOTHING,
        rewards: Mapping[Any, Any] = _NOTHING,
        terminations: Mapping[Any, Any] = _NOTHING,
        truncations: Mapping[Any, Any] = _NOTHING,
    ) -> bool:
        """Learn and choose; with `reuse`, keep choices that still apply. False if the tables must grow."""
        steps = self._steps
        for index, offset, agent, member in self._members:
            shown, moved = agent in observations, agent in actions
            if not shown and not moved:
                _write_step(steps, offset, *_ABSENT)
                continue
            info = infos.get(agent) or _NOTHING
            reward = own_reward = checked_reward(agent, rewards[agent]) if agent in rewards else 0.0
            if OWN_REWARD in info:
                own_reward, self.saw_own_reward = checked_reward(agent, info[OWN_REWARD]), True
            terminated, truncated = terminations.get(agent, False), truncations.get(agent, False)
            played = member.actions.column(actions[agent]) if moved else -1
            tells_end = shown and OWN_DONE in info
            state, mask_row = 0, len(self._members) + index
            if shown and (tells_end or not terminated):  # What follows a true end is never read.
                observation, mask = split_mask(observations[agent], info)
                state = member.encoder.encode(observation)
                if mask is None:
                    if self._needs_mask and not terminated and "action_mask" not in info:
                        raise ValueError(NO_MASK)
                elif not (terminated or truncated) or np.any(member.actions.legal(mask)):
                    self._masks[index, : member.actions.count] = legal_columns(member, mask)
                    self._mask_keys[index], mask_row = 0, index
            elif not terminated:  # It left unobserved, so there is nothing to bootstrap from.
                played, terminated = -1, True
            own_done = tells_end and info[OWN_DONE]
            flags = True, terminated, truncated, tells_end, own_done
            _write_step(steps, offset, state, reward, own_reward, played, mask_row, *flags)
        self._reuse[0] = reuse
        return self._enter()

    def choices(self, observations: Mapping[Any, Any]) -> dict[Any, Any]:
        chosen = self._chosen
        return {
            agent: member.actions.action(chosen[index])
            for index, _, agent, member in self._members
            if agent in observations
        }
