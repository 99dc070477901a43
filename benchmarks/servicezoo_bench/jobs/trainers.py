"""What every kind of learner has in common, and the kinds that play one env or do not train."""

import abc
import bisect
import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import agents
from servicezoo_bench.jobs.budget import DISCOUNT, Budget, BudgetSpent, marks, uncounted
from servicezoo_bench.jobs.envs import EnvMaker, check_keywords, game_in
from servicezoo_bench.jobs.job import Job
from servicezoo_bench.jobs.scorers import FamilyScorer, ReturnScorer, Scorer, Scores
from servicezoo_core.checks import UnsupportedEnv
from servicezoo_core.game import Policy

FINAL_SAMPLES = 8  # times as many as an evaluation along the way
_PARTS = 100  # a learner that may step other envs is checked this often, at least


class Point(NamedTuple):
    """A run at one evaluation."""

    used: dict[str, int]
    finished: int  # the length of `Budget.returns`
    scores: Scores


class Trainer(abc.ABC):
    """One run's envs, budget and curve. Making one trains nothing.

    Attributes:
        points: One for each mark that has been passed, and after `run` one more for the end.
        learner: What `run` has trained, if that can be saved.
        described: The learner's account of itself.
        patience: How much of the budget may pass between a mark and the score that stands for it.
    """

    patience = math.inf

    def __init__(self, job: Job, folder: Path, views: Sequence[str] = ()) -> None:
        self.name, self.seed, self.samples = (job.config[key] for key in ("learner", "seed", "samples"))
        self.settings, self.evaluations = job.settings("learner_settings", folder), job.config["evaluations"]
        self.budget = Budget(*next(iter(job.config["budget"].items())))
        self.make_env = EnvMaker(job, folder)
        self.env = self.make_env.in_view(views)
        self.scorer = self._scorer()
        self.marks = marks(self.budget.limit, self.evaluations, self.seed)
        self.points: list[Point] = []
        self.learner: Any = None
        self.described: dict[str, Any] = {}

    def _scorer(self) -> Scorer:
        family, changes = self.make_env.family(self.env), self.make_env.test_settings
        if family is None:
            return ReturnScorer(self.make_env(**changes), self.seed)
        return FamilyScorer(self.make_env(**changes) if changes else self.env, family, self.seed)

    def _point(self, policy: Policy, final: bool, episodes: int | None) -> Point:
        budget = self.budget
        moment = max((budget.used["episodes"] if episodes is None else episodes) - 1, 0)
        samples = self.samples * (FINAL_SAMPLES if final or budget.spent >= budget.limit else 1)
        with uncounted():
            return Point(dict(budget.used), len(budget.returns), self.scorer.score(policy, moment, samples))

    def report(self, policy: Policy, episodes: int | None = None) -> None:
        """Score `policy` if a mark has been passed. `episodes` is the env's clock, if not the run's count."""
        due = bisect.bisect(self.marks, self.budget.spent) - len(self.points)
        if due > 0:
            self.points += [self._point(policy, False, episodes)] * due

    def finish(self, policy: Policy, episodes: int | None = None) -> None:
        """Take the last score. It stands for the marks that were not reached too, if any was."""
        left = len(self.marks) - len(self.points) if self.points else 0
        self.points += [self._point(policy, True, episodes)] * (left + 1)

    @abc.abstractmethod
    def check(self) -> None:
        """Raise ValueError for settings that cannot work, quickly."""

    @abc.abstractmethod
    def run(self) -> None:
        """Train, calling `report` along the way and `finish` at the end."""


def train_on_dicts(trainer: Trainer, learner: Any) -> None:
    """Train a learner that has `act` and `observe`, through `agents.train`."""
    if not hasattr(learner, "policy"):
        raise ValueError("to be scored, a learner needs a method policy(observations, infos)")
    budget, env, played = trainer.budget, trainer.env, 0
    # Kernels step no other env, and an env that is not ours may have one of ours inside.
    is_watched = game_in(env) is not None and not isinstance(learner, agents.TabularLearner)
    part = max(budget.limit // _PARTS, 1) if is_watched else budget.limit
    budget.counted_elsewhere = env.unwrapped.batch if is_watched else None
    with budget.counting(returns=False) if is_watched else uncounted(), contextlib.suppress(BudgetSpent):
        for mark in (*trainer.marks, budget.limit):
            while budget.spent < mark:
                limits: dict[str, Any] = {budget.unit: min(mark - budget.spent, part)}
                seed = None if played else trainer.seed
                history = agents.train(learner, env, seed=seed, progress=False, discount=DISCOUNT, **limits)
                budget.add(history)
                played += history.episodes
            trainer.report(learner.policy, played)
    trainer.finish(learner.policy, played)


class BaselineTrainer(Trainer):
    """One of the family's baselines. It is scored anew only where the problem changes."""

    scorer: FamilyScorer

    @property
    def _baseline(self) -> Any:
        scorer = self.scorer
        offered = scorer.family.baselines_for(scorer.game) if isinstance(scorer, FamilyScorer) else {}
        if self.name not in offered:
            raise UnsupportedEnv(f"this env has no {self.name} baseline")
        return offered[self.name]

    def check(self) -> None:
        check_keywords(self.name, self._baseline.make, self.settings, ("game", "seed", "episode"))

    def _last_episode(self) -> int:
        """How far the env's clock would get on the budget."""
        game = self.scorer.game
        steps = self.scorer.family.episode_steps(game)
        cost = {"episodes": 1, "steps": steps, "invocations": steps}[self.budget.unit]
        return max(self.budget.limit // cost, 1)

    def run(self) -> None:
        reads_problem, scorer, moments = self._baseline.reads_problem, self.scorer, [1]
        if not scorer.is_stationary:
            moments = [*marks(self._last_episode(), self.evaluations, self.seed), self._last_episode()]
        for count, moment in enumerate(moments, 1):
            policy, env = scorer.family.baseline(
                self.name, scorer.game, seed=self.seed, episode=moment - 1, **self.settings
            )
            samples = self.samples * (FINAL_SAMPLES if count == len(moments) else 1)
            scores = scorer.score(policy, moment - 1, samples, env)
            self.points.append(Point(self.budget.used | {"episodes": moment}, 0, scores))
        self.described = {"form": "reads the problem" if reads_problem else "rule", "reward_signal": None}
