"""`playable`: any env in the one form that learners, policies and loops speak."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from numpy.typing import ArrayLike
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from agents.adapters.tuple_team import TupleTeam, has_team_spaces, pays_each_agent
from servicezoo_core.adapters.base import Adapter
from servicezoo_core.adapters.parallel import SoloEnv, as_parallel, split_mask
from servicezoo_core.checks import MAX_REWARD

_LIMITS = ("_max_episode_steps", "max_episode_steps", "max_steps", "max_cycles")


def layers(env: Any) -> list[Any]:
    """An env and all that it wraps, from the outside in."""
    found, core = [], getattr(env, "unwrapped", env)
    while env is not None and hasattr(env, "reset"):
        found.append(env)
        attributes = {} if env is core else getattr(env, "__dict__", {})
        env = attributes.get("env", attributes.get("aec_env"))
    return found


def our_core(env: Any) -> Any:
    """The ServiceZoo env under any wrappers, or None for someone else's."""
    core = getattr(env, "unwrapped", None)
    return core if isinstance(core, Adapter) else None


def declared_limit(env: Any) -> int:
    """The most steps that an episode has, by what the env says of itself; 0 if it does not say."""
    limits = [getattr(layer, name, None) for layer in layers(env) for name in _LIMITS]
    return max((int(limit) for limit in limits if isinstance(limit, int | np.integer)), default=0)


def _mask_method(env: Any) -> Callable[[], Any] | None:
    if our_core(env):  # ours show their masks at every step
        return None
    methods = (getattr(layer, "action_masks", None) for layer in layers(env))
    return next(filter(callable, methods), None)


def has_mask_method(env: Any) -> bool:
    """Whether `playable` takes this env's masks from its `action_masks()`."""
    return any(isinstance(layer, _MaskedParallel | _MaskedTurns) for layer in layers(env))


def checked_reward(agent: Any, reward: Any) -> float:
    """A reward as one float, or an error that says what to do."""
    try:
        if abs(value := float(reward)) <= MAX_REWARD:
            return value
    except (TypeError, ValueError, OverflowError):
        if np.shape(reward) == (1,):
            return checked_reward(agent, reward[0])
    remedy = " Weigh its objectives with agents.playable(env, reward_weights=[...])." * bool(np.ndim(reward))
    raise ValueError(
        f"{agent!r} got the reward {reward!r}; it must be one finite number, within {MAX_REWARD:g}.{remedy}"
    )


def _weighted(reward: Any, weights: np.ndarray) -> float:
    if np.shape(reward) == weights.shape:
        return float(weights @ reward)
    if np.ndim(reward) == 0 and reward == 0:  # as before an agent's first turn
        return 0.0
    raise ValueError(f"reward_weights has {len(weights)} numbers, but the env paid {reward!r}")


class _MaskedParallel(BaseParallelWrapper):
    """Puts what `action_masks()` gives into info, for the agents that show no mask."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._method: Any = _mask_method(self.env)
        return observations, self._masked(observations, infos, {})

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Any]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        return (
            observations,
            rewards,
            terminations,
            truncations,
            self._masked(observations, infos, terminations),
        )

    def _masked(self, observations: Any, infos: Any, terminations: Any) -> Any:
        lacking = [
            agent
            for agent, seen in observations.items()
            if not terminations.get(agent) and split_mask(seen, infos.get(agent))[1] is None
        ]
        if not lacking:
            return infos
        masks, agents = self._method(), self.env.possible_agents
        if isinstance(self.env, SoloEnv):
            masks = {agents[0]: masks}
        elif not isinstance(masks, Mapping):
            if len(masks) != len(agents):
                raise ValueError(f"action_masks() must give a mask for each of the {len(agents)} agents")
            masks = dict(zip(agents, masks, strict=True))
        return {
            **infos,
            **{agent: {**infos.get(agent, {}), "action_mask": masks.get(agent)} for agent in lacking},
        }


class _MaskedTurns(BaseWrapper):
    """The same for the agent whose turn it is."""

    def last(self, observe: bool = True) -> Any:
        observation, reward, terminated, truncated, info = self.env.last(observe)
        if not terminated and split_mask(observation, info)[1] is None:
            mask, agent = _mask_method(self.env)(), self.env.agent_selection  # type: ignore[misc]
            info = {
                **info,
                "action_mask": mask[agent] if isinstance(mask, Mapping) and agent in mask else mask,
            }
        return observation, reward, terminated, truncated, info


class _WeightedParallel(BaseParallelWrapper):
    def __init__(self, env: Any, weights: np.ndarray) -> None:
        super().__init__(env)
        self._weights = weights

    def step(self, actions: Any) -> Any:
        observations, rewards, *rest = self.env.step(actions)
        return observations, {agent: _weighted(paid, self._weights) for agent, paid in rewards.items()}, *rest


class _WeightedTurns(BaseWrapper):
    def __init__(self, env: Any, weights: np.ndarray) -> None:
        super().__init__(env)
        self._weights = weights

    @property
    def _cumulative_rewards(self) -> dict[Any, float]:  # type: ignore[override]
        return {agent: _weighted(paid, self._weights) for agent, paid in self.env._cumulative_rewards.items()}

    def last(self, observe: bool = True) -> Any:
        observation, reward, *rest = self.env.last(observe)
        return observation, _weighted(reward, self._weights), *rest


def playable(env: Any, *, team: bool | None = None, reward_weights: ArrayLike | None = None) -> Any:
    """Show any env as learners and policies see it: through dicts by agent.

    `train`, `evaluate` and our learners call this themselves. Call it for a loop or a learner of your own,
    or to set an option. A Gymnasium env's one agent is `"agent_0"`. Masks from an `action_masks()` method
    appear in `info["action_mask"]`.

    Args:
        env: A Gymnasium or PettingZoo env, or what this function returned.
        team: Whether a Gymnasium env with Tuple spaces has an agent for each part, as Level-Based Foraging
            has. By default it does if its `n_agents` says so, or if a copy of it pays a list of rewards.
        reward_weights: For an env with vector rewards, the weight of each objective.

    Returns:
        A PettingZoo parallel env, or an AEC env if the agents really take turns.

    Examples:
        >>> import gymnasium, agents
        >>> agents.playable(gymnasium.make("FrozenLake-v1")).reset(seed=0)[0]
        {'agent_0': 0}
    """
    is_tuple = isinstance(env, gymnasium.Env) and has_team_spaces(env)
    if team and not is_tuple:
        raise ValueError(
            "team=True needs a Gymnasium env whose observations and actions are Tuples of one length"
        )
    method = _mask_method(env)
    if is_tuple and (pays_each_agent(env) if team is None else team):
        played: Any = TupleTeam(env)
    elif isinstance(env, pettingzoo.AECEnv) and (
        method or not getattr(env, "metadata", {}).get("is_parallelizable")
    ):
        played = env
    else:
        played = as_parallel(env)
    if not all(hasattr(played, name) for name in ("reset", "step", "observation_space", "action_space")):
        raise ValueError(f"this needs a PettingZoo or Gymnasium env, not {type(env).__name__}")
    if not len(getattr(played, "possible_agents", ())):
        raise ValueError("the env must list every agent that can appear in `possible_agents`")
    turns = isinstance(played, pettingzoo.AECEnv)
    if method and not has_mask_method(played):
        played = (_MaskedTurns if turns else _MaskedParallel)(played)
    if reward_weights is not None:
        weights = np.asarray(reward_weights, float)
        if weights.ndim != 1 or not np.isfinite(weights).all():
            raise ValueError(f"reward_weights must be a list of finite numbers, not {reward_weights!r}")
        played = (_WeightedTurns if turns else _WeightedParallel)(played, weights)
    return played
