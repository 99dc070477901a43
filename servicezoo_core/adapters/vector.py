"""Vector envs: one compiled call steps the whole batch."""

import functools
import inspect
import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from servicezoo_core.adapters.agent_ids import identified, identified_space
from servicezoo_core.adapters.base import Adapter
from servicezoo_core.adapters.batch import OUTSIDE_SPACE
from servicezoo_core.checks import choice, whole
from servicezoo_core.game import Game, World
from servicezoo_core.jit import compiled

_MODES = {name: mode for mode in AutoresetMode for name in (mode.value, mode.name)}
_NEED_ONE_REWARD_AN_ENV = {
    "RecordEpisodeStatistics": "Make the batch with episode_statistics=True",
    "NormalizeReward": "Use servicezoo_core.wrappers.NormalizeReward",
}
# The last observations are worked out apart when under one env in `_FEW` has ended, and the batch's
# observations, states or masks hold over `_MANY` numbers. Below that, copying costs more than it saves.
_FEW, _MANY = 4, 2_000_000


@compiled
def _for_each_agent(flags: np.ndarray, n_agents: int) -> np.ndarray:
    each = np.zeros((len(flags), n_agents), np.bool_)
    for env in range(len(flags)):
        if flags[env]:
            for agent in range(n_agents):
                each[env, agent] = True
    return each


def _placed(rows: np.ndarray, envs: np.ndarray, n_envs: int) -> np.ndarray:
    """Some envs' rows, among zeros for the others."""
    every = np.zeros((n_envs, *rows.shape[1:]), rows.dtype)
    every[envs] = rows
    return every


def _refuse_gymnasiums_reward_wrappers() -> None:
    """They would fail later with an error about shapes. An env sees its wrappers only on the call stack."""
    frame = inspect.currentframe().f_back.f_back  # type: ignore[union-attr]
    while frame and isinstance(wrapper := frame.f_locals.get("self"), gymnasium.vector.VectorWrapper):
        name = type(wrapper).__name__
        if name in _NEED_ONE_REWARD_AN_ENV and type(wrapper).__module__.startswith("gymnasium."):
            raise ValueError(
                f"Gymnasium's {name} needs one reward for each env, and a team has one for each agent. "
                f"{_NEED_ONE_REWARD_AN_ENV[name]}."
            )
        frame = frame.f_back


class TeamVectorEnv(Adapter, gymnasium.vector.VectorEnv):
    """Gymnasium's vector API for a team: every array is shaped [env, agent, ...]. `vectorize` makes one.

    The `single_` spaces describe one env's whole team, and the `agent_` spaces one agent.

    Args:
        game: The game of one of our envs.
        num_envs: The size of the batch.
        autoreset_mode: "NextStep", "SameStep" or "Disabled". With "SameStep", a step that ends an episode
            has the arrays `final_obs` and `final_state` in its info, valid where `_final_obs` is true.
        mask_in_observation: Whether masks join the observation. `action_masks()` always gives them.
        identify: Whether each observation ends with the agent's index, one-hot in a Box. By default it
            does wherever agents that see the same must act differently.
        episode_statistics: Whether a step that ends an episode has `info["episode"]`, with the returns
            "r" [env, agent] and the lengths "l" [env], valid where `_episode` is true.
        max_cycles: The game's own step limit.
        max_episode_steps: A further limit, which the game does not see, as with Gymnasium's `TimeLimit`.
        render_mode: "ansi", "rgb_array", either with "_list" behind it, or "human".
    """

    _agent_axis: Any = slice(None)

    def __init__(
        self,
        game: Game,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        mask_in_observation: bool = False,
        identify: bool | None = None,
        episode_statistics: bool = False,
        max_cycles: int | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        collects = render_mode in ("ansi_list", "rgb_array_list")
        super().__init__(game, num_envs, str(render_mode).removesuffix("_list") if collects else render_mode)
        self.render_mode, self.num_envs, self.possible_agents = render_mode, int(num_envs), list(game.agents)
        self._pictures: list[list[Any]] = [[] for _ in range(self.num_envs * collects)]
        mode = _MODES[choice("autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), _MODES)]
        self.autoreset_mode = self.metadata["autoreset_mode"] = mode
        if max_cycles is not None:
            self.max_cycles = max_cycles
        unlimited = max_episode_steps in (None, -1)  # as `gymnasium.make` takes it
        self._time_limit = 0 if unlimited else whole("max_episode_steps", max_episode_steps, 1)
        self._returns = np.zeros_like(self.batch.world.frame.reward) if episode_statistics else None
        self._every_env = np.ones(self.num_envs, bool)
        self._action_shape = self.batch.actions[:, self._agent_axis].shape

        self.identify = game.needs_agent_ids if identify is None else bool(identify)
        self._mask_in_observation = mask_in_observation and game.masks is not None
        self._mask_in_info = game.masks is not None and game.view != "index"  # as in one env
        seen = game.observation_space()
        if self.identify:
            seen = identified_space(seen, len(game.agents))
            if "agent_features" in self.metadata:
                self.metadata["agent_features"] += tuple(f"is_{agent}" for agent in game.agents)
        own = max(math.prod(seen.shape or ()), self.batch.world.frame.masks.shape[1] * self._mask_in_info)
        width = max(len(game.agents) * own, math.prod(game.state_space.shape))
        self._is_wide = self.num_envs * width > _MANY
        pair = self._spaces(self._mask_in_observation, seen)
        self.agent_observation_space, self.agent_action_space = pair
        if isinstance(self._agent_axis, slice):
            pair = batch_space(pair[0], len(game.agents)), batch_space(pair[1], len(game.agents))
        self.single_observation_space, self.single_action_space = pair
        self.single_state_space = game.state_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    # A batched Box takes more memory than the batch itself, so these two are made when first asked for.

    @functools.cached_property
    def observation_space(self) -> gymnasium.Space[Any]:  # type: ignore[override]
        return batch_space(self.single_observation_space, self.num_envs)

    @functools.cached_property
    def state_space(self) -> gymnasium.Space[Any]:
        return batch_space(self.single_state_space, self.num_envs)

    def action_masks(self) -> np.ndarray:
        """A fresh int8 array [env, agent, action]."""
        return self.batch.action_masks()[:, self._agent_axis]

    def state(self) -> np.ndarray:
        """A fresh array [env, feature] of global states."""
        self._require_reset()
        return self.game.states(self.batch.world)

    def _observations(self, world: World) -> np.ndarray:
        observations = self.game.observe(world)
        return (identified(observations) if self.identify else observations)[:, self._agent_axis]

    def _with_masks(self, observations: np.ndarray) -> Any:
        if self._mask_in_observation:
            return {"observation": observations, "action_mask": self.action_masks()}
        return observations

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
        if self._mask_in_info:
            info["action_mask"], info["_action_mask"] = self._masks_where(present), present.copy()
        return info

    def _masks_where(self, present: np.ndarray) -> np.ndarray:
        if present is self._every_env or not self._is_wide:
            return self.action_masks()
        envs = present.nonzero()[0]
        return _placed(self.batch.action_masks(envs)[:, self._agent_axis], envs, self.num_envs)

    def _flags(self, flags: np.ndarray) -> np.ndarray:
        return _for_each_agent(flags, len(self.possible_agents))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start new episodes. Env i gets `seed + i`, or its entry in a list, where None keeps its stream."""
        if isinstance(self._agent_axis, slice):
            _refuse_gymnasiums_reward_wrappers()
        self.batch.reset(seed, options)
        if given := [int(one) for one in np.ravel(np.array(seed, object)) if one is not None]:
            super().reset(seed=given[0])
        chosen = np.asarray((options or {}).get("reset_mask", self._every_env))
        if self._returns is not None:
            self._returns[chosen] = 0.0
        if self.render_mode:
            self._show(chosen)
        info = self._info(chosen)
        for array in info.values():
            array[~chosen] = 0
        return self._with_masks(self._observations(self.batch.world)), info

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step every env with `actions` [env, agent, ...]."""
        self._require_reset()
        batch, frame, mode = self.batch, self.batch.world.frame, self.autoreset_mode
        if mode is AutoresetMode.DISABLED and (ended := frame.terminated | frame.truncated).any():
            raise ResetNeeded(f'env {ended.argmax()} has ended: call reset(options={{"reset_mask": ended}})')
        batch.write_actions(actions, self._action_shape)
        if batch.step() == OUTSIDE_SPACE:
            raise batch.action_error(actions)
        if self._time_limit:
            frame.truncated[frame.cycles >= self._time_limit] = True
        rewards = self._views[0].copy()
        terminated, truncated = self._flags(frame.terminated), self._flags(frame.truncated)
        endings = None if mode is AutoresetMode.NEXT_STEP and self._returns is None else self._endings()
        if self.render_mode:
            self._show(self._every_env)
        info = self._info(self._every_env)
        observations = self._with_masks(self._observations(batch.world))
        return observations, rewards, terminated, truncated, info | endings if endings else info

    def _endings(self) -> dict[str, Any]:
        """What info says of the episodes that have just ended. With same-step resets, new ones start."""
        frame, info = self.batch.world.frame, {}
        if self._returns is not None:
            self._returns += frame.reward
        ended = frame.terminated | frame.truncated
        envs = ended.nonzero()[0]
        if len(envs) and self._returns is not None:
            returns = (self._returns * ended[:, None])[:, self._agent_axis]
            info = {"episode": {"r": returns, "l": frame.cycles * ended}, "_episode": ended.copy()}
            self._returns[envs] = 0.0
        if len(envs) and self.autoreset_mode is AutoresetMode.SAME_STEP:
            info |= self._finals(ended, envs) | {"final_info": self._info(ended), "_final_info": ended.copy()}
            self.batch.reset_finished()
        return info

    def _finals(self, ended: np.ndarray, envs: np.ndarray) -> dict[str, Any]:
        apart = self._is_wide and len(envs) * _FEW < self.num_envs
        world = self.batch.part(envs) if apart else self.batch.world
        finals = [self._observations(world), self.game.states(world)]
        if apart:
            finals = [_placed(rows, envs, self.num_envs) for rows in finals]
        return {
            "final_obs": self._with_masks(finals[0]),
            "_final_obs": ended,
            "final_state": finals[1],
            "_final_state": ended.copy(),
        }

    def _show(self, envs: np.ndarray) -> None:
        if self.render_mode == "human":
            self._render()
        for env in envs.nonzero()[0].tolist() if self._pictures else ():
            earlier = self._pictures[env] if self.batch.world.frame.cycles[env] else []
            self._pictures[env] = [*earlier, self._render(env)]

    def render(self) -> Any:
        """A picture or text for each env; in a "_list" mode, those since the last call or reset."""
        if self._pictures:
            pictures, self._pictures = tuple(self._pictures), [[] for _ in self._pictures]
            return pictures
        if self.render_mode in (None, "human"):
            return self._render()
        return tuple(self._render(env) for env in range(self.num_envs))

    def close(self, **options: Any) -> None:
        super().close(**options)
        self.closed = True


class VectorEnv(TeamVectorEnv):
    """A game with one agent as a Gymnasium vector env: every array is shaped [env, ...]."""

    _agent_axis = 0

    def __init__(self, game: Game, num_envs: int = 1, **options: Any) -> None:
        if len(game.agents) != 1:
            raise ValueError(f"this vector env has one agent, not {len(game.agents)}; use the team's")
        super().__init__(game, num_envs, **options)

    def _flags(self, flags: np.ndarray) -> np.ndarray:
        return flags.copy()

    def _finals(self, ended: np.ndarray, envs: np.ndarray) -> dict[str, Any]:
        """Gymnasium's own form: an array of objects, with None for the envs that go on."""
        rows: Any = self._observations(self.batch.world)[envs]
        if self._mask_in_observation:
            pairs = zip(rows, self.action_masks()[envs], strict=True)
            rows = ({"observation": seen, "action_mask": mask} for seen, mask in pairs)
        final = np.empty(self.num_envs, object)
        final[envs] = np.fromiter(rows, object, len(envs))
        return {"final_obs": final, "_final_obs": ended}
