"""The entry points that serve both kinds of problem: state graphs and workflows."""

from typing import Any

from servicezoo_core import registry
from servicezoo_core.adapters.vector import TeamVectorEnv
from servicezoo_core.envs import ParallelEnv, SingleEnv
from servicezoo_core.family import family_of
from servicezoo_core.game import Game, Policy
from wsc_envs import workflows
from wsc_envs.graphs import scoring, solver
from wsc_envs.graphs.game import CompositionGame
from wsc_envs.graphs.problem import Problem


def _game(problem: Any, **settings: Any) -> Game:
    if family := family_of(problem):
        return family.game(problem, **settings)
    kind = workflows.WorkflowGame if isinstance(problem, workflows.WorkflowProblem) else CompositionGame
    return kind(problem, **settings)


def parallel_env(problem: Any, n_agents: int | None = None, **settings: Any) -> ParallelEnv:
    """The team game as a PettingZoo env. `CompositionGame` and `WorkflowGame` list the settings."""
    settings = settings if n_agents is None else {"n_agents": n_agents, **settings}
    return registry.parallel_env(_game, problem, **settings)


def single_env(problem: Any, **settings: Any) -> SingleEnv:
    """The game for one agent, as a Gymnasium env."""
    return registry.single_env(_game, problem, **{"n_agents": 1, **settings})


def vector_env(problem: Any, num_envs: int = 1, *, team: bool = False, **settings: Any) -> TeamVectorEnv:
    """A Gymnasium vector env for one agent; with `team=True`, one whose arrays are [env, agent]."""
    settings = settings if team else {"n_agents": 1, **settings}
    return registry.vector_env(_game, problem, num_envs=num_envs, team=team, **settings)


def solve(problem: Any, **options: Any) -> Any:
    """The exact optimum. `wsc_envs.graphs.solver.solve` and `wsc_envs.workflows.solve` list the options."""
    if family := family_of(problem):
        return family.solve(problem, **options)
    if not isinstance(problem, Problem | workflows.WorkflowProblem):
        raise ValueError(
            f"solve takes a problem, such as env.unwrapped.game.problem; got {type(problem).__name__}"
        )
    return (
        solver.solve(problem, **options)
        if isinstance(problem, Problem)
        else workflows.solve(problem, **options)
    )


def evaluate(policy: Policy, env: Any, **options: Any) -> Any:
    """Score any policy."""
    if family := family_of(env):
        return family.evaluate(policy, env, **options)
    if not callable(policy):
        raise ValueError(f"a policy is a callable, such as learner.policy; got {type(policy).__name__}")
    game = getattr(getattr(env, "unwrapped", None), "game", None)
    if not isinstance(game, CompositionGame | workflows.WorkflowGame):
        raise ValueError(f"evaluate takes a service composition env, wrapped or not; got {env!r:.80}")
    return (scoring.evaluate if isinstance(game, CompositionGame) else workflows.evaluate)(
        policy, env, **options
    )
