"""The marketplace: clients compose from shared services, which the IPA rule prices."""

from wsc_envs.marketplace import presets
from wsc_envs.marketplace.game import MarketplaceGame
from wsc_envs.marketplace.generator import random_marketplace_problem
from wsc_envs.marketplace.problem import MarketplaceProblem, load_marketplace_problem
from wsc_envs.marketplace.scoring import MarketplaceScore
from wsc_envs.marketplace.solver import MarketplaceSolution, solve

__all__ = [
    "MarketplaceGame",
    "MarketplaceProblem",
    "MarketplaceScore",
    "MarketplaceSolution",
    "load_marketplace_problem",
    "presets",
    "random_marketplace_problem",
    "solve",
]
