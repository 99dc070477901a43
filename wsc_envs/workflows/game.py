"""The workflow game: a problem's tables, spaces and rendering."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from servicezoo_core.checks import choice, fits_memory, whole
from servicezoo_core.game import MAX_AGENTS, Game, World
from servicezoo_core.io.display import printable
from wsc_envs.workflows.candidates import refusing_replay
from wsc_envs.workflows.env import views
from wsc_envs.workflows.env.tables import build_model
from wsc_envs.workflows.problem import WorkflowProblem
from wsc_envs.workflows.rules import (
    CLOSE,
    COMPOSITION,
    ILLEGAL_PENALTY,
    RULES,
    SHAPED,
    UNBOUND,
    UTILITY,
    Info,
    State,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REWARDS = {"shaped": SHAPED, "composition": COMPOSITION, "utility": UTILITY}


class WorkflowGame(Game):
    """Agents bind one service to each task of a workflow, and share one reward.

    Actions:
        The number of a candidate of the agent's task. A masked one binds a random candidate and costs 1.
    Observations:
        The agent's position (its task, or a round of waiting), then for each bound the budget that is
        left if every unbound task gets its best candidate: binned, with 0 for overspent, or with
        `view="flat"` the position one-hot and the budgets as real numbers in [-1, 1].
        `view="candidates"` shows each candidate's QoS and what it would leave and use of each budget.
    Start:
        Nothing is bound. The agents split the branches of each fork, and wait where there are too few.
    Rewards:
        "shaped" and "composition" both add up to the composition's quality: its utility if it keeps the
        SLA, and below 0 if not. The first pays estimates along the way, the second all at the end.
        "utility" pays the utility at the end whatever the SLA says, and leaves that to `info["cost"]`.
    End:
        When every task is bound.
    Info:
        `qos` and `cost`, which are 0 until the last step; `illegal`; the agent's `task`; and `waiting`.

    Args:
        problem: a `WorkflowProblem`, or a pool of them, from which each episode draws one.
        n_agents: the size of the team.
        reward: "shaped", "composition" or "utility".
        view: "index", "flat" or "candidates".
        n_bins: of each budget, in the index view.
        max_cycles: steps until truncation; by default, enough to bind every task.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> problem = random_workflow_problem(constrained="response_time")
        >>> WorkflowGame(problem, view="candidates").agent_features
        ('response_time_left', 'response_time_fair_share', 'tasks_left', 'utility_lost')
    """

    name = "wsc_workflow"
    problem: WorkflowProblem
    rules = RULES
    interchangeable = True  # the observation says everything that sets one agent apart

    @refusing_replay
    def __init__(
        self,
        problem: WorkflowProblem | Sequence[WorkflowProblem],
        n_agents: int = 1,
        *,
        reward: str = "shaped",
        view: str = "index",
        n_bins: int = 4,
        max_cycles: int | None = None,
    ) -> None:
        self.problems = pool = _checked_pool(problem)
        self.agents = [f"agent_{n}" for n in range(whole("n_agents", n_agents, 1, MAX_AGENTS))]
        self.reward_signal = choice("reward", reward, REWARDS)
        self.reward_bounds = (-1.0 - ILLEGAL_PENALTY, 2.0 if reward == "shaped" else 1.0)
        self.view = choice("view", view, ("index", "flat", "candidates"))
        self.candidate_features, self.agent_features = map(tuple, views.feature_ranges(pool[0]))

        # A waiting agent has action 0 alone.
        counts = np.union1d(np.concatenate([one.counts for one in pool]), [1])
        fits_memory("the action masks", len(counts) * counts[-1], "Use fewer candidates.")
        self.masks = (np.arange(counts[-1]) < counts[:, None]).astype(np.int8)
        self.action_space = spaces.Discrete(int(counts[-1]))
        n_bins, n_bounds = whole("n_bins", n_bins, 1, 1000), len(pool[0].sla)
        self.model = model = build_model(pool, len(self.agents), counts, n_bins, REWARDS[reward])
        self.n_rounds = int((model.problems["last_turn"] - model.problems["first_turn"]).max())
        self.max_cycles = self.n_rounds if max_cycles is None else whole("max_cycles", max_cycles, 1)
        self.observation_sizes = (int(model.turns["position"].max()) + 1, *[n_bins + 1] * n_bounds)

        self._n_tasks = max(len(one.tasks) for one in pool)
        lasts = pool[0].counts - 1 if len(pool) == 1 else [counts[-1] - 1] * self._n_tasks
        highs = np.array([*lasts, *[1] * n_bounds, *[len(pool) - 1] * (len(pool) > 1)], np.float32)
        self.state_space = spaces.Box(np.full_like(highs, UNBOUND), highs)

    @property
    def episode_length(self) -> int:
        return min(self.n_rounds, self.max_cycles)

    def allocate(self, n_envs: int) -> tuple[State, Info]:
        model, team = self.model, (n_envs, len(self.agents))
        n_mixtures = model.factors["index"][model.factors["kind"] == CLOSE].max(initial=0) + 1
        state = State(
            problem=np.zeros(n_envs, np.uint64),
            turn=np.zeros(n_envs, np.uint64),
            registers=np.zeros((n_envs, model.initial.shape[1])),
            chosen=np.full((n_envs, self._n_tasks), UNBOUND, np.int32),
            mixtures=np.zeros((n_envs, n_mixtures)),
            lost=np.zeros(n_envs),
            paid=np.zeros(n_envs),
        )
        qos, cost = (np.zeros((*team, table.shape[1])) for table in (model.aggregates, model.budgets))
        return state, Info(qos, cost, np.zeros(team, bool), np.zeros(team, bool), np.zeros(team, np.int64))

    def feature_space(self) -> spaces.Box:
        if self.view == "candidates":
            candidate, own = views.feature_ranges(self.problems[0])
            ranges = [*candidate.values()] * len(self.masks[0]) + [*own.values()]  # type: ignore[index]
        else:
            ranges = [(0.0, 1.0)] * self.observation_sizes[0] + [(-1.0, 1.0)] * len(self.problems[0].sla)
        return spaces.Box(*np.array(ranges, np.float32).T)

    def features(self, world: World) -> np.ndarray:
        state, frame = world.state, world.frame
        if self.view != "candidates":
            n_positions = self.observation_sizes[0]
            return views.flat_view(
                frame.observation, state.problem, state.registers, self.model.budgets, n_positions
            )
        if "candidates" not in self.memo:
            self.memo["candidates"] = views.build_candidates(self.problems, self.model)
        return views.candidates_view(self.model, state, self.memo["candidates"], frame.masks.shape[1])

    def states(self, world: World) -> np.ndarray:
        state = world.state
        return views.global_states(state.chosen, state.problem, state.registers, self.model.budgets)

    def _progress(
        self, world: World, env: int
    ) -> tuple[WorkflowProblem, dict[str, str], dict[str, str], list[str]]:
        """The problem, each bound task's service, the agent at each current one, and each bound's state."""
        problem = self.problems[world.state.problem[env]]
        services = {
            task: problem.services.name(first + candidate)
            for task, first, candidate in zip(
                problem.tasks, problem.first, world.state.chosen[env], strict=False
            )
            if candidate != UNBOUND
        }
        now = zip(world.info.task[env], self.agents, strict=True)
        agents = {problem.tasks[task]: agent for task, agent in now if task >= 0}
        lines = [
            f"{bound}: {f'{left:.0%} of the budget left' if left >= 0 else 'broken'}"
            for bound, left in zip(problem.sla, self.state(world, env)[self._n_tasks :], strict=False)
        ]
        return problem, services, agents, lines

    def describe(self, world: World, env: int) -> str:
        problem, services, agents, lines = self._progress(world, env)
        width = max(map(len, problem.tasks))
        notes = services | {task: f"<- {agent}" for task, agent in agents.items()}
        tasks = [f"{task:{width}}  {notes.get(task, '.')}" for task in problem.tasks]
        return "\n".join(map(printable, tasks + lines))

    def draw(self, world: World, env: int, figure: "Figure") -> None:
        from wsc_envs.workflows.viewer import draw_workflow

        problem, services, agents, lines = self._progress(world, env)
        draw_workflow(figure, problem.workflow.root, services, lines, agents)


def _checked_pool(given: WorkflowProblem | Sequence[WorkflowProblem]) -> tuple[WorkflowProblem, ...]:
    pool: tuple = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not pool or not all(isinstance(problem, WorkflowProblem) for problem in pool):
        raise ValueError(f"need a WorkflowProblem or a list of them, not {given!r:.80}")
    if len({tuple(views.feature_ranges(problem)[0]) for problem in pool}) > 1:
        raise ValueError("the problems of a pool must weigh and bound the same attributes, in the same order")
    return pool
