"""An env's agents, with the encoding of each one's observations and actions."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import pettingzoo

from agents.adapters.conventions import has_mask_method
from agents.adapters.tuple_team import is_tuple_team
from agents.tabular.actions import Actions
from agents.tabular.observations import BlindEncoder, Encoder, SpaceEncoder, UserEncoder, without_mask
from servicezoo_core.envs import ParallelEnv

NO_MASK = (
    "this env gives its masks through action_masks(), and none was passed on. Play agents.playable(env), "
    'which puts them in info["action_mask"].'
)


class AgentEncoding(NamedTuple):
    agent: Any
    encoder: Encoder
    actions: Actions


class TeamEncoding:
    """How each agent's observations become states, and columns its actions. `env` is `playable`."""

    def __init__(self, env: Any, bins: Any, encoder: Callable[[Any], Any] | None, blind: bool) -> None:
        if bins is not None and encoder is not None:
            raise ValueError("pass bins or an encoder, not both")
        self.turn_based = isinstance(env, pettingzoo.AECEnv)
        self.interchangeable = getattr(env, "metadata", {}).get("interchangeable_agents", False)
        self.needs_mask = has_mask_method(env)
        self._recipe = bins, encoder, blind
        self.members: list[AgentEncoding] = []
        layouts: list[str] = []
        all_alike = type(env) is ParallelEnv and not isinstance(bins, dict)
        for agent in env.possible_agents:
            if all_alike and layouts:
                member, layout = self.members[0]._replace(agent=agent), layouts[0]
            else:
                member = AgentEncoding(agent, self._encoder(env, agent), Actions(env.action_space(agent)))
                layout = json.dumps([member.encoder.signature, member.actions.signature])
            self.members.append(member)
            layouts.append(layout)
        self.seats = {member.agent: seat for seat, member in enumerate(self.members)}
        self.n_actions = max(member.actions.count for member in self.members)
        self.alike = len(set(layouts)) == 1
        names = [str(member.agent) for member in self.members]
        self.signature = hashlib.sha256(json.dumps([names, layouts, self.turn_based]).encode()).hexdigest()

    def _encoder(self, env: Any, agent: Any) -> Encoder:
        bins, encoder, blind = self._recipe
        if blind:
            return BlindEncoder()
        if encoder is not None:
            return UserEncoder(encoder)
        own_bins = bins[agent] if isinstance(bins, dict) and agent in bins else bins
        # Level-Based Foraging and RWARE keep whole numbers in a Box of floats.
        return SpaceEncoder(without_mask(env.observation_space(agent)), own_bins, is_tuple_team(env))

    def for_env(self, env: Any) -> "TeamEncoding":
        """The encoding of another env, whose observations and actions must fit the same tables."""
        other = TeamEncoding(env, *self._recipe)
        if other.signature != self.signature:
            raise ValueError(
                "this env's agents or spaces differ from those of the env that the learner was made for. "
                "Make a new learner for it."
            )
        return other

    def not_by_agent(self, observations: Any) -> ValueError:
        agents = [member.agent for member in self.members]
        return ValueError(
            f"observations must be a dict by agent, and this learner's agents are {agents!s:.200}; "
            f"got {observations!r:.60}"
        )
