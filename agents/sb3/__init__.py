"""Stable-Baselines3 on our envs. It needs the `sb3` extra, so `import agents` leaves it alone."""

try:
    from sb3_contrib import MaskablePPO  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f'{error}. Deep RL needs an extra: pip install "servicezoo[sb3]"') from error

from agents.sb3.policy import ModelPolicy, as_policy
from agents.sb3.recipe import PPO_SETTINGS, train_ppo
from agents.sb3.scorer import CandidatePolicy, CandidatePPO
from agents.sb3.slots import SlotVecEnv, vec_env

__all__ = [
    "PPO_SETTINGS",
    "CandidatePPO",
    "CandidatePolicy",
    "ModelPolicy",
    "SlotVecEnv",
    "as_policy",
    "train_ppo",
    "vec_env",
]
