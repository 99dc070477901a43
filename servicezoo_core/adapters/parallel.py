"""Any env seen through PettingZoo's parallel dicts, which is what policies speak."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from pettingzoo.utils import aec_to_parallel

from servicezoo_core.adapters.aec import TurnEnv

SOLO = "agent_0"


class SoloEnv(pettingzoo.ParallelEnv):
    """A Gymnasium env as a parallel env with the one agent `agent_0`."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env = env
        self.metadata = env.metadata
        self.possible_agents = [SOLO]
        self.agents: list[str] = []

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.env.observation_space

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.env.action_space

    def state(self) -> np.ndarray:
        return self.env.get_wrapper_attr("state")()

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.agents = [SOLO]
        return {SOLO: observation}, {SOLO: info}

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        observation, reward, terminated, truncated, info = self.env.step(actions[SOLO])
        if terminated or truncated:
            self.agents = []
        return {SOLO: observation}, {SOLO: reward}, {SOLO: terminated}, {SOLO: truncated}, {SOLO: info}


def as_parallel(env: Any) -> Any:
    """A parallel env as it is; a Gymnasium env or the AEC form of a parallel env, converted."""
    if isinstance(env, gymnasium.Env):
        return SoloEnv(env)
    if type(env) is TurnEnv:
        return env.env
    if isinstance(env, pettingzoo.AECEnv):
        return aec_to_parallel(env)
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise ValueError("this needs one env, not a vector env")
    return env


def split_mask(observation: Any, info: Mapping[str, Any] | None) -> tuple[Any, np.ndarray | None]:
    """An observation without its mask, and the mask, from wherever the env keeps it."""
    if isinstance(observation, Mapping) and "action_mask" in observation:
        if len(observation) == 2 and "observation" in observation:
            return observation["observation"], observation["action_mask"]
        rest = {key: value for key, value in observation.items() if key != "action_mask"}
        return rest, observation["action_mask"]
    return observation, info.get("action_mask") if info else None
