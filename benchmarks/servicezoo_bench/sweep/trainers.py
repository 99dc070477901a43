"""Each kind of learner behind one interface: train to a mark, then be scored."""

import abc
import inspect
from typing import Any, NamedTuple

import numpy as np

import agents
from servicezoo_bench.sweep.envs import check_keywords
from servicezoo_bench.sweep.job import FACTORY, Job
from servicezoo_bench.sweep.scorers import Scorer, Scores
from servicezoo_core.adapters.parallel import as_parallel
from servicezoo_core.checks import choice
from wsc_envs import workflows

DEEP_LEARNERS = ("ppo", "a2c", "dqn", "sac", "td3")
BASELINES = ("greedy", "genetic")
MARKET_EXPERIMENT = "market-experiment"
DISCOUNT = 0.9  # of the recorded return: the composition paper's, and the same for every learner
FINAL_SAMPLES = 8  # times as many as an evaluation along the way
_NO_LIMIT = 2**60
_MARK_STREAM = 7


class Point(NamedTuple):
    """A run at one evaluation."""

    episodes: int
    invocations: int
    scores: Scores


class Outcome(NamedTuple):
    points: list[Point]
    returns: np.ndarray  # [episode], averaged over the agents; empty for a baseline
    discounted: np.ndarray
    messages: int
    described: dict[str, Any]


class Trainer(abc.ABC):
    """Making one checks its settings, and trains nothing."""

    def __init__(self, job: Job, env: Any, scorer: Scorer, settings: dict[str, Any]) -> None:
        self.name, self.seed, self.samples = (job.config[key] for key in ("learner", "seed", "samples"))
        self.job, self.env, self.scorer, self.settings = job, env, scorer, settings
        ((self.unit, self.budget),) = job.config["budget"].items()

    def marks(self, budget: int) -> list[int]:
        """The totals at which to evaluate: a random one in each equal span of the budget, then its end.

        Round totals would keep in step with a periodic change, and see only its calm moments.
        """
        count = self.job.config["evaluations"]
        places = np.arange(count) + np.random.default_rng([self.seed, _MARK_STREAM]).random(count)
        return [*(min(int(place * budget / count) + 1, budget) for place in places), budget]

    def score(self, policy: Any, episodes: int, spent: int) -> Scores:
        samples = self.samples * (FINAL_SAMPLES if spent >= self.budget else 1)
        return self.scorer.score(policy, max(episodes - 1, 0), samples)

    @abc.abstractmethod
    def check(self) -> None:
        """Raise ValueError for settings that cannot work, quickly."""

    @abc.abstractmethod
    def run(self) -> Outcome: ...


class LoopTrainer(Trainer):
    """One of our tabular learners, or the user's own, through `agents.train`."""

    def _factory(self) -> Any:
        return agents.LEARNERS.get(self.name) or self.job.factory("learner")

    def check(self) -> None:
        factory = self._factory()
        check_keywords(self.name, factory, self.settings, ("env", "seed"))
        if self.name in agents.LEARNERS:
            factory(self.env, seed=self.seed, **self.settings)
            return
        try:
            inspect.signature(factory).bind(self.env, seed=self.seed, **self.settings)
        except TypeError as error:
            raise ValueError(f"a learner is made as factory(env, seed=..., **settings): {error}") from None

    def run(self) -> Outcome:
        # A learner speaks PettingZoo's dicts, so a user's sees a Gymnasium env in that form too.
        shown = self.env if self.name in agents.LEARNERS else as_parallel(self.env)
        learner = self._factory()(shown, seed=self.seed, **self.settings)
        if not hasattr(learner, "policy"):
            raise ValueError("to be scored, a learner needs a method policy(observations, infos)")
        spent, points = {"episodes": 0, "invocations": 0}, []
        parts: list[agents.History] = []
        for mark in self.marks(self.budget):
            if mark > spent[self.unit]:
                limits: dict[str, Any] = {"episodes": _NO_LIMIT, self.unit: mark - spent[self.unit]}
                seed = None if parts else self.seed
                parts.append(
                    agents.train(learner, self.env, seed=seed, progress=False, discount=DISCOUNT, **limits)
                )
                spent = {unit: total + getattr(parts[-1], unit) for unit, total in spent.items()}
            scores = self.score(learner.policy, spent["episodes"], spent[self.unit])
            points.append(Point(spent["episodes"], spent["invocations"], scores))
        return Outcome(
            points,
            np.concatenate([part.returns for part in parts]),
            np.concatenate([part.discounted_returns for part in parts]),
            sum(part.messages for part in parts),
            learner.describe() if isinstance(learner, agents.TabularLearner) else {},
        )


class BaselineTrainer(Trainer):
    """A heuristic that reads the problem's tables. It is scored anew only where they change."""

    def check(self) -> None:
        if self.name not in self.scorer.baselines:
            raise ValueError(f"this env has no {self.name} baseline")
        method = workflows.genetic if self.name == "genetic" else workflows.greedy
        check_keywords(self.name, method, self.settings, ("problem", "seed"))

    def run(self) -> Outcome:
        moments = [1]
        if not self.scorer.is_stationary:
            moments = self.marks(
                self.budget if self.unit == "episodes" else self.scorer.episodes_for(self.budget)
            )
        points = [Point(at, 0, self.scorer.baseline(self.name, at - 1, **self.settings)) for at in moments]
        return Outcome(
            points, np.zeros(0), np.zeros(0), 0, {"form": "reads the problem", "reward_signal": None}
        )


def deep_trainer() -> type[Trainer]:
    """Loads torch, which is slow and optional."""
    try:
        from servicezoo_bench.sweep.deep import DeepTrainer
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None
    return DeepTrainer


def trainer_for(job: Job, env: Any, scorer: Scorer, settings: dict[str, Any]) -> Trainer:
    name = job.config["learner"]
    if ":" not in name and FACTORY not in job.files:
        choice("learner", name, [*agents.LEARNERS, *BASELINES, *DEEP_LEARNERS, MARKET_EXPERIMENT])
    if name in DEEP_LEARNERS:
        return deep_trainer()(job, env, scorer, settings)
    return (BaselineTrainer if name in BASELINES else LoopTrainer)(job, env, scorer, settings)
