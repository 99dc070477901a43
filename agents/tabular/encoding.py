"""An env's agents, with the encoding of each one's observations and actions."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import pettingzoo

from agents.tabular.actions import Actions
from agents.tabular.observations import BlindEncoder, Encoder, SpaceEncoder, UserEncoder, without_mask
from servicezoo_core.adapters.parallel import as_parallel


def playable(env: Any) -> Any:
    """The env in parallel form, unless its agents really take turns."""
    if isinstance(env, pettingzoo.AECEnv) and not getattr(env, "metadata", {}).get("is_parallelizable"):
        played = env
    else:
        played = as_parallel(env)
    if not all(hasattr(played, name) for name in ("reset", "step", "observation_space", "action_space")):
        raise ValueError(f"this needs a PettingZoo or Gymnasium env, not {type(env).__name__}")
    if not len(getattr(played, "possible_agents", ())):
        raise ValueError("the env must list every agent that can appear in `possible_agents`")
    return played


class Member(NamedTuple):
    agent: Any
    encoder: Encoder
    actions: Actions


class Roster:
    def __init__(self, env: Any, bins: Any, encoder: Callable[[Any], Any] | None, blind: bool) -> None:
        if bins is not None and encoder is not None:
            raise ValueError("pass bins or an encoder, not both")
        env = playable(env)
        self.turn_based = isinstance(env, pettingzoo.AECEnv)
        self.metadata = dict(getattr(env, "metadata", {}))
        self._recipe = bins, encoder, blind
        self.members = []
        for agent in env.possible_agents:
            own_bins = bins[agent] if isinstance(bins, dict) and agent in bins else bins
            actions = Actions(env.action_space(agent))
            reader: Encoder
            if blind:
                reader = BlindEncoder()
            elif encoder is not None:
                reader = UserEncoder(encoder)
            else:
                reader = SpaceEncoder(without_mask(env.observation_space(agent)), own_bins)
            self.members.append(Member(agent, reader, actions))
        self.n_actions = max(member.actions.count for member in self.members)
        layouts = [json.dumps([one.encoder.signature, one.actions.signature]) for one in self.members]
        self.alike = len(set(layouts)) == 1
        names = [str(member.agent) for member in self.members]
        self.signature = hashlib.sha256(json.dumps([names, layouts, self.turn_based]).encode()).hexdigest()

    def require_same(self, env: Any) -> None:
        """Refuse an env whose observations or actions would not fit the tables."""
        if Roster(env, *self._recipe).signature != self.signature:
            raise ValueError(
                "this env's agents or spaces differ from those of the env that the learner was made for. "
                "Make a new learner for it."
            )
