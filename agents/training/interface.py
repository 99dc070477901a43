"""What `train` needs of a learner, and the units in which it counts."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from servicezoo_core.game import Policy
from servicezoo_core.policies import BatchPolicy, resetter

Dicts = Mapping[Any, Any]
UNLIMITED = 2**62
Tick = Callable[[int, int, int], None]  # told the episodes, invocations and steps that a loop has finished


@runtime_checkable
class Learner(Protocol):
    """Anything with these two methods can be trained. Every argument is a dict by agent.

    To be evaluated it also needs `policy(observations, infos)`. If `act` has a parameter called `state`,
    it gets the env's global state.

    Examples:
        >>> import gymnasium, agents
        >>> class AlwaysLeft:
        ...     def act(self, observations, infos):
        ...         return dict.fromkeys(observations, 0)
        ...     def observe(self, actions, observations, rewards, terminations, truncations, infos):
        ...         pass
        >>> agents.train(AlwaysLeft(), gymnasium.make("CartPole-v1"), episodes=3).episodes
        3
    """

    def act(self, observations: Dicts, infos: Dicts) -> Dicts:
        """An exploring action for each agent in `observations`."""

    def observe(
        self,
        actions: Dicts,
        observations: Dicts,
        rewards: Dicts,
        terminations: Dicts,
        truncations: Dicts,
        infos: Dicts,
    ) -> None:
        """Learn from `actions` and what `env.step(actions)` returned."""


class Counts(NamedTuple):
    """How much has been played, or may be."""

    episodes: int
    invocations: int
    steps: int


def dated(policy: Any, episode: int | None) -> Policy:
    """The same policy, which says that it was trained up to `episode` of the env's clock."""
    if episode is None:
        return policy
    if isinstance(policy, BatchPolicy):
        twin: Any = copy.copy(policy)
    else:  # A partial keeps the signature, by which a policy asks for the state.
        twin = functools.partial(policy)
        twin.reset = lambda: resetter(policy)()
    twin.episode = episode
    return twin
