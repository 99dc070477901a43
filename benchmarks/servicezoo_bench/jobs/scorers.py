"""Scoring a policy: by the env's family where it has one, and otherwise by each agent's return."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import agents
from servicezoo_core.checks import UnsupportedEnv
from servicezoo_core.family import Family
from servicezoo_core.game import Policy
from servicezoo_core.playing import game_of
from servicezoo_core.policies import resetter
from servicezoo_core.scores import Metric, Score

Scores = dict[str, float]
MAX_STEPS = 1000  # of a scored episode in an env that is not ours, where a greedy policy may never end
_TRIAL_EPISODES = 32  # of random play, which show whether the agents compete


class FamilyScorer:
    """Scores against the optimum."""

    competitive = False

    def __init__(self, env: Any, family: Family, seed: int) -> None:
        self.env, self.family, self.seed, self.game = env, family, seed, game_of(env)
        self.is_stationary = family.is_stationary(self.game)
        self.definitions: Mapping[str, Metric] = family.metrics
        self._history: list[Score] = []

    def score(self, policy: Policy, episode: int, samples: int, env: Any = None) -> Scores:
        """The scores of `policy` at one moment of the env's clock. `env` is this one in another view."""
        played = self.env if env is None else env
        samples = math.ceil(samples / self.family.episodes_per_sample)
        score = self.family.evaluate(policy, played, episode=episode, samples=samples, seed=self.seed)
        self._history.append(score)
        return score.metrics()

    def overall(self) -> Scores:
        """What is worked out once for a run."""
        rule = self._history[-1].best_rule
        return self.family.run_metrics(self._history) | ({"best_rule": rule.normalized} if rule else {})

    def describe(self) -> dict[str, Any]:
        last = self._history[-1]
        return {"exact": last.exact, "best_rule": last.best_rule and last.best_rule.name}


class ReturnScorer:
    """Scores any env by the greedy policy's returns. It plays on `env`, which training must not use."""

    is_stationary = True

    def __init__(self, env: Any, seed: int) -> None:
        self.env, self.seed = agents.playable(env), seed
        self._players = list(self.env.possible_agents)

    def _returns(self, policy: Any, episodes: int, seed: int) -> np.ndarray:
        """[player, episode]"""
        played = agents.evaluate(policy, self.env, episodes, seed, max_steps=MAX_STEPS)
        return np.array([played.returns[player] for player in self._players])

    @functools.cached_property
    def competitive(self) -> bool:
        """Whether, in random play, one player's gain is another's loss. Their mean then says nothing."""
        if len(self._players) > 1:
            with contextlib.suppress(UnsupportedEnv):
                random = agents.RandomAgent(self.env, seed=0).policy
                covariance = np.cov(self._returns(random, _TRIAL_EPISODES, 0))
                scale = np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
                is_constant_sum = covariance.sum() < 0.1 * covariance.trace()
                return bool(is_constant_sum or (covariance < -0.9 * scale).any())
        return False

    @property
    def definitions(self) -> Mapping[str, Metric]:
        kinds = {"return": ("return", "this player's undiscounted return, when all play greedily")}
        if self.competitive:
            kinds["vs_random"] = "against random", "this player's return when the others play at random"
        return {
            f"{kind}.{player}": Metric(f"{label}, {player}", ".2f", meaning)
            for kind, (label, meaning) in kinds.items()
            for player in (self._players if len(self._players) > 1 else ())
        }

    def _against_random(self, policy: Policy, player: Any) -> Policy:
        random = agents.RandomAgent(self.env, seed=self.seed).policy

        def mixed(observations: dict[Any, Any], infos: dict[Any, Any]) -> dict[Any, Any]:
            own = {player: policy(observations, infos)[player]} if player in observations else {}
            return {**random(observations, infos), **own}

        mixed.reset = resetter(policy)  # type: ignore[attr-defined]
        return mixed

    def score(self, policy: Policy, episode: int, samples: int) -> Scores:
        means = self._returns(policy, samples, self.seed).mean(axis=1).tolist()
        overall = {"greedy_return": float(np.mean(means))}
        if self.competitive:
            alone = [
                float(self._returns(self._against_random(policy, player), samples, self.seed)[seat].mean())
                for seat, player in enumerate(self._players)
            ]
            overall, means = {"vs_random": float(np.mean(alone))}, means + alone
        return overall | dict(zip(self.definitions, means, strict=False))  # a lone agent has none

    def overall(self) -> Scores:
        return {}

    def describe(self) -> dict[str, Any]:
        return {}


Scorer = FamilyScorer | ReturnScorer
