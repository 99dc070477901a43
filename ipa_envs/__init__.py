"""The Iterative Price Adjustment market of Gomes and Kowalczyk (AAMAS 2007): envs and yardsticks."""

from ipa_envs.analysis.demand import DemandFunction
from ipa_envs.analysis.demand_files import load_demands, save_demands
from ipa_envs.analysis.negotiation import Outcome, negotiate, starting_prices
from ipa_envs.analysis.plots import plot_demands, plot_welfare
from ipa_envs.analysis.response import BestResponse, best_response
from ipa_envs.analysis.tournaments import Match, Tournament, tournament
from ipa_envs.api import parallel_env, single_env, vector_env
from ipa_envs.market import Market
from ipa_envs.scoring import Score, demand_functions, evaluate
from ipa_envs.solver import Equilibrium, Optimum, competitive_equilibrium, optimal_welfare, solve
from ipa_envs.static import STATIC_CLIENTS, ConstantDemand
from ipa_envs.utilities import AmountUtility, PriceUtility, Utility
from ipa_envs.welfare import Welfare, social_welfare
from servicezoo_core import __version__
from servicezoo_core.envs import vectorize
from servicezoo_core.policies import BatchPolicy

__all__ = [
    "STATIC_CLIENTS",
    "AmountUtility",
    "BatchPolicy",
    "BestResponse",
    "ConstantDemand",
    "DemandFunction",
    "Equilibrium",
    "Market",
    "Match",
    "Optimum",
    "Outcome",
    "PriceUtility",
    "Score",
    "Tournament",
    "Utility",
    "Welfare",
    "__version__",
    "best_response",
    "competitive_equilibrium",
    "demand_functions",
    "evaluate",
    "load_demands",
    "negotiate",
    "optimal_welfare",
    "parallel_env",
    "plot_demands",
    "plot_welfare",
    "save_demands",
    "single_env",
    "social_welfare",
    "solve",
    "starting_prices",
    "tournament",
    "vector_env",
    "vectorize",
]
