"""Stable-Baselines3 on our envs. It needs the `sb3` extra, so `import agents` leaves it alone."""

import inspect
import math
from typing import Any

import numpy as np

try:
    from sb3_contrib import MaskablePPO, RecurrentPPO
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecMonitor, VecNormalize
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}. Deep RL needs an extra: pip install "servicezoo[sb3]"') from error

from agents.sb3.slots import SlotVecEnv, identified
from servicezoo_core.adapters.parallel import split_mask
from servicezoo_core.checks import whole
from servicezoo_core.game import Policy
from servicezoo_core.streams import checked_seed

__all__ = ["PPO_SETTINGS", "SlotVecEnv", "as_policy", "train_ppo", "vec_env"]

ROLLOUT = 2048  # agent steps between updates
PPO_SETTINGS: dict[str, Any] = {"batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3, "device": "cpu"}


def vec_env(
    env: Any, num_envs: int = 1, *, identify: bool | None = None, step_infos: bool = True
) -> SlotVecEnv:
    """An SB3 `VecEnv` of `num_envs` envs like `env`, with a slot for each agent. See `SlotVecEnv`."""
    return SlotVecEnv(env, num_envs, identify=identify, step_infos=step_infos)


def _lost_its_normalizer(model: Any) -> bool:
    """An on-policy model keeps an unscaled observation, in its file too, only under `VecNormalize`."""
    unscaled = model._last_original_obs if hasattr(model, "rollout_buffer") else None
    is_box = unscaled is not None and unscaled.dtype.kind == "f"
    return is_box and not getattr(model, "raw_observations", False)


def as_policy(model: Any, deterministic: bool = True, *, normalizer: VecNormalize | None = None) -> Policy:
    """A model as `policy(observations, infos) -> actions`, for `evaluate` and `demand_functions`.

    A model that takes masks gets them. Observations are scaled by `normalizer`, by default the
    `VecNormalize` of the model's env, whose statistics do not move.
    """
    if not hasattr(model, "get_vec_normalize_env"):
        raise ValueError(f"as_policy takes a Stable-Baselines3 model, not {type(model).__name__}")
    if isinstance(model, RecurrentPPO):
        raise ValueError("a policy is not told when an episode starts, so it cannot carry a recurrent state")
    normalizer = normalizer or model.get_vec_normalize_env()
    if normalizer is None and _lost_its_normalizer(model):
        raise ValueError(
            "this model was trained under VecNormalize, which its file does not hold. "
            "Pass normalizer=VecNormalize.load(path, vec_env(env))."
        )
    takes_masks = "action_masks" in inspect.signature(model.predict).parameters
    shape = model.observation_space.shape

    def policy(observations: dict[Any, Any], infos: dict[Any, Any]) -> dict[Any, Any]:
        seen, masks = zip(
            *(split_mask(one, infos.get(agent)) for agent, one in observations.items()), strict=True
        )
        batch = np.stack(seen)
        if batch.shape[1:] != shape:
            batch = identified(batch[None])[0]
        if batch.shape[1:] != shape:
            raise ValueError(
                f"the model observes {model.observation_space}, but the env shows shape {np.shape(seen[0])}. "
                "Give it the view and settings that the model was trained on."
            )
        options = {"action_masks": np.stack(masks)} if takes_masks and masks[0] is not None else {}
        inputs = batch if normalizer is None else normalizer.normalize_obs(batch)
        actions, _ = model.predict(inputs, deterministic=deterministic, **options)
        return dict(zip(observations, actions.tolist() if actions.ndim == 1 else actions, strict=True))

    return policy


def train_ppo(
    env: Any,
    steps: int,
    seed: int | None = None,
    num_envs: int = 16,
    *,
    callback: Any = None,
    **settings: Any,
) -> MaskablePPO | PPO:
    """Our one PPO recipe: MaskablePPO if the env has masks, with rewards scaled by `VecNormalize`.

    Args:
        steps: env steps over all `num_envs` envs, rounded up to whole rollouts. SB3's own
            `num_timesteps` counts agent steps.
        callback: passed to `learn`.
        settings: PPO's arguments, laid over `PPO_SETTINGS`.
    """
    envs = vec_env(env, num_envs, step_infos=False)
    total = whole("steps", steps, 1) * envs.n_agents
    algorithm = PPO if env.game.masks is None else MaskablePPO
    settings = {"n_steps": math.ceil(ROLLOUT / envs.num_envs), **PPO_SETTINGS, **settings}
    scaled = VecNormalize(VecMonitor(envs), norm_obs=False, gamma=settings.get("gamma", 0.99))
    # NumPy's global generator, which SB3 seeds, takes 32 bits.
    model = algorithm("MlpPolicy", scaled, seed=checked_seed(seed) % 2**32, **settings)
    model.raw_observations = True  # type: ignore[union-attr]  # saved with it, for `as_policy`
    return model.learn(total, callback=callback)
