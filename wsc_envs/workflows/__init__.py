"""Workflows with parallel branches, choices and loops, under end-to-end SLAs."""

from wsc_envs.workflows.blocks import (
    Chart,
    Choice,
    Dag,
    Flow,
    Gateway,
    Instances,
    Loop,
    Parallel,
    Sequence,
    Task,
    Terminate,
)
from wsc_envs.workflows.composition import WorkflowComposition
from wsc_envs.workflows.game import WorkflowGame
from wsc_envs.workflows.generator import random_workflow
from wsc_envs.workflows.presets import random_workflow_problem
from wsc_envs.workflows.problem import TIGHTNESS, WorkflowProblem, load_workflow_problem
from wsc_envs.workflows.scoring import WorkflowScore, evaluate
from wsc_envs.workflows.solver import WorkflowSolution, solve
from wsc_envs.workflows.solvers.front import ParetoFront, nsga2, pareto_front
from wsc_envs.workflows.solvers.heuristics import genetic, greedy
from wsc_envs.workflows.workflow import Workflow, load_workflow

__all__ = [
    "TIGHTNESS",
    "Chart",
    "Choice",
    "Dag",
    "Flow",
    "Gateway",
    "Instances",
    "Loop",
    "Parallel",
    "ParetoFront",
    "Sequence",
    "Task",
    "Terminate",
    "Workflow",
    "WorkflowComposition",
    "WorkflowGame",
    "WorkflowProblem",
    "WorkflowScore",
    "WorkflowSolution",
    "evaluate",
    "genetic",
    "greedy",
    "load_workflow",
    "load_workflow_problem",
    "nsga2",
    "pareto_front",
    "random_workflow",
    "random_workflow_problem",
    "solve",
]
