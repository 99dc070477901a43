"""A market as each kind of env."""

from typing import Any

from ipa_envs.game import MarketGame
from ipa_envs.market import Market
from ipa_envs.presets import bidder_game
from servicezoo_core import registry
from servicezoo_core.adapters.vector import TeamVectorEnv
from servicezoo_core.envs import ParallelEnv, SingleEnv


def parallel_env(
    market: Market | None = None, *, view: str | None = None, render_mode: str | None = None, **changes: Any
) -> ParallelEnv:
    """Make a PettingZoo parallel env, with an agent for each client that is not fixed.

    Args:
        market: The market. By default, the paper's.
        view: "index", "flat", "price" or "normalized". By default the first, or "price" if continuous.
        render_mode: "ansi", "rgb_array" or "human".
        **changes: Arguments of `Market`, which replace those of `market`.

    Returns:
        The env.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.parallel_env(n_clients=3).possible_agents
        ['client_0', 'client_1', 'client_2']
    """
    return ParallelEnv(MarketGame(market, view=view, **changes), render_mode)


def single_env(
    market: Market | None = None,
    *,
    rivals: Any = "linear",
    view: str | None = None,
    render_mode: str | None = None,
    **changes: Any,
) -> SingleEnv:
    """Make a Gymnasium env for the first client that is not fixed.

    Args:
        market: The market. By default, the paper's.
        rivals: The demand of all the other clients, or a list with one each.
        view: "index", "flat", "price" or "normalized". By default the first, or "price" if continuous.
        render_mode: "ansi", "rgb_array" or "human".
        **changes: Arguments of `Market`, which replace those of `market`.

    Returns:
        The env.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.single_env(rivals="thrifty").action_space
        Discrete(101)
    """
    return SingleEnv(bidder_game(market, rivals=rivals, view=view, **changes), render_mode)


def vector_env(
    market: Market | None = None, num_envs: int = 1, *, team: bool = False, **settings: Any
) -> TeamVectorEnv:
    """Make a batch of markets, stepped in one compiled call.

    Args:
        market: The market. By default, the paper's.
        num_envs: The size of the batch.
        team: Whether each env is a `parallel_env`, with arrays [env, agent], or a `single_env`.
        **settings: Those of that function, and the options of `vectorize`.

    Returns:
        A Gymnasium vector env.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.vector_env(num_envs=8, team=True).reset(seed=0)[0].shape
        (8, 2)
    """
    maker: registry.Maker = MarketGame if team else bidder_game
    return registry.vector_env(maker, market, num_envs=num_envs, team=team, **settings)
