"""How a policy is scored in each family of env."""

import copy
import dataclasses
import itertools
import math
from typing import Any, ClassVar

import numpy as np

import ipa_envs
import wsc_envs
from ipa_envs.game import MarketGame
from servicezoo_core.adapters.parallel import as_parallel
from servicezoo_core.game import Policy
from servicezoo_core.scores import deviation
from wsc_envs import workflows
from wsc_envs.graphs.game import CompositionGame
from wsc_envs.workflows.game import WorkflowGame

Scores = dict[str, float]
MAX_STEPS = 1000  # of a scored episode in an env that is not ours, where a greedy policy may never end


class Scorer:
    """Any env, by the greedy policy's return. The subclasses know an optimum."""

    baselines: ClassVar[tuple[str, ...]] = ()  # the methods of `baseline`, which read the problem's tables
    is_stationary = True
    exact: bool | None = None  # False if the optimum is only an upper bound

    def __init__(self, env: Any, seed: int) -> None:
        self.env, self.seed = env, seed
        self.game: Any = getattr(env.unwrapped, "game", None)

    def score(self, policy: Policy, episode: int, samples: int) -> Scores:
        """The scores of `policy` at one moment of the env's clock."""
        env, total = as_parallel(copy.deepcopy(self.env)), 0.0
        for seed in np.random.default_rng(self.seed).integers(2**31, size=samples).tolist():
            observations, infos = env.reset(seed=seed)
            for _ in itertools.takewhile(lambda _: env.agents, range(MAX_STEPS)):
                actions = policy({agent: observations[agent] for agent in env.agents}, infos)
                observations, rewards, _, _, infos = env.step(actions)
                total += float(sum(rewards.values()))
        return {"greedy_return": total / samples / len(env.possible_agents)}

    def baseline(self, name: str, episode: int, **settings: Any) -> Scores:
        raise NotImplementedError

    def episodes_for(self, invocations: int) -> int:
        """How far a baseline's clock gets on a budget of invocations."""
        return 1

    def overall(self) -> Scores:
        """What only all the scores of a run show together."""
        return {}

    @property
    def return_is_quality(self) -> bool:
        """Whether an episode's return can be set against the optimum."""
        return False


class CompositionScorer(Scorer):
    baselines = ("greedy",)

    def __init__(self, env: Any, seed: int) -> None:
        super().__init__(env, seed)
        self.is_stationary = self.game.problems[0].scenario.is_stationary
        self._history: list[wsc_envs.Score] = []

    def _noted(self, score: wsc_envs.Score) -> Scores:
        self._history.append(score)
        self.exact = score.exact
        return {"deviation": score.deviation, "quality": score.quality, "optimum": score.optimum}

    def score(self, policy: Policy, episode: int, samples: int) -> Scores:
        return self._noted(
            wsc_envs.evaluate(policy, self.env, episode=episode, samples=samples, seed=self.seed)
        )

    def baseline(self, name: str, episode: int, **settings: Any) -> Scores:
        # Any policy's score carries the baselines of its moment, over a whole pool too.
        score = wsc_envs.evaluate(
            lambda seen, _: dict.fromkeys(seen, 0), self.env, episode=episode, samples=1
        )
        shortfall = deviation(score.greedy, score.optimum)
        return self._noted(dataclasses.replace(score, quality=score.greedy, deviation=shortfall))

    def episodes_for(self, invocations: int) -> int:
        return max(invocations // int(self.game.model.tables.longest.max()), 1)

    def overall(self) -> Scores:
        times = {} if self.is_stationary else wsc_envs.recovery_times(self._history, self.game.problem)
        if not times:
            return {}
        end = self._history[-1].episode + 1
        changes = [*self.game.problem.scenario.sudden_changes(end), end]
        waits = [min(times[at], until - at) for at, until in itertools.pairwise(changes) if at in times]
        recovered = [math.isfinite(time) for time in times.values()]
        return {"recovery_time": float(np.mean(waits)), "recovered": float(np.mean(recovered))}

    @property
    def return_is_quality(self) -> bool:
        return len(self.game.agents) == len(self.game.problems) == 1


class WorkflowScorer(Scorer):
    baselines = ("greedy", "genetic")

    def score(self, policy: Policy, episode: int, samples: int) -> Scores:
        # One episode at a time, as a mean quality would not say what the kept SLAs were worth.
        played = [workflows.evaluate(policy, self.env, samples=1, seed=self.seed + k) for k in range(samples)]
        self.exact, optimum = played[0].exact, played[0].optimum
        if math.isnan(optimum):
            raise ValueError(f"the problem is {workflows.solve(self.game.problem)}")
        rows = [(one.quality, one.utility or 0.0, one.sla_met, one.quality * one.sla_met) for one in played]
        quality, utility, sla_met, kept = np.mean(rows, axis=0).tolist()
        scores = {"quality": quality, "utility": utility, "sla_met": sla_met}
        optimality = kept / optimum if optimum else math.nan
        return scores | {
            "optimum": optimum,
            "deviation": deviation(quality, optimum),
            "optimality": optimality,
        }

    def baseline(self, name: str, episode: int, **settings: Any) -> Scores:
        problem = self.game.problem
        found = (
            workflows.greedy(problem)
            if name == "greedy"
            else workflows.genetic(problem, seed=self.seed, **settings)
        )
        return self.score(found.policy, episode, 1)

    @property
    def return_is_quality(self) -> bool:
        return self.game.reward_signal != "utility"


class MarketScorer(Scorer):
    def score(self, policy: Policy, episode: int, samples: int) -> Scores:
        # A sample here is ten episodes, one from each starting price.
        score = ipa_envs.evaluate(policy, self.env, samples=math.ceil(samples / 4), seed=self.seed)
        self.exact, (_, esw, nash) = score.exact, score.welfare
        utility = float(score.utilities[self.game.market.free_seats].mean())
        scores = {"deviation": score.deviation, "quality": score.quality, "optimum": score.optimum.usw}
        return scores | {"esw": esw, "nash": nash, "cleared": score.cleared, "utility": utility}


def scorer_for(env: Any, seed: int) -> Scorer:
    kinds = {CompositionGame: CompositionScorer, WorkflowGame: WorkflowScorer, MarketGame: MarketScorer}
    game = getattr(env.unwrapped, "game", None)
    return next((kind for family, kind in kinds.items() if isinstance(game, family)), Scorer)(env, seed)
