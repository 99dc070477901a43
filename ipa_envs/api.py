"""A market as each kind of env. `settings` are those of `MarketGame`, and `render_mode`."""

from typing import Any

from ipa_envs.game import MarketGame
from ipa_envs.market import Market
from ipa_envs.presets import bidder_game
from servicezoo_core import registry
from servicezoo_core.adapters.vector import TeamVectorEnv
from servicezoo_core.envs import ParallelEnv, SingleEnv


def parallel_env(market: Market | None = None, **settings: Any) -> ParallelEnv:
    """A PettingZoo parallel env, with an agent for each client that is not fixed."""
    return registry.parallel_env(MarketGame, market, **settings)


def single_env(market: Market | None = None, **settings: Any) -> SingleEnv:
    """A Gymnasium env for the first client that is not fixed. The others follow `rivals` ("linear")."""
    return registry.single_env(bidder_game, market, **settings)


def vector_env(
    market: Market | None = None, num_envs: int = 1, *, team: bool = False, **settings: Any
) -> TeamVectorEnv:
    """Many `single_env`s stepped in one call; with `team`, many `parallel_env`s as arrays [env, agent]."""
    maker: registry.Maker = MarketGame if team else bidder_game
    return registry.vector_env(maker, market, num_envs=num_envs, team=team, **settings)
