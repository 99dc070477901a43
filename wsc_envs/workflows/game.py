"""The workflow game: a problem's tables, spaces and rendering."""

from typing import TYPE_CHECKING

import numpy as np
from gymnasium import spaces

from servicezoo_core.checks import choice, fits_memory, whole
from servicezoo_core.game import MAX_AGENTS, Game, World
from servicezoo_core.io.display import printable
from wsc_envs.workflows.aggregation.registers import Registers
from wsc_envs.workflows.problem import WorkflowProblem
from wsc_envs.workflows.rules import (
    AGGREGATE,
    BUDGET,
    COMPOSITION,
    ILLEGAL_PENALTY,
    RULES,
    SHAPED,
    TURN,
    UTILITY,
    Info,
    Model,
    State,
    flat_view,
)
from wsc_envs.workflows.schedule import positions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REWARDS = {"shaped": SHAPED, "composition": COMPOSITION, "utility": UTILITY}
UNBOUND = -1


class WorkflowGame(Game):
    """Agents bind one service to each task of a workflow, and share one reward.

    Actions:
        The number of a candidate of the agent's task. A masked one binds a random candidate and costs 1.
    Observations:
        The agent's position (its task, or a round of waiting), then for each bound the budget that is
        left if every unbound task gets its best candidate: binned, with 0 for overspent, or with
        `view="flat"` the position one-hot and the budgets as real numbers in [-1, 1].
    Start:
        Nothing is bound. The agents split the branches of each fork, and wait where there are too few.
    Rewards:
        "shaped" and "composition" both add up to the composition's quality: its utility if it keeps the
        SLA, and below 0 if not. The first pays estimates along the way, the second all at the end.
        "utility" pays the utility at the end whatever the SLA says, and leaves that to `info["cost"]`.
    End:
        When every task is bound.
    Info:
        `qos` and `cost`, which are 0 until the last step, `illegal`, and `waiting` for an agent with no task.
    """

    name = "wsc_workflow"
    rules = RULES
    interchangeable = True  # the position says everything that sets one agent apart

    def __init__(
        self,
        problem: WorkflowProblem,
        n_agents: int = 1,
        *,
        reward: str = "shaped",
        view: str = "index",
        n_bins: int = 4,
        max_cycles: int | None = None,
    ) -> None:
        if not isinstance(problem, WorkflowProblem):
            raise ValueError(f"need a WorkflowProblem, not {type(problem).__name__}")
        self.problem = problem
        self.agents = [f"agent_{n}" for n in range(whole("n_agents", n_agents, 1, MAX_AGENTS))]
        self.reward_signal = choice("reward", reward, REWARDS)
        self.view = choice("view", view, ("index", "flat"))
        self.positions = positions(problem.workflow, len(self.agents))
        n_rounds, n_bounds = len(self.positions) - 1, len(problem.sla)
        self.max_cycles = n_rounds if max_cycles is None else whole("max_cycles", max_cycles, 1)
        self.reward_bounds = (-1.0 - ILLEGAL_PENALTY, 2.0 if reward == "shaped" else 1.0)

        n_bins, n_actions = whole("n_bins", n_bins, 1, 1000), int(problem.counts.max())
        self.observation_sizes = (int(self.positions.max()) + 1, *[n_bins + 1] * n_bounds)
        self.action_space = spaces.Discrete(n_actions)
        highs = np.concatenate([problem.counts - 1, np.ones(n_bounds)]).astype(np.float32)
        self.state_space = spaces.Box(np.full_like(highs, UNBOUND), highs)
        allowed = np.union1d(problem.counts, [1])  # a waiting agent has action 0 alone
        fits_memory("the action masks", len(allowed) * n_actions, "Use fewer candidates.")
        self.masks = (np.arange(n_actions) < allowed[:, None]).astype(np.int8)
        self.model = _model(problem, self.positions, allowed, n_bins, REWARDS[reward])

    def allocate(self, n_envs: int) -> tuple[State, Info]:
        problem, team = self.problem, (n_envs, len(self.agents))
        registers = np.zeros((n_envs, len(self.model.initial)))
        state = State(registers, np.zeros((n_envs, len(problem.tasks)), np.int32), np.zeros(n_envs))
        qos, cost = np.zeros((*team, len(problem.attributes))), np.zeros((*team, len(problem.sla)))
        return state, Info(qos, cost, np.zeros(team, bool), np.zeros(team, bool))

    def binding(self, world: World, env: int = 0) -> np.ndarray:
        """Each task's candidate so far, or `UNBOUND`."""
        played = self.positions[: world.frame.cycles[env]]
        bound = np.isin(np.arange(len(self.problem.tasks)), played)
        return np.where(bound, world.state.chosen[env], UNBOUND)

    def budgets(self, world: World) -> np.ndarray:
        """[env, bound]: the share of each budget that is left, or minus the violation that is now certain."""
        return self.features(world)[:, 0, self.observation_sizes[0] :]

    def feature_space(self) -> spaces.Box:
        lows = np.repeat(np.array([0, -1], np.float32), [self.observation_sizes[0], len(self.problem.sla)])
        return spaces.Box(lows, np.ones_like(lows))

    def features(self, world: World) -> np.ndarray:
        observation, n_positions = world.frame.observation, self.observation_sizes[0]
        return flat_view(observation, world.state.registers, self.model.budgets, n_positions)

    def state(self, world: World, env: int) -> np.ndarray:
        return np.concatenate([self.binding(world, env), self.budgets(world)[env]]).astype(np.float32)

    def _progress(self, world: World, env: int) -> tuple[dict[str, str], dict[str, str], list[str]]:
        """The service of each bound task, the agent at each current one, and a line for each bound."""
        problem = self.problem
        services = {
            task: problem.services.name(first + candidate)
            for task, first, candidate in zip(
                problem.tasks, problem.first, self.binding(world, env), strict=True
            )
            if candidate != UNBOUND
        }
        now = zip(self.positions[world.frame.cycles[env]], self.agents, strict=True)
        agents = {problem.tasks[task]: agent for task, agent in now if task < len(problem.tasks)}
        lines = [
            f"{bound}: {f'{left:.0%} of the budget left' if left >= 0 else 'broken'}"
            for bound, left in zip(problem.sla, self.budgets(world)[env], strict=True)
        ]
        return services, agents, lines

    def describe(self, world: World, env: int) -> str:
        services, agents, lines = self._progress(world, env)
        width = max(map(len, self.problem.tasks))
        notes = services | {task: f"<- {agent}" for task, agent in agents.items()}
        tasks = [f"{task:{width}}  {notes.get(task, '.')}" for task in self.problem.tasks]
        return "\n".join(map(printable, tasks + lines))

    def draw(self, world: World, env: int, figure: "Figure") -> None:
        from wsc_envs.workflows.viewer import draw_workflow

        services, agents, lines = self._progress(world, env)
        draw_workflow(figure, self.problem.workflow, services, lines, agents)


def _model(
    problem: WorkflowProblem, table: np.ndarray, allowed: np.ndarray, n_bins: int, signal: int
) -> Model:
    registers, roots = Registers(len(problem.tasks)), {}
    watched = [constraint.measure for constraint in problem.constraints]
    for measure in dict.fromkeys([*watched, *problem.measures]):
        lowest = problem.lowest[:, measure.column]
        roots[measure] = registers.include(measure.formula, measure.column, lowest, live=measure in watched)
    adds, raises, spans = registers.tables()

    turns = np.zeros(table.shape, TURN)
    for place, position in np.ndenumerate(table):
        if position < len(problem.tasks):
            count = problem.counts[position]
            turns[place] = 0, allowed.searchsorted(count), problem.first[position], count, *spans[position]
    turns["position"] = table
    budgets = [
        (roots[one.measure], one.ceiling, 1 / max(one.ceiling - one.measure.best, 1e-100), 1 / one.excess)
        for one in problem.constraints
    ]
    aggregates = [
        (
            roots[measure],
            one.kind == "product",
            measure.worst,
            slope,
            one.top,
            1 if one.less_is_better else -1,
        )
        for one, measure, slope in zip(problem.attributes, problem.measures, problem.slopes, strict=True)
    ]
    services = problem.burdens - problem.lowest.repeat(problem.counts, axis=0)
    # As if every attribute added up over the tasks' runs, so that a binding's losses total at most 1.
    runs = np.array(problem.workflow.runs)
    ranges = runs @ (problem.highest - problem.lowest)
    losses = runs.repeat(problem.counts) * (services @ (problem.weights / np.where(ranges > 0, ranges, 1)))
    return Model(
        turns,
        np.ascontiguousarray(services),
        losses,
        np.array(registers.initial),
        adds,
        raises,
        len(registers.final),
        np.array(budgets, BUDGET),
        np.array(aggregates, AGGREGATE),
        n_bins,
        signal,
    )
