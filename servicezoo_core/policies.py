"""What a policy may be: `policy(observations, infos) -> actions`, on dicts by agent, or a `BatchPolicy`.

Either kind may also have:

- a method `reset()`, which is called before each episode;
- an attribute `episode`, the moment of a changing problem's clock for which it was trained or solved;
- a parameter called `state`, which gets the env's global state.

Where the policy is a method, such as `agent.policy`, its object has the attribute, and the method is
called `reset_policy()`: an agent's own `reset()` might erase what it has learnt.
"""

import abc
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from servicezoo_core.adapters.agent_ids import identified
from servicezoo_core.adapters.parallel import split_mask


class Observed(NamedTuple):
    """What a batch of teams sees in one step."""

    observations: np.ndarray  # [env, agent, ...], without masks
    masks: np.ndarray | None  # [env, agent, action] int8; None for continuous actions
    info: Mapping[str, np.ndarray]  # each [env, agent, ...]
    state: np.ndarray | None  # [env, feature], for a policy that is `centralised`


class _WithoutMasks(Observed):
    """`np.where(None, ...)` would take every action for illegal, and say nothing."""

    @property
    def masks(self) -> np.ndarray | None:  # type: ignore[override]
        raise ValueError(
            "these dicts hold no mask, so the number of actions is unknown. "
            "Set policy.action_space = env.action_space(agent)."
        )


class BatchPolicy(abc.ABC):
    """A policy on arrays, with which `evaluate` plays all its episodes in one batch. It takes dicts too.

    Define `act`. A policy with memory keeps it by row, and forgets it in `reset`: all rows start together.

    Attributes:
        centralised: Whether `act` is given the global state.
        identify: Whether each observation ends with the agent's index, as in a batch with `identify=True`.
        action_space: One agent's. It is needed only to call the policy yourself on dicts without masks.

    Examples:
        >>> import pettingzoo, wsc_envs
        >>> class FirstLegal(wsc_envs.BatchPolicy):
        ...     def act(self, observed):
        ...         return observed.masks.argmax(axis=-1)
        >>> wsc_envs.evaluate(FirstLegal(), pettingzoo.make("parallel", "wsc/vacation-v0")).normalized < 1
        True
    """

    centralised = False
    identify = False
    action_space: Any = None

    @abc.abstractmethod
    def act(self, observed: Observed) -> Any:
        """The actions [env, agent, ...]."""

    def reset(self) -> None:  # noqa: B027
        """Forget the last episode."""

    def __call__(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None, state: Any = None
    ) -> dict[Any, Any]:
        """`act` on a batch of one. `observations` holds every agent, in the env's order."""
        if self.centralised and state is None:
            raise ValueError("this policy is centralised: call it with state=env.state()")
        reports = [(infos or {}).get(agent) or {} for agent in observations]
        seen, masks = zip(*map(split_mask, observations.values(), reports), strict=True)
        keys = [key for key in reports[0] if key != "action_mask" and all(key in one for one in reports)]
        if masks[0] is None and isinstance(self.action_space, spaces.Discrete):
            masks = (np.ones(self.action_space.n, np.int8),) * len(masks)
        observed = (_WithoutMasks if masks[0] is None and self.action_space is None else Observed)(
            identified(np.array([seen])) if self.identify else np.array([seen]),
            None if masks[0] is None else np.array([masks]),
            {key: np.array([[report[key] for report in reports]]) for key in keys},
            np.asarray(state)[None] if self.centralised else None,
        )
        actions = np.asarray(self.act(observed))[0]
        return dict(zip(observations, actions.tolist() if actions.ndim == 1 else actions, strict=True))


class RandomPolicy(BatchPolicy):
    """Uniform among the legal actions of `action_space`, which is one agent's."""

    def __init__(self, action_space: Any, seed: int = 0) -> None:
        self.action_space, self._rng = action_space, np.random.default_rng(seed)

    def act(self, observed: Observed) -> np.ndarray:
        space, shape = self.action_space, observed.observations.shape[:2]
        if not isinstance(space, spaces.Discrete):
            return self._rng.uniform(space.low, space.high, (*shape, *space.shape))
        actions = self._rng.integers(space.n, size=shape)
        if observed.masks is not None:  # most first draws are legal, so only the others need a search
            again = np.take_along_axis(observed.masks, actions[..., None], axis=2)[..., 0] == 0
            counts = observed.masks[again].cumsum(axis=1)
            actions[again] = (counts > self._rng.integers(counts[:, -1])[:, None]).argmax(axis=1)
        return actions


def resetter(policy: Any) -> Callable[[], Any]:
    """The function that tells `policy` that an episode starts; for one without memory, it does nothing."""
    owner = policy.__self__ if inspect.ismethod(policy) else None
    reset = getattr(policy, "reset", None) or getattr(owner, "reset_policy", None)
    if isinstance(owner, BatchPolicy):
        return owner.reset
    if reset is None and callable(getattr(owner, "reset", None)):
        raise ValueError(
            f"{type(owner).__name__}.reset() might clear an episode's memory, or all that was learnt. Give "
            "the class a method reset_policy(), which is called before each episode and may do nothing."
        )
    return reset or (lambda: None)


def trained_episode(policy: Any) -> int | None:
    """The moment of the env's clock that `policy` was made for, if it says."""
    episode = getattr(policy.__self__ if inspect.ismethod(policy) else policy, "episode", None)
    return int(episode) if isinstance(episode, int | np.integer) else None


def takes_state(policy: Any) -> bool:
    """Whether `policy` is centralised: it is called with `state=`."""
    if isinstance(policy, BatchPolicy):
        return policy.centralised
    try:
        return "state" in list(inspect.signature(policy).parameters)[2:]
    except (TypeError, ValueError):  # a callable that has no signature
        return False


def checked_actions(actions: Any, observations: Mapping[Any, Any]) -> dict[Any, Any]:
    """What a policy returned, as a dict by agent."""
    if not isinstance(actions, Mapping):
        example = dict.fromkeys(observations, 0)
        raise ValueError(f"a policy returns a dict by agent, such as {example}; got {actions!r:.60}")
    return dict(actions)
