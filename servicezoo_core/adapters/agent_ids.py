"""Observations that end with the agent's index, for one policy that plays agents with different roles."""

from typing import Any

import numpy as np
from gymnasium import spaces


def identified_space(space: Any, n_agents: int) -> spaces.Space[Any]:
    """The space of one agent's part of what `identified` returns."""
    if isinstance(space, spaces.Box):
        low, high = np.append(space.low, [0] * n_agents), np.append(space.high, [1] * n_agents)
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))
    sizes = [space.n] if isinstance(space, spaces.Discrete) else space.nvec
    return spaces.MultiDiscrete([*sizes, n_agents])


def identified(observations: np.ndarray) -> np.ndarray:
    """Observations [env, agent, ...] followed by the agent's index, which is one-hot in a Box."""
    n_envs, n_agents = observations.shape[:2]
    is_box = observations.dtype.kind == "f"
    tags = np.eye(n_agents, dtype=observations.dtype) if is_box else np.arange(n_agents)[:, None]
    seen = observations.reshape(n_envs, n_agents, -1)
    team = np.zeros((1, n_agents, seen.shape[2] + tags.shape[1]), np.result_type(seen, tags))
    team[0, :, seen.shape[2] :] = tags
    tagged = team.repeat(n_envs, axis=0)  # `concatenate` is slow on short rows
    tagged[:, :, : seen.shape[2]] = seen
    return tagged
