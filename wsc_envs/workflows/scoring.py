"""Scoring any policy against the optimum, and the family that says how."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from servicezoo_core.envs import ParallelEnv
from servicezoo_core.family import Baseline, Composing, Family
from servicezoo_core.game import Policy
from servicezoo_core.playing import Episodes, game_of, play, sample_episodes
from servicezoo_core.policies import RandomPolicy
from servicezoo_core.scores import Metric, Score, Table, normalized, standard_error
from wsc_envs.workflows.composition import WorkflowComposition
from wsc_envs.workflows.env.baselines import BestUtility, FairShare, WithinBudget
from wsc_envs.workflows.game import WorkflowGame
from wsc_envs.workflows.problem import WorkflowProblem, quality
from wsc_envs.workflows.rules import UNBOUND
from wsc_envs.workflows.sla import Check
from wsc_envs.workflows.solver import DEFAULT_TIME_LIMIT, WorkflowSolution, solve, solved_once
from wsc_envs.workflows.solvers.front import pareto_front
from wsc_envs.workflows.solvers.heuristics import GENERATIONS, POPULATION, genetic, greedy

WORST_QUALITY = -1.0


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class WorkflowScore(Score):
    """How good a policy's compositions are.

    `quality` is the mean over episodes of the utility where the SLA is kept, and otherwise a number below 0.
    `optimum` is NaN if no binding keeps the SLA.

    Attributes:
        completed: every episode bound every task. One that does not has quality -1.
        sla_rate: the fraction of episodes that kept the SLA; `sla_met` says whether all did.
        mean_utility: the mean utility, whatever the SLA says.
        kept_utility: the mean utility, with 0 for a broken SLA.
        usual: the commonest binding, which `composition`, `binding`, `utility`, `qos` and `checks` describe.
            None on a pool, or if no episode was completed.
        solutions: the solver's, for each problem.

    Examples:
        >>> import gymnasium
        >>> env = gymnasium.make("wsc/Workflow-v0")
        >>> score = evaluate(solve(env.unwrapped.game.problem).policy, env)
        >>> score.sla_met, score.normalized, score.normalized_utility
        (True, 1.0, 1.0)
    """

    completed: bool
    sla_rate: float
    mean_utility: float
    kept_utility: float
    usual: WorkflowComposition | None
    solutions: tuple[WorkflowSolution, ...] = dataclasses.field(compare=False)

    @property
    def sla_met(self) -> bool:
        return self.sla_rate == 1

    @property
    def normalized_utility(self) -> float:
        """`normalized` on the scale of `kept_utility`: a broken SLA counts as 0, for random play too."""
        random = float(_random_qualities(self.game).clip(0).mean())
        return normalized(self.kept_utility, self.optimum, random)

    @property
    def composition(self) -> dict[str, str]:
        return self.usual.services if self.usual else {}

    @property
    def binding(self) -> tuple[int, ...]:
        return self.usual.binding if self.usual else ()

    @property
    def utility(self) -> float | None:
        return self.usual.utility if self.usual else None

    @property
    def qos(self) -> dict[str, float]:
        return self.usual.qos if self.usual else {}

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.usual.checks if self.usual else ()

    def metrics(self) -> dict[str, float]:
        for solution in self.solutions:
            _require_feasible(solution)
        return super().metrics() | {
            "normalized_utility": self.normalized_utility,
            "optimality": self.kept_utility / self.optimum if self.optimum else math.nan,
            "utility": self.mean_utility,
            "sla_met": self.sla_rate,
        }

    def details(self) -> dict[str, Any]:
        keys = "completed", "utility", "sla_met", "sla_rate", "qos", "composition"
        details = {key: getattr(self, key) for key in keys}
        details["sla"] = [
            {"bound": str(bound), "limit": float(bound.limit), "value": float(value), "kept": kept}
            for bound, value, kept in self.checks
        ]
        if len(self.solutions) == 1:
            (best,) = self.solutions
            details["solver"] = {"status": best.status, "gap": best.gap, "message": str(best)}
        return details

    def tables(self) -> list[Table]:
        return self.usual.tables() if self.usual else []

    def notes(self) -> list[str]:
        notes = [note for problem in self.game.problems for note in problem.workflow.notes]
        notes += [f"Solver: {one}" for one in self.solutions if len(self.solutions) == 1 or not one.exact]
        if not self.completed:
            notes.append("Some episodes were cut short, and count as -1.")
        if not self.sla_met:
            notes.append(
                f"The SLA was kept in {self.sla_rate:.0%} of episodes. Where not, quality is below 0."
            )
        return list(dict.fromkeys(notes))

    def figures(self) -> dict[str, Callable[[], Any]]:
        return {"workflow": self.usual.plot} if self.usual else {}

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, sla_rate={self.sla_rate:.3g})"


def _require_feasible(solution: WorkflowSolution) -> WorkflowSolution:
    if solution.status == "infeasible":
        raise ValueError(f"the SLA is {solution}")
    return solution


def _played(policy: Policy, env: Any, episodes: Episodes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each episode's binding, quality and utility. The utility of an unfinished one is NaN."""
    problems, n = game_of(env).problems, len(episodes.seeds)
    bindings = np.full((n, max(len(problem.tasks) for problem in problems)), UNBOUND, np.int32)
    for turn in play(policy, env, episodes, stepwise=False):
        bindings[turn.episodes[turn.ended]] = turn.world.state.chosen[turn.envs[turn.ended]]
    qualities, utilities = np.full(n, WORST_QUALITY), np.full(n, np.nan)
    for index, problem in enumerate(problems):
        own = bindings[:, : len(problem.tasks)]
        rows = np.flatnonzero(episodes.problems == index)
        rows = rows[(own[rows] != UNBOUND).all(axis=1)]
        for chunk in np.array_split(rows, 1 + len(rows) * problem.lowest.size // 2**24):
            utilities[chunk], violations = problem.scores(own[chunk])
            qualities[chunk] = quality(utilities[chunk], violations)
    return bindings, qualities, utilities


def _random_qualities(game: Any) -> np.ndarray:
    if (key := ("random qualities", game.max_cycles)) not in game.memo:
        episodes = sample_episodes(game, WorkflowFamily.random_samples, 0)
        blind = ParallelEnv(game.variant(view="index"))
        game.memo[key] = _played(RandomPolicy(game.action_space), blind, episodes)[1]
    return game.memo[key]


def _mean(values: np.ndarray) -> float:
    """Without the rounding that adding up equal values brings."""
    return float(values[0] + (values - values[0]).mean())


def evaluate(
    policy: Policy,
    env: Any,
    *,
    samples: int = 32,
    seed: int = 0,
    episode: int | None = None,
    solution: WorkflowSolution | None = None,
) -> WorkflowScore:
    """Play a copy of the env, wrappers included, and score the bindings that the policy makes.

    Args:
        policy: `policy(observations, infos) -> actions`, or a `BatchPolicy`.
        env: a workflow env.
        samples: the episodes to play; on a pool, at least one on each problem.
        seed: of those episodes.
        episode: the moment of the env's clock. A workflow problem is the same at all.
        solution: that of the env's problem, if you want other settings of `solve`.

    Returns:
        The score.

    Examples:
        >>> import pettingzoo
        >>> env = pettingzoo.make("parallel", "wsc/sla-v0", tightness="tight")
        >>> evaluate(greedy(env.unwrapped.game.problem).policy, env).sla_met
        False
    """
    game, family = game_of(env), WorkflowFamily()
    if not isinstance(game, WorkflowGame):
        raise ValueError(f"this scores workflow envs, not {game.name}")
    if solution and solution.composition and solution.composition.problem.digest != game.problem.digest:
        raise ValueError("that solution is not one of this env's problem")
    episode = family.moment(policy, env, episode)
    bindings, qualities, utilities = _played(policy, env, sample_episodes(game, samples, seed, episode))
    finished, usual = ~np.isnan(utilities), None
    if len(game.problems) == 1 and finished.any():
        distinct, counts = np.unique(bindings[finished], axis=0, return_counts=True)
        usual = game.problem.assess(distinct[counts.argmax()])
    solutions = (solution,) if solution else tuple(map(solved_once, game.problems))
    return WorkflowScore(
        quality=_mean(qualities),
        stderr=standard_error(qualities.reshape(len(solutions), -1)),
        optimum=_mean(np.array([one.upper_bound for one in solutions], float)),
        exact=all(one.exact for one in solutions) and game.max_cycles >= game.n_rounds,
        episode=episode,
        game=game,
        family=family,
        completed=bool(finished.all()),
        sla_rate=float((qualities >= 0).mean()),
        mean_utility=_mean(np.nan_to_num(utilities)),
        kept_utility=_mean(qualities.clip(0)),
        usual=usual,
        solutions=solutions,
    )


def _greedy(game: WorkflowGame, *, seed: int, episode: int) -> Policy:
    return greedy(game.problem).policy


def _genetic(
    game: WorkflowGame,
    *,
    seed: int,
    episode: int,
    population: int = POPULATION,
    generations: int = GENERATIONS,
) -> Policy:
    return genetic(game.problem, seed=seed, population=population, generations=generations).policy


class WorkflowFamily(Family):
    """Workflows under an SLA, as the core's runner, listing and commands see them."""

    about = "Bind a service to each task of a workflow, under an end-to-end SLA"
    game, problem = WorkflowGame, WorkflowProblem
    baselines: ClassVar[Mapping[str, Baseline]] = {
        "best-utility": Baseline(BestUtility, "The least utility forgone, whatever the SLA", "candidates"),
        "within-budget": Baseline(WithinBudget, "The same, among those that break no bound", "candidates"),
        "fair-share": Baseline(FairShare, "The same, at a price for each budget's fair share", "candidates"),
        "greedy": Baseline(_greedy, "Each task's best weighted sum, whatever the SLA", "index", True),
        "genetic": Baseline(_genetic, "A genetic algorithm with repair", "index", True),
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        "normalized_utility": Metric(
            "normalized utility",
            ".3f",
            "0 for random play and 1 at the optimum, with a broken SLA as utility 0",
        ),
        "optimality": Metric(
            "optimality", ".1%", "utility as a share of the optimum's; 0 if the SLA is broken"
        ),
        "utility": Metric("utility", ".3f", "that of the bindings made, whatever the SLA says"),
        "sla_met": Metric("SLA kept", ".0%", "the share of episodes that kept every bound"),
    }
    pools = ("train", "test")
    draws_problems = True
    random_samples = 4096
    rule_samples = 1  # the rules leave nothing to chance

    def solve(
        self, problem: WorkflowProblem, *, prune: bool = True, time_limit: float = DEFAULT_TIME_LIMIT
    ) -> WorkflowSolution:
        return solve(problem, prune=prune, time_limit=time_limit)

    def solution(self, game: Any, index: int = 0, episode: int = 0) -> WorkflowSolution:
        return _require_feasible(solved_once(game.problems[index]))

    evaluate = staticmethod(evaluate)  # type: ignore[assignment]
    front = staticmethod(pareto_front)

    def qualities(self, policy: Policy, env: Any, episodes: Episodes) -> np.ndarray:
        return _played(policy, env, episodes)[1]

    def random_quality(self, game: Any, episode: int) -> float:
        return float(_random_qualities(game).mean())

    def baselines_for(self, game: Any) -> Mapping[str, Baseline]:
        alone = len(game.problems) == 1
        return {name: one for name, one in self.baselines.items() if alone or not one.reads_problem}

    def return_is_quality(self, game: Any) -> bool:
        return game.reward_signal != "utility" and len(game.problems) == 1

    def composing(self, game: Any) -> Composing:
        # A broken SLA ends near 0 whenever it broke. Only a discount makes breaking it later look better,
        # which is what leads a learner to the few bindings that keep a tight one.
        n_tasks = len(game.problems[0].tasks)
        episodes = min(500_000, 10_000_000 // n_tasks)
        epsilon = {"start": 0.1, "end": 0.0, "episodes": episodes}
        settings = {"gamma": max(0.7, round(1 - 3 / n_tasks, 4)), "alpha": 0.2, "epsilon": epsilon}
        return Composing({"q-learning": settings}, episodes, "workflow-result")
