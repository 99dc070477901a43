"""State graphs: the composition paper's game, and its scenarios. Importing this registers their ids."""

from wsc_envs.graphs import presets
from wsc_envs.graphs.composition import Composition, joined_path
from wsc_envs.graphs.generators import deceptive_problem, random_problem, vacation_problem
from wsc_envs.graphs.model.graph import Service
from wsc_envs.graphs.pool import problem_pool
from wsc_envs.graphs.problem import Problem, load_problem
from wsc_envs.graphs.scenario import Scenario
from wsc_envs.graphs.scoring import Score
from wsc_envs.graphs.solver import Solution, greedy_policy
from wsc_envs.graphs.tracking import dynamic_regret, recovery_times

__all__ = [
    "Composition",
    "Problem",
    "Scenario",
    "Score",
    "Service",
    "Solution",
    "deceptive_problem",
    "dynamic_regret",
    "greedy_policy",
    "joined_path",
    "load_problem",
    "presets",
    "problem_pool",
    "random_problem",
    "recovery_times",
    "vacation_problem",
]
