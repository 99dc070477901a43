"""A Stable-Baselines3 model as a policy, for `evaluate` and `demand_functions`."""

import contextlib
import inspect
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, unwrap_vec_wrapper

from servicezoo_core.adapters.agent_ids import identified
from servicezoo_core.checks import whole
from servicezoo_core.policies import BatchPolicy, Observed


def _refuse_a_lost_normalizer(model: Any) -> None:
    """An on-policy model's file has an unscaled observation only under `VecNormalize`; others' always do."""
    unscaled = model._last_original_obs
    parts = unscaled.values() if isinstance(unscaled, dict) else () if unscaled is None else (unscaled,)
    if not any(part.dtype.kind == "f" for part in parts) or getattr(model, "raw_observations", False):
        return
    remedy = "Pass normalizer=VecNormalize.load(path, vec_env(env))"
    if hasattr(model, "rollout_buffer"):
        raise ValueError(
            f"this model was trained under VecNormalize, which its file does not hold. {remedy}."
        )
    if model.get_env() is None or not model.replay_buffer.size():
        raise ValueError(
            f"a saved {type(model).__name__} does not say whether it was trained under VecNormalize. "
            f"{remedy}, or normalizer=False if it was not."
        )


def _slots(array: Any) -> np.ndarray:
    return array.reshape(-1, *array.shape[2:])


def clock_of(model: Any) -> int | None:
    """The episode that the model's (first) env has reached; else the one that `train_ppo` saved with it."""
    envs = model.get_env()
    with contextlib.suppress(AttributeError, NotImplementedError):  # SuperSuit's envs give no attributes
        if envs is not None and envs.has_attr("episode") and (episode := envs.get_attr("episode", 0)[0]):
            return episode
    return getattr(model, "trained_episode", None) if model.num_timesteps else 0


class ModelPolicy(BatchPolicy):
    """What `as_policy` returns. It follows the model, so it changes if the model trains on.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> from agents import sb3
        >>> envs = sb3.vec_env(pettingzoo.make("parallel", "wsc/vacation-v0"))
        >>> sb3.as_policy(sb3.MaskablePPO("MlpPolicy", envs), deterministic=False)
        ModelPolicy(MaskablePPO, deterministic=False)
    """

    def __init__(
        self, model: Any, deterministic: bool, normalizer: VecNormalize | None, n_stack: int
    ) -> None:
        self.model, self.deterministic = model, deterministic
        self.action_space, self._normalizer, self._n_stack = model.action_space, normalizer, n_stack
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        self.reset()

    @property
    def episode(self) -> int | None:
        """The moment of the env's clock up to which the model was trained, if that is known."""
        return clock_of(self.model)

    def reset(self) -> None:
        self._recurrent_state: Any = None
        self._frames: list[np.ndarray] = []

    def _frame(self, observed: Observed) -> Any:
        """One step's observations [slot, ...], as the env showed them in training."""
        space, seen = self.model.observation_space, observed.observations
        keeps_mask = isinstance(space, spaces.Dict) and set(space) == {"observation", "action_mask"}
        shape = (space["observation"] if keeps_mask else space).shape
        if self._n_stack > 1 and not keeps_mask:
            shape = (*shape[:-1], shape[-1] / self._n_stack)
        seen = seen if seen.shape[2:] == shape else identified(seen)
        masks = observed.masks
        lacks_mask = (
            keeps_mask if masks is None else spaces.Discrete(masks.shape[2]) != self.model.action_space
        )
        if seen.shape[2:] != shape or lacks_mask:
            raise ValueError(
                f"the model observes {space} and acts in {self.model.action_space}, but the env shows shape "
                f"{observed.observations.shape[2:]}. Give it the view and settings that the model was "
                "trained on. A saved model does not hold its VecFrameStack: pass n_stack."
            )
        return {"observation": _slots(seen), "action_mask": _slots(masks)} if keeps_mask else _slots(seen)

    def _inputs(self, frame: Any) -> Any:
        """Stack and scale, in the order of the training env's wrappers."""
        scaler = self._normalizer
        if scaler is not None and scaler.observation_space.shape == self.model.observation_space.shape:
            return scaler.normalize_obs(self._stacked(frame))
        return self._stacked(frame if scaler is None else scaler.normalize_obs(frame))

    def _stacked(self, frame: Any) -> Any:
        if self._n_stack == 1:
            return frame
        self._frames = [*(self._frames or [np.zeros_like(frame)] * self._n_stack)[1:], frame]
        return np.concatenate(self._frames, axis=-1)

    def act(self, observed: Observed) -> np.ndarray:
        inputs, masks = self._inputs(self._frame(observed)), observed.masks
        options = {"action_masks": _slots(masks)} if self._takes_masks and masks is not None else {}
        actions, self._recurrent_state = self.model.predict(
            inputs, self._recurrent_state, deterministic=self.deterministic, **options
        )
        return actions.reshape(*observed.observations.shape[:2], *actions.shape[1:])

    def __repr__(self) -> str:
        return f"ModelPolicy({type(self.model).__name__}, deterministic={self.deterministic})"


def as_policy(
    model: BaseAlgorithm,
    deterministic: bool = True,
    *,
    normalizer: VecNormalize | Literal[False] | None = None,
    n_stack: int | None = None,
) -> ModelPolicy:
    """Make a policy of a model trained on `vec_env`, on a Gymnasium env, or through SuperSuit.

    The policy passes masks to a model that takes them, adds the agent's index where training did, and
    carries a recurrent model's state through each episode.

    Args:
        model: Any Stable-Baselines3 or sb3-contrib model.
        deterministic: Whether to take the most likely action. Agents that see the same and must act
            differently, as in the markets, need False.
        normalizer: Scales observations, without moving its statistics. By default that of the model's env.
            False says that there was none, which a saved off-policy model cannot say itself.
        n_stack: The frames in each observation. By default those of the `VecFrameStack` of the model's env.

    Returns:
        A policy for `evaluate`, which can also be called as `policy(observations, infos)`.

    Examples:
        >>> import gymnasium, wsc_envs
        >>> from sb3_contrib import MaskablePPO
        >>> from agents import sb3
        >>> env = gymnasium.make("wsc/Composition-v0", n_states=5, n_services=3)
        >>> model = MaskablePPO("MultiInputPolicy", env, n_steps=64, seed=0).learn(64)
        >>> wsc_envs.evaluate(sb3.as_policy(model), env).completed
        True
    """
    if not isinstance(model, BaseAlgorithm):
        raise ValueError(f"as_policy takes a Stable-Baselines3 model, not {type(model).__name__}")
    envs = model.get_env()
    if normalizer is None and (normalizer := model.get_vec_normalize_env()) is None:
        _refuse_a_lost_normalizer(model)
    if n_stack is None:
        stack: Any = None if envs is None else unwrap_vec_wrapper(envs, VecFrameStack)
        n_stack = 1 if stack is None else stack.stacked_obs.n_stack
    if whole("n_stack", n_stack, 1) > 1 and not isinstance(model.observation_space, spaces.Box):
        raise ValueError('frames can be stacked only in a Box view, such as view="flat"')
    return ModelPolicy(model, deterministic, normalizer or None, n_stack)
