"""A different learner, or a fixed policy, for each agent."""

import functools
from collections.abc import Mapping
from types import MethodType
from typing import Any, NamedTuple

from agents.tabular.greedy import GreedyPolicy
from agents.training.interface import Dicts, Learner
from servicezoo_core.game import Policy
from servicezoo_core.policies import BatchPolicy, checked_actions, resetter, takes_state, trained_episode


class _Part(NamedTuple):
    """One member, with the agents that it plays."""

    member: Any
    agents: list[Any]
    learns: bool

    @property
    def policy(self) -> Any:
        if self.learns and not hasattr(self.member, "policy"):
            raise AttributeError(f"the learner of {self.agents[0]!r} has no policy(observations, infos)")
        return self.member.policy if self.learns else self.member

    def own(self, values: Dicts) -> dict[Any, Any]:
        return {agent: values[agent] for agent in self.agents if agent in values}


class Team:
    """Gives each agent a learner of its own, or a fixed policy. It is itself a learner.

    Make each learner for the whole env. It sees and plays only the agents that it is given here, and one
    that is given several is called once for them all. Fixed policies do not learn; they are reset before
    each episode.

    Args:
        members: For every agent of the env, a learner or a policy.

    Examples:
        >>> import pettingzoo, agents
        >>> env = pettingzoo.make("parallel", "classic/rps-v2")
        >>> def rock(observations, infos):
        ...     return dict.fromkeys(observations, 0)
        >>> team = agents.Team({"player_0": agents.QLearning(env, seed=0), "player_1": rock})
        >>> history = agents.train(team, env, episodes=50, seed=0)
        >>> agents.evaluate(team.policy, env, episodes=2).mean
        {'player_0': 15.0, 'player_1': -15.0}
    """

    def __init__(self, members: Mapping[Any, Learner | Policy]) -> None:
        if not isinstance(members, Mapping) or not members:
            raise ValueError(
                f"a team is a dict with a learner or a policy for each agent, not {members!r:.60}"
            )
        self.members = dict(members)
        self.episode: int | None = None  # the last of a ServiceZoo env's clock that `train` played
        parts: dict[Any, _Part] = {}
        for agent, member in members.items():
            learns = isinstance(member, Learner)
            if isinstance(member, type) or not (learns or callable(member)):
                raise ValueError(f"{agent!r} needs a learner or a policy, not {member!r:.60}")
            # `learner.policy` is a new object each time, but equal to the last.
            key = member if isinstance(member, GreedyPolicy | MethodType) else id(member)
            parts.setdefault(key, _Part(member, [], learns)).agents.append(agent)
        self._parts = list(parts.values())
        self._explorers = [part.member.act if part.learns else part.member for part in self._parts]
        self._central = list(map(wants_state, (part.member for part in self._parts)))
        self._live: set[Any] = set()

    @property
    def learners(self) -> list[Any]:
        """The members that learn, with those of any teams within this one."""
        found = (part.member for part in self._parts if part.learns)
        return [inner for one in found for inner in (one.learners if isinstance(one, Team) else [one])]

    @property
    def centralised(self) -> bool:
        """Whether `act` needs the env's global state, for one of the members."""
        return any(self._central)

    @property
    def messages(self) -> int:
        """The total of the learners' messages."""
        return sum(getattr(learner, "messages", 0) for learner in self.learners)

    def act(self, observations: Dicts, infos: Dicts | None = None, state: Any = None) -> dict[Any, Any]:
        """The learners' exploring actions and the fixed policies' actions, by agent."""
        if not self._live:
            for part in self._parts:
                if not part.learns:
                    resetter(part.member)()
        self._live.update(observations)
        return self._ask(self._explorers, self._central, observations, infos, state)

    def observe(
        self,
        actions: Dicts,
        observations: Dicts,
        rewards: Dicts,
        terminations: Dicts,
        truncations: Dicts,
        infos: Dicts | None = None,
    ) -> None:
        """Show each learner what its own agents did, and what `env.step(actions)` returned for them."""
        self.episode = None
        self._live -= {agent for agent in actions if terminations.get(agent) or truncations.get(agent)}
        for part in self._parts:
            if part.learns and (part.own(actions) or part.own(observations)):
                outcome = actions, observations, rewards, terminations, truncations, infos or {}
                part.member.observe(*map(part.own, outcome))

    @property
    def policy(self) -> Policy:
        """The learners' greedy policies and the fixed ones, as one policy."""
        policies = [part.policy for part in self._parts]
        central = list(map(takes_state, policies))
        policy: Any = functools.partial(
            self._ask if any(central) else self._ask_without_state, policies, central
        )
        policy.reset = functools.partial(_reset_all, policies)
        known = [episode for episode in map(trained_episode, policies) if episode is not None]
        policy.episode = max(known, default=None) if self.episode is None else self.episode
        return policy

    def describe(self) -> dict[str, Any]:
        """What a result should quote: each member's own description, or its name."""
        members = {
            str(agent): member.describe() if hasattr(member, "describe") else _name(member)
            for agent, member in self.members.items()
        }
        return {"learner": "team", "form": "mixed", "reward_signal": None, "members": members}

    def abandon_episode(self) -> None:
        """Have the next `act` start an episode. A loop needs this only if it resets in mid-episode."""
        self._live.clear()
        for part in self._parts:
            if isinstance(part.member, Team):
                part.member.abandon_episode()

    def _ask_without_state(
        self, deciders: Any, central: Any, observations: Dicts, infos: Dicts | None = None
    ) -> Any:
        return self._ask(deciders, central, observations, infos)

    def _ask(
        self, deciders: Any, central: Any, observations: Dicts, infos: Dicts | None = None, state: Any = None
    ) -> dict[Any, Any]:
        actions, infos = {}, infos or {}
        for part, decide, needs_state in zip(self._parts, deciders, central, strict=True):
            if own := part.own(observations):
                # A batch policy tells agents apart by their places, so it must see them all.
                shown = (observations, infos) if isinstance(decide, BatchPolicy) else (own, part.own(infos))
                chosen = decide(*shown, state=state) if needs_state else decide(*shown)
                actions.update(part.own(checked_actions(chosen, own)))
        if missing := [agent for agent in observations if agent not in actions]:
            raise ValueError(
                f"this team has no action for {missing[0]!r}. Its agents are {list(self.members)}"
            )
        return {agent: actions[agent] for agent in observations}

    def __repr__(self) -> str:
        return f"Team({', '.join(f'{agent!r}: {_name(member)}' for agent, member in self.members.items())})"


def wants_state(member: Any) -> bool:
    """Whether a learner's `act`, or a policy, takes the env's global state."""
    if isinstance(member, Team):
        return member.centralised
    return takes_state(member.act if isinstance(member, Learner) else member)


def _reset_all(policies: list[Any]) -> None:
    for policy in policies:
        resetter(policy)()


def _name(member: Any) -> str:
    return getattr(member, "__qualname__", type(member).__name__)
