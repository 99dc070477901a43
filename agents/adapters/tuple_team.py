"""One Gymnasium env with Tuple spaces and a list of rewards, such as Level-Based Foraging, as a team."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces


def has_team_spaces(env: gymnasium.Env[Any, Any]) -> bool:
    """Whether observations and actions are Tuples of one length."""
    seen, done = env.observation_space, env.action_space
    return isinstance(seen, spaces.Tuple) and isinstance(done, spaces.Tuple) and len(seen) == len(done)


def pays_each_agent(env: Any) -> bool:
    """Whether an env with a team's spaces is a team: it says so in `n_agents`, or pays a list of rewards."""
    if hasattr(env.unwrapped, "n_agents"):
        return env.unwrapped.n_agents == len(env.action_space)
    try:
        twin = copy.deepcopy(env)
        twin.reset(seed=0)
        return np.shape(twin.step(_first_action(twin))[1]) == (len(env.action_space),)
    except Exception as error:
        raise ValueError(
            "this env has Tuple spaces, and may be a team or one agent. Use agents.playable(env, team=True), "
            "or team=False."
        ) from error


def _first_action(env: Any) -> Any:
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    return space.sample()


def is_tuple_team(env: Any) -> bool:
    """Whether `playable` made this env from Tuple spaces."""
    return getattr(env, "metadata", {}).get("tuple_team", False)


class TupleTeam(pettingzoo.ParallelEnv):
    """Part i of each Tuple belongs to `agent_i`. A single reward or flag goes to them all."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.metadata = {**env.metadata, "tuple_team": True}
        self.possible_agents = [f"agent_{index}" for index in range(len(env.action_space))]
        self.observation_spaces = self._each(env.observation_space.spaces)
        self.action_spaces = self._each(env.action_space.spaces)
        self.agents: list[str] = []
        self._actions = self._each(_first_action(env))  # an agent that has finished repeats its last

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        return self.env.get_wrapper_attr("state")()

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observations, info = self.env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._each(observations), self._infos(info)

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        self._actions.update(actions)
        *parts, info = self.env.step(tuple(self._actions.values()))
        outcome: Any = [*map(self._each, parts), self._infos(info)]
        if len(self.agents) < len(self.possible_agents):
            outcome = [{agent: part[agent] for agent in self.agents} for part in outcome]
        self.agents = [agent for agent in self.agents if not (outcome[2][agent] or outcome[3][agent])]
        return tuple(outcome)

    def _each(self, values: Any) -> dict[str, Any]:
        if not (isinstance(values, tuple | list) or np.ndim(values)):
            return dict.fromkeys(self.possible_agents, values)
        if len(values) != len(self.possible_agents):
            raise ValueError(
                f"a team of {len(self.possible_agents)} needs a value for each, not {values!r:.80}"
            )
        return dict(zip(self.possible_agents, values, strict=True))

    def _infos(self, info: Any) -> dict[str, Any]:
        if not isinstance(info, Mapping) or info.get("action_mask") is None:
            return self._each(info)
        return {
            agent: {**info, "action_mask": mask} for agent, mask in self._each(info["action_mask"]).items()
        }
