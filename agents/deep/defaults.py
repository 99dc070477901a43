"""Fitting IPPO and MAPPO to an env: their spaces, the settings left open, and the batch to train on."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
import torch

from agents.deep.candidates import CandidateView
from agents.deep.networks import Layout
from agents.deep.settings import Settings
from servicezoo_core.adapters.agent_ids import identified_space
from servicezoo_core.adapters.base import Adapter
from servicezoo_core.adapters.vector import TeamVectorEnv, VectorEnv
from servicezoo_core.checks import UnsupportedEnv, fits_memory, known_keywords
from servicezoo_core.envs import vectorize
from servicezoo_core.game import OWN_REWARD, Game

SCORED_ROWS = 2**14  # the candidates in a minibatch; more would leave a short run too few updates
LOGITS_PER_ROW = 32  # a scored candidate costs about as much as this many logits of a table
MINIBATCHES = 8  # in a rollout
LARGE_TEAM = 64  # agents; such a team has few env steps to spend, so it needs more updates from each
LEAST_ENVS = 4
LEAST_STEPS = 400  # for each env; a small budget gets a small batch, so that it still has many updates


def _game(env: Any) -> Game:
    core = getattr(env, "unwrapped", None)
    if not isinstance(core, Adapter):
        raise UnsupportedEnv(f"IPPO and MAPPO train on ServiceZoo's batches, so not on {type(env).__name__}")
    return core.game


def _layout(game: Game, identify: bool) -> Layout:
    space, ids = game.observation_space(), tuple(f"is_{agent}" for agent in game.agents if identify)
    view = CandidateView(tuple(game.candidate_features), (*game.agent_features, *ids))
    space = identified_space(space, len(ids)) if identify else space
    return Layout(space, game.action_space, view if game.view == "candidates" else None)


def minibatch_size(game: Game) -> int:
    """The agent steps in a minibatch: fewer where each has many candidates, or the team is large."""
    rows = getattr(game.action_space, "n", 1) / (1 if game.view == "candidates" else LOGITS_PER_ROW)
    return int(np.clip(SCORED_ROWS / rows, 64, 512 if len(game.agents) >= LARGE_TEAM else 1024))


def _horizon(game: Game, settings: Settings) -> int:
    """Whole episodes, if they have one length and a rollout can hold `LEAST_ENVS` of them.

    Such envs run in step, so a shorter rollout would show one phase alone. Where that phase is hopeless, as
    after a broken SLA, its advantages are noise, and normalizing them makes a full update of it.
    """
    least, length = 32 if settings.memory == "gru" else 8, game.episode_length or 0
    n_envs = max(settings.num_envs or 0, LEAST_ENVS)
    fits = n_envs * length * len(game.agents) <= MINIBATCHES * (settings.minibatch or minibatch_size(game))
    return max(length, least) if fits else least


def resolve(env: Any, given: Mapping[str, Any]) -> tuple[Game, Layout, Settings]:
    """The env's game, one agent's spaces, and the settings with all but `num_envs` filled in."""
    known_keywords(given, [field.name for field in dataclasses.fields(Settings)])
    game, settings = _game(env), Settings(**given)
    n_agents = len(game.agents)
    identify = getattr(env.unwrapped, "identify", game.needs_agent_ids)
    layout = _layout(game, identify if settings.identify is None else settings.identify)
    has_outcomes = layout.view is not None and bool(layout.view.outcomes)
    has_own_reward = OWN_REWARD in game.allocate(1)[1]._fields
    if settings.memory == "services" and not has_outcomes:
        raise UnsupportedEnv('memory="services" needs a candidates view that reports on the last call')
    if settings.own_reward and not has_own_reward:
        raise UnsupportedEnv(f'own_reward=True needs an env with info["{OWN_REWARD}"]')

    chosen: dict[str, Any] = {
        "horizon": _horizon(game, settings),
        "entropy": {"index": 0.2, "candidates": 0.05}.get(game.view, 0.02),
        "identify": identify,
        "minibatch": minibatch_size(game),
        "memory": "services" if has_outcomes else "none",
        "own_reward": has_own_reward and game.prefers_own_reward and not game.needs_agent_ids,
        "greedy": n_agents == 1,
    }
    open_ones = {name: value for name, value in chosen.items() if getattr(settings, name) is None}
    return game, layout, dataclasses.replace(settings, **open_ones)


def batch_size(game: Game, settings: Settings, budget: int = 2**62) -> int:
    """The number of envs to train on."""
    wanted = MINIBATCHES * (settings.minibatch or 1) / ((settings.horizon or 1) * len(game.agents))
    return min(settings.num_envs or max(min(round(wanted), budget // LEAST_STEPS), LEAST_ENVS), budget)


def batch_for(envs: Any, layout: Layout, settings: Settings, budget: int) -> TeamVectorEnv:
    """The batch to train on: a new one like one env, or the caller's own if it fits."""
    game, options = _game(envs), {"autoreset_mode": "SameStep", "identify": settings.identify}
    theirs = _layout(game, bool(settings.identify))
    if theirs.view != layout.view or (layout.view is None and theirs != layout):
        raise ValueError(f"this learner was made for {layout}, and the env has {theirs}")
    size = getattr(envs, "num_envs", batch_size(game, settings, budget))
    if budget < size:
        raise ValueError(f"a budget of {budget:,} env steps is less than one step of {size:,} envs")
    width = np.prod(theirs.observations.shape) + getattr(game.action_space, "n", 1) / 4
    rows = size * min(settings.horizon or 1, budget) * len(game.agents)
    fits_memory("a rollout", 16 * rows * float(width), "Lower num_envs or horizon.")
    if not isinstance(envs, gymnasium.vector.VectorEnv):
        return vectorize(envs, size, team=True, **options)
    if (
        not isinstance(envs, TeamVectorEnv)  # the policy would not have what a wrapper adds
        or isinstance(envs, VectorEnv)
        or envs.autoreset_mode is not gymnasium.vector.AutoresetMode.SAME_STEP
        or envs.agent_observation_space != theirs.observations
    ):
        raise ValueError(
            f'this learner needs the batch that vectorize(env, n, team=True, autoreset_mode="SameStep", '
            f"identify={settings.identify}) makes, without wrappers"
        )
    return envs


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Run torch on this many threads, and then as before."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
