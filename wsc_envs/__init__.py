"""QoS-aware service composition as PettingZoo and Gymnasium envs. Importing this registers the ids."""

from servicezoo_core.envs import vectorize
from servicezoo_core.policies import BatchPolicy
from wsc_envs import workflows
from wsc_envs.api import evaluate, parallel_env, single_env, solve, vector_env
from wsc_envs.catalogs import Catalog, Measurements, draw_services, load_catalog, load_measurements
from wsc_envs.graphs import presets
from wsc_envs.graphs.composition import Composition, joined_path
from wsc_envs.graphs.generators import deceptive_problem, random_problem, vacation_problem
from wsc_envs.graphs.pool import problem_pool
from wsc_envs.graphs.problem import Problem, Service
from wsc_envs.graphs.problem_file import load_problem
from wsc_envs.graphs.scenario import Scenario
from wsc_envs.graphs.scoring import Score
from wsc_envs.graphs.solver import Solution, greedy_policy
from wsc_envs.graphs.tracking import dynamic_regret, recovery_times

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
    "deceptive_problem",
    "draw_services",
    "dynamic_regret",
    "evaluate",
    "greedy_policy",
    "joined_path",
    "load_catalog",
    "load_measurements",
    "load_problem",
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
