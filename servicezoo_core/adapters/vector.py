"""Vector envs: one compiled call steps the whole batch."""

import functools
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from servicezoo_core.adapters.base import Adapter
from servicezoo_core.adapters.batch import OUTSIDE_SPACE
from servicezoo_core.checks import choice
from servicezoo_core.game import Game

_MODES = {
    name: mode
    for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
    for name in (mode.value, mode.name)
}


class TeamVectorEnv(Adapter, gymnasium.vector.VectorEnv):
    """Gymnasium's vector API for a team: every array is shaped [env, agent, ...].

    Masks come from `action_masks()`, and join the observation with `mask_in_observation=True`.
    `single_observation_space` and `single_action_space` describe one env's whole team, and
    `agent_observation_space` and `agent_action_space` one agent.
    """

    _agent_axis: Any = slice(None)

    def __init__(
        self,
        game: Game,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        mask_in_observation: bool = False,
        max_cycles: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(game, num_envs, render_mode)
        mode = _MODES[choice("autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), _MODES)]
        self.metadata["autoreset_mode"] = mode
        self._same_step = mode is AutoresetMode.SAME_STEP
        self.num_envs = int(num_envs)
        self.possible_agents = list(game.agents)
        if max_cycles is not None:
            self.max_cycles = max_cycles
        self._mask_in_observation = mask_in_observation and game.masks is not None
        pair = self.agent_observation_space, self.agent_action_space = self._spaces(self._mask_in_observation)
        if isinstance(self._agent_axis, slice):
            pair = batch_space(pair[0], len(game.agents)), batch_space(pair[1], len(game.agents))
        self.single_observation_space, self.single_action_space = pair
        self.observation_space, self.action_space = (batch_space(space, self.num_envs) for space in pair)
        self._action_shape = self.batch.actions[:, self._agent_axis].shape
        self._every_env = np.ones(self.num_envs, bool)

    def _observe(self) -> Any:
        observation = self.batch.observe()[:, self._agent_axis]
        if self._mask_in_observation:
            return {"observation": observation, "action_mask": self.action_masks()}
        return observation

    @functools.cached_property
    def _views(self) -> tuple[np.ndarray, list[tuple[str, str, np.ndarray]]]:
        """The rewards, and each info's key, the key of its mask, and its array."""
        world, axis = self.batch.world, self._agent_axis
        infos = [(key, f"_{key}", array[:, axis]) for key, array in world.info._asdict().items()]
        return world.frame.reward[:, axis], infos

    def _info(self, present: np.ndarray) -> dict[str, Any]:
        info = {}
        for key, mask_key, array in self._views[1]:
            info[key] = array.copy()
            info[mask_key] = present.copy()
        return info

    def _flags(self, flags: np.ndarray) -> np.ndarray:
        return flags[:, None].repeat(len(self.possible_agents), axis=1)

    def action_masks(self) -> np.ndarray:
        return self.batch.action_masks()[:, self._agent_axis]

    def state(self) -> np.ndarray:
        self._require_reset()
        return np.stack([self.game.state(self.batch.world, env) for env in range(self.num_envs)])

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.batch.reset(seed, options)
        if self.render_mode == "human":
            self._render()
        return self._observe(), self._info(self._every_env)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self._require_reset()
        batch, frame = self.batch, self.batch.world.frame
        batch.write_actions(actions, self._action_shape)
        if batch.step() == OUTSIDE_SPACE:
            raise batch.action_error(actions)
        if self.render_mode == "human":
            self._render()
        rewards = self._views[0].copy()
        terminated, truncated = self._flags(frame.terminated), self._flags(frame.truncated)
        final = self._finish_episodes() if self._same_step else None
        info = self._info(self._every_env)
        return self._observe(), rewards, terminated, truncated, info | final if final else info

    def _finish_episodes(self) -> dict[str, Any]:
        """Reset the envs that ended, and return their last observations and infos."""
        frame = self.batch.world.frame
        ended = frame.terminated | frame.truncated
        if not ended.any():
            return {}
        last, final = self._observe(), np.full(self.num_envs, None, object)
        for env in np.flatnonzero(ended).tolist():
            final[env] = {key: last[key][env] for key in last} if self._mask_in_observation else last[env]
        info = self._info(ended)
        self.batch.reset_finished()
        return {"final_obs": final, "_final_obs": ended, "final_info": info, "_final_info": ended.copy()}

    def render(self) -> Any:
        if self.render_mode in (None, "human"):
            return self._render()
        return tuple(self._render(env) for env in range(self.num_envs))


class VectorEnv(TeamVectorEnv):
    """A game with one agent as a Gymnasium vector env: every array is shaped [env, ...]."""

    _agent_axis = 0

    def __init__(self, game: Game, num_envs: int = 1, **options: Any) -> None:
        if len(game.agents) != 1:
            raise ValueError(f"this vector env has one agent, not {len(game.agents)}; use the team's")
        super().__init__(game, num_envs, **options)

    def _flags(self, flags: np.ndarray) -> np.ndarray:
        return flags.copy()
