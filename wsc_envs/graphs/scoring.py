"""Any policy's quality against the optimum, and all else that the family of state graphs states."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from servicezoo_core import scores
from servicezoo_core.envs import ParallelEnv
from servicezoo_core.family import Baseline, Composing, Family
from servicezoo_core.game import Policy
from servicezoo_core.playing import Episodes, game_of, sample_episodes
from servicezoo_core.policies import RandomPolicy
from servicezoo_core.scores import Metric, Table, standard_error
from wsc_envs.graphs import policies, solver
from wsc_envs.graphs.composition import Composition, mean_qos
from wsc_envs.graphs.game import CompositionGame
from wsc_envs.graphs.model.graph import CYCLES_PER_STEP
from wsc_envs.graphs.planning import GREEDY, RANDOM, Plan
from wsc_envs.graphs.problem import Problem
from wsc_envs.graphs.tracking import recovery_times
from wsc_envs.graphs.walks import plans_of, walk

_SAMPLED_WALKS = 4096  # behind a baseline that has no exact value
_NEVER = 1e-9  # a chance of being truncated that leaves a plan's value exact


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Score(scores.Score):
    """What `evaluate` measured on a state graph, besides the fields of every score.

    Quality is the expected, undiscounted sum of own rewards along the walk from the initial node; under
    congestion, its mean over the agents.

    Attributes:
        completed: Whether every walk reached a terminal node. One that did not scores the worst possible.
        composition: The services of `agent_0`'s first walk, by name.
        paths: That walk for each agent of a congested team; otherwise just the one.
        shift: What was taken off every reward; on a pool, in its first problem.

    Examples:
        >>> import wsc_envs
        >>> problem = wsc_envs.vacation_problem()
        >>> score = wsc_envs.evaluate(wsc_envs.solve(problem).policy, wsc_envs.parallel_env(problem))
        >>> score.normalized, score.completed, score.random < score.greedy <= score.optimum
        (1.0, True, True)
    """

    completed: bool
    composition: Composition
    paths: tuple[Composition, ...]
    shift: float

    @property
    def qos(self) -> dict[str, float]:
        """The end-to-end QoS of `composition`, as its calls met it."""
        return self.composition.qos

    @property
    def team_qos(self) -> dict[str, float]:
        """Its mean over `paths`."""
        return mean_qos(self.paths)

    @property
    def greedy(self) -> float:
        """The quality of always taking the best expected immediate reward, read from the problem's tables."""
        return self._remembered(_greedy_quality)

    def baselines(self) -> dict[str, float]:
        return {"best immediate reward": self.greedy} | super().baselines()

    def details(self) -> dict[str, Any]:
        team = {"team_qos": self.team_qos} if len(self.paths) > 1 else {}
        return {
            "completed": self.completed,
            "composition": list(self.composition),
            "qos": dict(self.qos),
        } | team

    def notes(self) -> list[str]:
        notes = [
            f"Every reward is shifted down by {self.shift:g}, so that a detour or a retry costs."
        ] * bool(self.shift)
        if not self.completed:
            return [*notes, "Some walks did not finish, and scored the worst possible value."]
        return notes + [f"No end-to-end {name}: {why}." for name, why in self.composition.qos.unknown.items()]

    def tables(self) -> list[Table]:
        rows = {"composition": self.qos} | (
            {"mean over the agents": self.team_qos} if len(self.paths) > 1 else {}
        )
        names = self.composition.problem.attributes
        totals = [[label, *map(qos.get, names)] for label, qos in rows.items()]
        return [Table("Composition", *self.composition.table()), Table("End to end", ["", *names], totals)]

    def figures(self) -> dict[str, Callable[[], Any]]:
        title = f"Quality {self.quality:.4g} of {self.optimum:.4g}"
        return {"composition": functools.partial(self.composition.plot, title)}


def _have_time(game: CompositionGame, plans: Sequence[Plan]) -> bool:
    """Whether the step limit lets these plans finish, as their values assume."""
    longest = game.model.tables.longest
    if not game.scenario.failures:
        return bool(game.max_cycles >= longest.max())
    from scipy.special import bdtr

    if game.max_cycles < CYCLES_PER_STEP * longest.max():
        return False
    return bool(
        bdtr(longest - 1, min(game.max_cycles, 2**31 - 1), [plan.chance for plan in plans]).max() < _NEVER
    )


def _plan_policy(game: CompositionGame, episode: int, rule: int | None) -> Policy:
    plans = plans_of(game, episode, rule)
    if len(plans) == 1:
        return policies.TablePolicy(game.problem, plans[0].actions.copy(), episode)
    return policies.PlanPolicy(np.array(np.broadcast_arrays(*(plan.actions for plan in plans))), episode)


def _greedy(game: CompositionGame, *, seed: int = 0, episode: int = 0) -> Policy:
    return _plan_policy(game, episode, GREEDY)


def _lone_or_sampled(game: CompositionGame, episode: int, rule: int, policy: Policy) -> float:
    """A baseline's quality: exact by dynamic programming, unless agents meet or time may run out."""
    plans, n_walkers = plans_of(game, episode, rule), len(game.agents) if game.scenario.congestion else 1
    if n_walkers == 1 and _have_time(game, plans):
        return float(np.mean([plan.quality for plan in plans]))
    episodes = sample_episodes(game, _SAMPLED_WALKS // n_walkers, 0, episode)
    return float(walk(policy, ParallelEnv(game.variant(view="index")), episodes).qualities.mean())


def _greedy_quality(game: CompositionGame, episode: int) -> float:
    return _lone_or_sampled(game, episode, GREEDY, _greedy(game, episode=episode))


class GraphFamily(Family):
    """How state graphs are solved and scored."""

    about = "Agents walk a graph of services, and compose the path with the best QoS"
    game = CompositionGame
    problem = Problem
    pools = ("train", "test")
    draws_problems = True
    rule_samples = 256
    baselines: ClassVar[Mapping[str, Baseline]] = {
        "greedy": Baseline(_greedy, "The best expected immediate reward", reads_problem=True),
        "best-advertised": Baseline(policies.BestAdvertised, "The best advertised service", "candidates"),
        "best-with-retries": Baseline(
            policies.BestWithRetries, "The best advertised service, counting its failures", "candidates"
        ),
        "kth-best": Baseline(policies.KthBest, "The best service after the top 30%", "candidates"),
        "kth-or-far-better": Baseline(
            policies.KthBestOrFarBetter,
            "The same, unless the best is far ahead or the end is near",
            "candidates",
        ),
        "ith-best": Baseline(policies.IthBest, "Agent i takes the i-th best service", "candidates"),
        "spread": Baseline(
            policies.Spread, "Agents take turns to pick the service that adds most", "candidates"
        ),
    }
    metrics: ClassVar[Mapping[str, Metric]] = {
        "recovery_time": Metric(
            "recovery time",
            ",.0f",
            "episodes from a sudden change until the deviation is within one point of what it was; "
            "the time to the next change if it never is",
        ),
        "recovered": Metric("recovered", ".0%", "the share of sudden changes recovered from"),
    }

    def solve(self, problem: Problem, *, episode: int = 0, n_agents: int | None = None) -> solver.Solution:
        return solver.solve(problem, episode=episode, n_agents=n_agents)

    def solution(self, game: CompositionGame, index: int = 0, episode: int = 0) -> solver.Solution:
        return solver.solution_of(game.problems[index], plans_of(game, episode)[index], episode)

    def optimal_policy(self, game: CompositionGame, episode: int = 0) -> Policy:
        """On a pool, it plays each problem's own optimum, but only in `evaluate`."""
        return _plan_policy(game, episode, None)

    def qualities(self, policy: Policy, env: Any, episodes: Episodes) -> np.ndarray:
        return walk(policy, env, episodes).qualities

    def evaluate(
        self, policy: Policy, env: Any, *, samples: int = 32, seed: int = 0, episode: int | None = None
    ) -> Score:
        """Follow `agent_0` from the initial node to a terminal one, while its teammates play."""
        game, episode = game_of(env), self.moment(policy, env, episode)
        qualities, completed, paths = walk(policy, env, sample_episodes(game, samples, seed, episode))
        plans = plans_of(game, episode)
        optima, qualities = np.array([plan.quality for plan in plans]), qualities.reshape(len(plans), -1)
        return Score(
            quality=float(optima.mean() - (optima[:, None] - qualities).mean()),
            stderr=standard_error(qualities),
            optimum=float(optima.mean()),
            exact=all(plan.exact for plan in plans) and _have_time(game, plans),
            completed=completed,
            composition=paths[0],
            paths=paths,
            shift=paths[0].problem.shift,
            episode=episode,
            game=game,
            family=self,
        )

    def baselines_for(self, game: CompositionGame) -> Mapping[str, Baseline]:
        crowds = game.needs_agent_ids
        applies = {"best-with-retries": game.scenario.failures, "ith-best": crowds, "spread": crowds}
        applies |= dict.fromkeys(("kth-best", "kth-or-far-better"), not crowds)
        return {name: baseline for name, baseline in self.baselines.items() if applies.get(name, True)}

    def random_quality(self, game: CompositionGame, episode: int) -> float:
        return _lone_or_sampled(game, episode, RANDOM, RandomPolicy(game.action_space))

    def rule_qualities(self, game: CompositionGame, episode: int) -> dict[str, float]:
        by_chance = game.scenario.failures or game.model.tables.outcome_edge.size
        episodes = sample_episodes(game, self.rule_samples if by_chance else 1, 0, episode)
        return {
            name: float(self.qualities(*self.baseline(name, game, episode=episode), episodes).mean())
            for name, baseline in self.baselines_for(game).items()
            if not baseline.reads_problem
        }

    def composing(self, game: CompositionGame) -> Composing:
        return Composing({"multi-sarsa": {}, "prioritized-sweeping": {}}, 5000)

    def is_stationary(self, game: CompositionGame) -> bool:
        return game.scenario.is_stationary

    def return_is_quality(self, game: CompositionGame) -> bool:
        return len(game.agents) == len(game.problems) == 1

    def episode_steps(self, game: CompositionGame) -> int:
        return int(game.model.tables.longest.max())

    def run_metrics(self, scores: Sequence[Score]) -> dict[str, float]:
        scores = list({score.episode: score for score in scores}.values())
        if not scores or any(math.isnan(score.deviation) for score in scores):
            return {}
        problem, end = scores[0].composition.problem, scores[-1].episode + 1
        if not (times := recovery_times(scores, problem)):
            return {}
        changes = [*problem.scenario.sudden_changes(end), end]
        waits = [min(times[at], until - at) for at, until in itertools.pairwise(changes) if at in times]
        recovered = [math.isfinite(time) for time in times.values()]
        return {"recovery_time": float(np.mean(waits)), "recovered": float(np.mean(recovered))}
