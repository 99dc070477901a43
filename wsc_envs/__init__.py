"""QoS-aware service composition as PettingZoo and Gymnasium envs. Importing this registers the ids."""

from servicezoo_core import __version__
from servicezoo_core.envs import vectorize
from servicezoo_core.policies import BatchPolicy
from wsc_envs import marketplace, network, workflows
from wsc_envs.api import evaluate, parallel_env, single_env, solve, vector_env
from wsc_envs.catalogs import Catalog, Measurements, draw_services, load_catalog, load_measurements
from wsc_envs.graphs import (
    Composition,
    Problem,
    Scenario,
    Score,
    Service,
    Solution,
    deceptive_problem,
    dynamic_regret,
    greedy_policy,
    joined_path,
    load_problem,
    presets,
    problem_pool,
    random_problem,
    recovery_times,
    vacation_problem,
)

__all__ = [
    "BatchPolicy",
    "Catalog",
    "Composition",
    "Measurements",
    "Problem",
    "Scenario",
    "Score",
    "Service",
    "Solution",
    "__version__",
    "deceptive_problem",
    "draw_services",
    "dynamic_regret",
    "evaluate",
    "greedy_policy",
    "joined_path",
    "load_catalog",
    "load_measurements",
    "load_problem",
    "marketplace",
    "network",
    "parallel_env",
    "presets",
    "problem_pool",
    "random_problem",
    "recovery_times",
    "single_env",
    "solve",
    "vacation_problem",
    "vector_env",
    "vectorize",
    "workflows",
]
