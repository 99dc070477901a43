"""The work behind `servicezoo compose`, for any family: train the learners, and score them."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import pettingzoo

import agents
import wsc_envs  # noqa: F401 - registers its ids
from servicezoo_bench.commands.output import shows_progress
from servicezoo_core import registry
from servicezoo_core.checks import choice, whole
from servicezoo_core.envs import ParallelEnv
from servicezoo_core.scores import Score

CURVE_POINTS = 50
CURVE_SAMPLES = 4


class Trained(NamedTuple):
    learner: agents.TabularLearner
    history: agents.History  # its evaluations are the learning curve
    score: Score


class Outcome(NamedTuple):
    job: "Job"
    learners: dict[str, Trained]  # the first is the main one
    optimum: Score | None  # of the solver's policy
    rivals: dict[str, Score]  # the baselines that read the problem
    front: Any

    @property
    def main(self) -> Trained:
        return next(iter(self.learners.values()))

    @property
    def best(self) -> str:
        return max(self.learners, key=lambda name: self.learners[name].score.quality)


class Job:
    """One env's game, with its family's learners and budget."""

    def __init__(self, env_id: str, keywords: Mapping[str, Any], seed: int, episodes: int | None) -> None:
        families = {name: entry.family for name, entry in registry.ENTRIES.items() if entry.family}
        self.env_id, self.keywords, self.seed = choice("env", env_id, families), keywords, seed
        self.family = families[env_id]
        self.game = self._game({})
        if preferred := self.family.composing(self.game).env:
            self.game = self._game(preferred)
        self.plan = self.family.composing(self.game)
        self.episodes = whole("--episodes", self.plan.episodes if episodes is None else episodes, 1)

    def _game(self, defaults: Mapping[str, Any]) -> Any:
        specs: Any = (
            gymnasium.registry if self.env_id in registry.single_ids() else pettingzoo.parallel_registry
        )
        seeded = {"problem_seed": self.seed} if self.family.draws_problems else {}
        return registry.parallel_env(
            **{**specs[self.env_id].kwargs, **seeded, **defaults, **self.keywords}
        ).game

    def learners(self, names: Sequence[str] | None, settings: Mapping[str, Any]) -> dict[str, Any]:
        """New learners, with the user's settings over the family's. None restores a learner's default."""
        kinds = {
            name: agents.LEARNERS[choice("learner", name, agents.LEARNERS)]
            for name in names or self.plan.learners
        }
        chosen = {
            name: {key: self._stretched(one) for key, one in self.plan.learners.get(name, {}).items()}
            for name in kinds
        }
        for text, value in sorted(
            settings.items(), key=lambda item: "." in item[0]
        ):  # the specific ones last
            owner, _, key = text.rpartition(".")
            owners = [choice("learner of this run", owner, kinds)] if owner else list(kinds)
            takes = {
                name: inspect.signature(kinds[name]).parameters.keys() - {"env", "seed"} for name in owners
            }
            choice("learner setting", key, sorted(set().union(*takes.values())))
            for name in owners:
                chosen[name] |= {key: value} if key in takes[name] else {}
        return {
            name: kind(
                ParallelEnv(self.game),
                seed=self.seed,
                **{k: v for k, v in chosen[name].items() if v is not None},
            )
            for name, kind in kinds.items()
        }

    def _stretched(self, setting: Any) -> Any:
        """A family's schedule spans its budget, so it must follow `--episodes`."""
        if not (isinstance(setting, Mapping) and "episodes" in setting):
            return setting
        return {**setting, "episodes": max(setting["episodes"] * self.episodes // self.plan.episodes, 1)}

    def _score(self, policy: Any, env: Any) -> Score:
        return self.family.evaluate(policy, env, seed=self.seed, episode=self.episodes - 1)

    def optimum(self) -> Score | None:
        """The solver's score, or None if it found nothing in its time. An infeasible problem raises."""
        self.family.solution(self.game, 0, self.episodes - 1)
        try:
            policy = self.family.optimal_policy(self.game, self.episodes - 1)
        except ValueError:
            return None
        return self._score(policy, ParallelEnv(self.game.variant(view="index")))

    def run(
        self, learners: Mapping[str, Any], optimum: Score | None, front: str | None, curves: bool
    ) -> Outcome:
        found = None if front is None else self._front(front)
        trained = {name: self._train(learner, curves) for name, learner in learners.items()}
        rivals = {
            name: self._score(
                *self.family.baseline(name, self.game, seed=self.seed, episode=self.episodes - 1)
            )
            for name, baseline in self.family.baselines_for(self.game).items()
            if baseline.reads_problem
        }
        return Outcome(self, trained, optimum, rivals, found)

    def _front(self, attributes: str) -> Any:
        find = getattr(self.family, "front", None)
        if find is None:
            raise ValueError(f"--front does not apply to {self.env_id}; it needs a workflow")
        if attributes.count(",") != 1:
            raise ValueError(f"--front takes two attributes, as response_time,cost; got {attributes!r}")
        return find(self.game.problem, *attributes.split(","))

    def _train(self, learner: Any, curve: bool) -> Trained:
        env, watching = ParallelEnv(self.game), dict[str, Any]()
        if curve:
            watching["evaluate"] = lambda policy: self.family.evaluate(policy, env, samples=CURVE_SAMPLES)
            watching["eval_every"] = max(1, self.episodes // CURVE_POINTS)
        history = agents.train(learner, env, self.episodes, self.seed, progress=shows_progress(), **watching)
        return Trained(learner, history, self._score(learner.policy, env))
