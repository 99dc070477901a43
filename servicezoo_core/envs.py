"""One env behind the PettingZoo and Gymnasium APIs: a batch of one."""

import contextvars
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from servicezoo_core.adapters.base import Adapter
from servicezoo_core.adapters.batch import OUTSIDE_SPACE, TERMINATED, TRUNCATED
from servicezoo_core.adapters.vector import TeamVectorEnv, VectorEnv
from servicezoo_core.game import Game

_LISTED_MASKS = 20_000  # a list of rows is quicker to index than an array, but takes more room
_NOT_RUNNING = "no episode is running: call reset() before step()"
# While `evaluate` asks a policy: from the env that the policy looks at, to the one that is being played.
env_in_play: contextvars.ContextVar[Callable[[Any], Any]] = contextvars.ContextVar(
    "env_in_play", default=lambda env: env
)


class _Views:
    """Views into a batch of one, prepared so that a step does the least work in Python."""

    def __init__(self, env: "_OneEnv") -> None:
        batch, frame, info = env.batch, env.batch.world.frame, env.batch.world.info
        self.step = batch.step
        self.actions: Any = memoryview(batch.actions[0]) if batch.discrete else None
        self.reward: Any = memoryview(frame.reward[0])
        self.mask_row: Any = memoryview(frame.mask_row[0])
        self.masks = list(frame.masks) if len(frame.masks) <= _LISTED_MASKS else frame.masks
        observation = frame.observation[0]
        self.is_index = batch.game.view == "index"
        self.is_scalar = self.is_index and observation.shape[1] == 1
        self.observation = observation[:, 0] if self.is_scalar else observation
        fields = [(key, array[0]) for key, array in info._asdict().items()]
        self.scalars: Any = [(key, memoryview(array)) for key, array in fields if array.ndim == 1]
        self.vectors = [(key, list(array)) for key, array in fields if array.ndim > 1]


class _OneEnv(Adapter):
    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        super().__init__(game, 1, render_mode)
        self._masked = game.masks is not None
        # A Box view stays a plain Box, for libraries that take nothing else; its mask goes in info.
        self._mask_in_observation = self._masked and game.view == "index"

    @functools.cached_property
    def _views(self) -> _Views:
        return _Views(self)

    def _report(self, views: _Views, agent: int, observations: np.ndarray) -> tuple[Any, dict[str, Any]]:
        """One agent's fresh observation and info."""
        info = {}
        for key, values in views.scalars:
            info[key] = values[agent]
        for key, rows in views.vectors:
            info[key] = rows[agent].copy()
        observation = observations[agent] if views.is_scalar else observations[agent].copy()
        if self._masked:
            mask = views.masks[views.mask_row[agent]].copy()
            if self._mask_in_observation:
                return {"observation": observation, "action_mask": mask}, info
            info["action_mask"] = mask
        return observation, info

    def _observations(self, views: _Views) -> np.ndarray:
        if self.render_mode == "human":
            self.render()
        return views.observation if views.is_index else self.batch.observe()[0]

    def state(self) -> np.ndarray:
        """The global state, a point of `state_space`. During `evaluate`, that of the copy being played."""
        env = env_in_play.get()(self)
        env._require_reset()
        return env.game.state(env.batch.world, 0)

    def _masks(self) -> np.ndarray:
        return env_in_play.get()(self).batch.action_masks()[0]


class ParallelEnv(_OneEnv, pettingzoo.ParallelEnv):
    """A game as a PettingZoo parallel env."""

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        super().__init__(game, render_mode)
        self.possible_agents = list(game.agents)
        self.agents: list[str] = []
        self.state_space = game.state_space
        self.observation_spaces, self.action_spaces = {}, {}
        for agent in game.agents:
            self.observation_spaces[agent], self.action_spaces[agent] = self._spaces(
                self._mask_in_observation
            )

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self.batch.reset(seed, options)
        self.agents = list(self.game.agents)
        return self._report_all(self._views)

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if not self.agents:
            raise ResetNeeded(_NOT_RUNNING)
        views, agents = self._views, self.game.agents
        try:
            if views.actions is None:
                self.batch.write_actions([actions[agent] for agent in agents], self.batch.actions.shape[1:])
            else:
                for index, agent in enumerate(agents):
                    views.actions[index] = actions[agent]
        except KeyError as error:
            raise ValueError(f"no action for agent {error}") from None
        except (TypeError, ValueError, IndexError):
            if not isinstance(actions, Mapping):
                raise ValueError(f"actions must be a dict, keyed by agent; got {actions!r:.80}") from None
            raise self.batch.action_error(actions) from None
        status = views.step()
        if status == OUTSIDE_SPACE:
            raise self.batch.action_error(actions)
        if status:
            self.agents = []
        observations, infos = self._report_all(views)
        rewards = dict(zip(agents, views.reward))  # noqa: B905 - `strict` costs more than the zip
        terminations = dict.fromkeys(agents, status == TERMINATED)
        return observations, rewards, terminations, dict.fromkeys(agents, status == TRUNCATED), infos

    def _report_all(self, views: _Views) -> tuple[dict[str, Any], dict[str, Any]]:
        current, observations, infos = self._observations(views), {}, {}
        for index, agent in enumerate(self.game.agents):
            observations[agent], infos[agent] = self._report(views, index, current)
        return observations, infos

    def action_masks(self) -> dict[str, np.ndarray]:
        return dict(zip(self.game.agents, self._masks(), strict=True))


class SingleEnv(_OneEnv, gymnasium.Env):
    """A game with one agent as a Gymnasium env."""

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        if len(game.agents) != 1:
            raise ValueError(f"a Gymnasium env has one agent, not {len(game.agents)}; use the parallel env")
        super().__init__(game, render_mode)
        self.observation_space, self.action_space = self._spaces(self._mask_in_observation)
        self._running = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self.batch.reset(seed, options)
        if seed is not None:
            super().reset(seed=operator.index(seed))
        self._running = True
        return self._report(self._views, 0, self._observations(self._views))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise ResetNeeded(_NOT_RUNNING)
        views = self._views
        if views.actions is None:
            self.batch.write_actions(action, self.batch.actions.shape[2:])
        else:
            try:
                views.actions[0] = action
            except (TypeError, ValueError):
                raise self.batch.action_error(action) from None
        status = views.step()
        if status:
            if status == OUTSIDE_SPACE:
                raise self.batch.action_error(action)
            self._running = False
        observation, info = self._report(views, 0, self._observations(views))
        return observation, views.reward[0], status == TERMINATED, status == TRUNCATED, info

    def action_masks(self) -> np.ndarray:
        return self._masks()[0]


def is_plain(env: Any) -> bool:
    """Whether this is one of our envs as it was made, so that its compiled rules are all that it does."""
    if type(env) not in (ParallelEnv, SingleEnv):
        return False
    codes = [getattr(getattr(env, name), "__code__", None) for name in ("reset", "step")]
    return all(code is not None and code.co_filename == is_plain.__code__.co_filename for code in codes)


def vectorize(env: Any, num_envs: int, *, team: bool | None = None, **options: Any) -> TeamVectorEnv:
    """Make a batch of new envs like `env`, stepped in one compiled call.

    Args:
        env: One of our Gymnasium or PettingZoo parallel envs, without wrappers. It is not stepped.
        num_envs: The size of the batch.
        team: Whether arrays have an agent axis. By default they do for a PettingZoo env.
        **options: Those of `TeamVectorEnv`, such as `autoreset_mode`.

    Returns:
        A Gymnasium vector env.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> envs = wsc_envs.vectorize(pettingzoo.make("parallel", "wsc/vacation-v0"), 8)
        >>> envs.reset(seed=0)[0].shape
        (8, 4)
    """
    if not is_plain(env):
        raise ValueError(
            f"a batch steps the compiled rules itself, and would skip what {type(env).__name__} adds. "
            "Pass one of our envs as it was made (env.unwrapped), and wrap the batch in vector wrappers."
        )
    env.idle_episode = env.episode
    kind = TeamVectorEnv if (isinstance(env, ParallelEnv) if team is None else team) else VectorEnv
    return kind(env.game, num_envs, **{"max_cycles": env.max_cycles, **options})
