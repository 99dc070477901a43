"""Normalisation for a team's batch, in place of Gymnasium's, which knows no agent axis or same-step reset."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers.utils import RunningMeanStd

from servicezoo_core.checks import number

_EPSILON = 1e-8


class _TeamWrapper(gymnasium.vector.VectorWrapper):
    update_running_mean = True  # set it to False to freeze the statistics

    def state(self) -> np.ndarray:
        return self.unwrapped.state()  # type: ignore[attr-defined]

    def action_masks(self) -> np.ndarray:
        return self.unwrapped.action_masks()  # type: ignore[attr-defined]


class NormalizeReward(_TeamWrapper):
    """Divide rewards by the running standard deviation of the discounted returns of all agents.

    Args:
        env: A team's batch.
        gamma: The discount of those returns.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv, gamma: float = 0.99) -> None:
        super().__init__(env)
        self.gamma, self.return_rms = number("gamma", gamma, 0, 1), RunningMeanStd()
        self._returns = np.zeros((env.num_envs, len(env.unwrapped.possible_agents)))  # type: ignore[attr-defined]
        self._restarting = np.zeros(env.num_envs, bool)  # their next step is a reset, and pays nothing

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        chosen = (options or {}).get("reset_mask", slice(None))
        outcome = self.env.reset(seed=seed, options=options)
        self._returns[chosen], self._restarting[chosen] = 0.0, False
        return outcome

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        self._returns = self.gamma * self._returns + rewards
        if self.update_running_mean and not self._restarting.all():
            self.return_rms.update(self._returns[~self._restarting].ravel())
        ended = (terminated | truncated)[:, 0]
        self._returns[ended] = 0.0
        self._restarting = ended & (self.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP)
        return observations, rewards / np.sqrt(self.return_rms.var + _EPSILON), terminated, truncated, info


class NormalizeObservation(_TeamWrapper):
    """Standardise each feature of a Box view, with statistics that all agents share. `final_obs` follows.

    To score a policy trained behind it, let the policy call `normalize` on what it observes.

    Args:
        env: A team's batch, with the masks outside its observations.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        super().__init__(env)
        if not isinstance(env.single_observation_space, gymnasium.spaces.Box):
            raise ValueError('only a Box can be normalised: use view="flat" or "candidates", without masks')
        shape = env.single_observation_space.shape
        self.single_observation_space = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float32)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.obs_rms = RunningMeanStd(shape=shape[1:])

    def normalize(self, observations: np.ndarray) -> np.ndarray:
        """Observations [..., feature] on the present scale."""
        return ((observations - self.obs_rms.mean) / np.sqrt(self.obs_rms.var + _EPSILON)).astype(np.float32)

    def _seen(self, observations: np.ndarray) -> np.ndarray:
        if self.update_running_mean:
            self.obs_rms.update(observations.reshape(-1, observations.shape[-1]))
        return self.normalize(observations)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        observations, info = self.env.reset(seed=seed, options=options)
        return self._seen(observations), info

    def step(self, actions: Any) -> Any:
        observations, *outcome, info = self.env.step(actions)
        observations = self._seen(observations)
        if "final_obs" in info:
            info["final_obs"] = self.normalize(info["final_obs"])
        return observations, *outcome, info
