"""What the PettingZoo, Gymnasium and vector adapters have in common."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from servicezoo_core.adapters.batch import Batch
from servicezoo_core.checks import choice, whole
from servicezoo_core.game import Game
from servicezoo_core.io.display import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RENDER_MODES = ["ansi", "rgb_array", "human"]
RENDER_FPS = 4


class Adapter:
    """Holds a batch, and gives it metadata, a step limit and rendering."""

    def __init__(self, game: Game, n_envs: int, render_mode: str | None) -> None:
        self.game = game
        self.batch = Batch(game, n_envs)
        self.render_mode = None if render_mode is None else choice("render_mode", render_mode, RENDER_MODES)
        self.metadata: dict[str, Any] = {
            "name": game.name,
            "render_modes": list(RENDER_MODES),
            "render_fps": RENDER_FPS,
            "interchangeable_agents": game.interchangeable,
            "reward": game.reward_signal,
        }
        if game.view == "candidates":
            self.metadata["candidate_features"] = game.candidate_features
            self.metadata["agent_features"] = game.agent_features
        self.idle_episode = 0  # while the clock stands here, any training is going on in another env
        self._window: Figure | None = None

    @property
    def max_cycles(self) -> int:
        """The number of steps after which an episode is truncated."""
        return int(self.batch.world.frame.max_cycles[0])

    @max_cycles.setter
    def max_cycles(self, value: int) -> None:
        self.batch.world.frame.max_cycles[0] = whole("max_cycles", value, 1)

    @property
    def episode(self) -> int:
        """The (first) env's episode clock: 0 after a seeded reset."""
        return max(int(self.batch.world.frame.episode[0]), 0)

    def _require_reset(self) -> None:
        if not self.batch.seeded:
            raise ResetNeeded("call reset() first")

    def _spaces(
        self, with_mask: bool, observation: Any = None
    ) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        """New observation and action spaces for one agent."""
        observation = self.game.observation_space() if observation is None else observation
        if with_mask:
            mask = spaces.Box(0, 1, self.batch.world.frame.masks.shape[1:], np.int8)
            observation = spaces.Dict({"observation": observation, "action_mask": mask})
        return observation, copy.deepcopy(self.game.action_space)

    def _render(self, env: int = 0) -> Any:
        if self.render_mode is None:
            return None
        self._require_reset()
        if self.render_mode.startswith("ansi"):
            return self.game.describe(self.batch.world, env)
        if self.render_mode.startswith("rgb_array"):
            figure: Any = new_figure()
            self.game.draw(self.batch.world, env, figure)
            figure.canvas.draw()
            return np.asarray(figure.canvas.buffer_rgba())[:, :, :3].copy()
        from matplotlib import pyplot

        self._window = self._window or pyplot.figure(figsize=(7, 4), layout="constrained")
        self._window.clear()
        self.game.draw(self.batch.world, env, self._window)
        if self._window.canvas.required_interactive_framework:
            pyplot.pause(1 / RENDER_FPS)
        return None

    def render(self) -> Any:
        return self._render()

    def close(self, **_: Any) -> None:
        if self._window is not None:
            from matplotlib import pyplot

            pyplot.close(self._window)
            self._window = None

    def __repr__(self) -> str:
        game, n_envs = self.game, len(self.batch.actions)
        batch = f"{n_envs:,} envs, " if n_envs > 1 else ""
        pool = f", {len(game.problems):,} problems" if len(game.problems) > 1 else ""
        about = f"{batch}{len(game.agents):,} agent{'s' * (len(game.agents) > 1)}{pool}"
        settings = f"view={game.view!r}, reward={game.reward_signal!r}"
        return f"{type(self).__name__}({game.name!r}, {about}, {settings})"

    __str__ = __repr__

    def __getstate__(self) -> dict[str, Any]:
        # Views into the batch would come apart from it in a copy.
        return {**{key: value for key, value in vars(self).items() if key != "_views"}, "_window": None}
