"""The entry points that serve every kind of problem: graphs, workflows, marketplaces and networks."""

from typing import Any

from servicezoo_core import registry
from servicezoo_core.adapters.vector import TeamVectorEnv
from servicezoo_core.envs import ParallelEnv, SingleEnv
from servicezoo_core.family import Family, family_of
from servicezoo_core.game import Game, Policy
from servicezoo_core.scores import Score, Solution


def _problems_family(problem: Any) -> Family:
    family = family_of(problem)
    if family is None or isinstance(problem, Game) or hasattr(problem, "unwrapped"):
        raise ValueError(
            f"this takes a problem, such as env.unwrapped.game.problem; got {problem!r:.80}. "
            "To read one from a file, use load_problem or its like."
        )
    return family


def _game(problem: Any, **settings: Any) -> Game:
    given = {name: value for name, value in settings.items() if value is not None}
    return _problems_family(problem).game(problem, **given)  # type: ignore[call-arg]


def parallel_env(
    problem: Any,
    n_agents: int | None = None,
    *,
    reward: str | None = None,
    view: str = "index",
    max_cycles: int | None = None,
    render_mode: str | None = None,
    **settings: Any,
) -> ParallelEnv:
    """Make a PettingZoo parallel env in which a team works on a problem.

    Args:
        problem: A graph, workflow, marketplace or network problem; or a list, from which each episode draws.
        n_agents: The size of the team. By default 4 on a graph and 1 on a workflow; the others fix their own.
        reward: One of the game's rewards, such as "team" or "individual".
        view: "index", "flat" or "candidates".
        max_cycles: The steps after which an episode is truncated.
        render_mode: "ansi", "rgb_array" or "human".
        **settings: What only one game has: `observe` (graphs), `n_bins` (workflows), `rounds` (marketplaces
            and networks) and `price_step` (marketplaces).

    Returns:
        The env.

    Examples:
        >>> import wsc_envs
        >>> wsc_envs.parallel_env(wsc_envs.vacation_problem(), n_agents=2).possible_agents
        ['agent_0', 'agent_1']
    """
    game = _game(problem, n_agents=n_agents, reward=reward, view=view, max_cycles=max_cycles, **settings)
    return ParallelEnv(game, render_mode)


def single_env(
    problem: Any,
    *,
    reward: str | None = None,
    view: str = "index",
    max_cycles: int | None = None,
    render_mode: str | None = None,
    **settings: Any,
) -> SingleEnv:
    """Make a Gymnasium env in which one agent works on a problem.

    Args:
        problem: A graph or workflow problem; or a list, from which each episode draws.
        reward: One of the game's rewards.
        view: "index", "flat" or "candidates".
        max_cycles: The steps after which an episode is truncated.
        render_mode: "ansi", "rgb_array" or "human".
        **settings: As for `parallel_env`.

    Returns:
        The env.

    Examples:
        >>> import wsc_envs
        >>> wsc_envs.single_env(wsc_envs.vacation_problem()).action_space
        Discrete(15)
    """
    common = {"n_agents": 1, "reward": reward, "view": view, "max_cycles": max_cycles}
    return SingleEnv(_game(problem, **common | settings), render_mode)


def vector_env(problem: Any, num_envs: int = 1, *, team: bool = False, **settings: Any) -> TeamVectorEnv:
    """Make a batch of envs for a problem, stepped in one compiled call.

    Args:
        problem: As for `parallel_env`.
        num_envs: The size of the batch.
        team: Whether each env is a `parallel_env`, with arrays [env, agent], or a `single_env`.
        **settings: Those of that function, and the options of `vectorize`.

    Returns:
        A Gymnasium vector env.

    Examples:
        >>> import wsc_envs
        >>> wsc_envs.vector_env(wsc_envs.vacation_problem(), 8, team=True).reset(seed=0)[0].shape
        (8, 4)
    """
    settings = settings if team else {"n_agents": 1, **settings}
    return registry.vector_env(_game, problem, num_envs=num_envs, team=team, **settings)


def solve(problem: Any, **options: Any) -> Solution:
    """Find the optimum of any problem.

    Args:
        problem: A graph, workflow, marketplace or network problem.
        **options: For a graph, `episode` (the moment, if it changes) and `n_agents` (needed under
            congestion). For a workflow, `prune` and `time_limit`. For a network, `time_limit`. For a
            marketplace, `rounds`.

    Returns:
        The family's solution, which has at least `quality`, `exact` and `policy`.

    Examples:
        >>> import wsc_envs
        >>> wsc_envs.solve(wsc_envs.vacation_problem()).exact
        True
    """
    if isinstance(problem, list | tuple):
        raise ValueError("solve takes one problem; for a pool, solve each in turn")
    return _problems_family(problem).solve(problem, **options)


def evaluate(
    policy: Policy,
    env: Any,
    *,
    samples: int | None = None,
    seed: int = 0,
    episode: int | None = None,
    **options: Any,
) -> Score:
    """Score any policy against the optimum, on a copy of the env.

    Args:
        policy: `policy(observations, infos) -> actions`, or a `BatchPolicy`. If it has a method `reset()`,
            that is called before each episode. If it has a parameter `state`, that gets the global state.
        env: One of our envs, wrapped or not. It is not moved.
        samples: The episodes to play: by default 32, and on a pool at least one for each problem.
        seed: Seeds those episodes.
        episode: On a problem that changes, the moment to score. By default, where training stands.
        **options: For a workflow, `solution`: one that you have found already.

    Returns:
        The family's score, which has at least the fields of `Score`.

    Examples:
        >>> import wsc_envs
        >>> problem = wsc_envs.vacation_problem()
        >>> wsc_envs.evaluate(wsc_envs.solve(problem).policy, wsc_envs.parallel_env(problem)).normalized
        1.0
    """
    if not hasattr(env, "unwrapped") or (family := family_of(env)) is None:
        raise ValueError(
            f"evaluate takes an env with a known optimum, wrapped or not; got {env!r:.80}. "
            "For any other env, use agents.evaluate."
        )
    options = options if samples is None else {"samples": samples, **options}
    return family.evaluate(policy, env, seed=seed, episode=episode, **options)
