"""Stable-Baselines3 algorithms as learners of a sweep, counted as `agents.train` counts."""

# First, for its message if the extra is missing.
from agents import sb3  # isort: skip

import contextlib
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from agents.sb3 import recipe
from servicezoo_bench.jobs.batched import batch_seed
from servicezoo_bench.jobs.budget import Budget, BudgetSpent, Returns
from servicezoo_bench.jobs.envs import check_keywords
from servicezoo_bench.jobs.job import Job
from servicezoo_bench.jobs.trainers import Trainer
from servicezoo_core.checks import UnsupportedEnv, whole
from servicezoo_core.envs import is_plain

NUM_ENVS = 16
OWN_SETTINGS = ("num_envs", "deterministic")
_ACTIONS = {"dqn": spaces.Discrete, "sac": spaces.Box, "td3": spaces.Box}
_ENDLESS = 2**50  # steps for `learn`: the budget ends the run


class _Counted(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Counts the steps of a Gymnasium env that is not ours."""

    def __init__(self, env: Any, budget: Budget) -> None:
        super().__init__(env)
        self._budget, self._returns, self._steps = budget, Returns(1), np.zeros(1)

    def reset(self, **options: Any) -> Any:
        self._steps[:] = 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        self._budget.take(1, 1)
        outcome = _, reward, terminated, truncated, _ = self.env.step(action)
        self._returns.add(float(reward), self._steps)
        self._steps += 1
        if terminated or truncated:
            self._budget.returns.append(self._returns.of([0]))
            self._budget.used["episodes"] += 1
        return outcome


class _Reporter(BaseCallback):
    """Has the model scored at each mark."""

    def __init__(self, trainer: "Sb3Trainer") -> None:
        super().__init__()
        self.trainer = trainer

    def _on_training_start(self) -> None:
        self.policy = sb3.as_policy(self.model, self.trainer.settings.get("deterministic", True))

    def _on_step(self) -> bool:
        budget = self.trainer.budget
        if budget.spent:  # DQN lowers its exploration by the share of this total that it has played
            self.model._total_timesteps = self.num_timesteps * budget.limit // budget.spent
        self.trainer.report(self.policy)
        return True


class Sb3Trainer(Trainer):
    """On our envs, PPO is `agents.sb3.train_ppo`'s recipe. All else has SB3's defaults."""

    def __init__(self, job: Job, folder: Path) -> None:
        try:
            super().__init__(job, folder, ("candidates",) if job.config["learner"] == "ppo" else ())
        except UnsupportedEnv:  # PPO is best with candidates, but takes any view
            super().__init__(job, folder)
        self._has_recipe = self.name == "ppo" and is_plain(self.env)

    @property
    def _algorithm(self) -> Any:
        if self._has_recipe:
            return recipe.algorithm_for(self.env.game)
        return getattr(stable_baselines3, self.name.upper())

    @property
    def _num_envs(self) -> int:
        batched = is_plain(self.env) and self.name in ("ppo", "a2c")
        return whole("num_envs", self.settings.get("num_envs", NUM_ENVS if batched else 1), 1)

    def _envs(self) -> Any:
        if is_plain(self.env):
            return sb3.vec_env(self.env, self._num_envs, step_infos=False)
        if not isinstance(self.env, gymnasium.Env) or isinstance(self.env.action_space, spaces.Tuple):
            raise UnsupportedEnv(f"{self.name} needs a Gymnasium env of one agent, or one of ours unwrapped")
        return DummyVecEnv([lambda: _Counted(self.make_env(), self.budget)] * self._num_envs)

    def check(self) -> None:
        space = self._envs().action_space
        check_keywords(self.name, self._algorithm, self.settings, ("policy", "env", "seed"), OWN_SETTINGS)
        if not isinstance(space, _ACTIONS.get(self.name, spaces.Space)):
            raise UnsupportedEnv(f"{self.name} cannot choose from {space}")

    def run(self) -> None:
        settings = {key: value for key, value in self.settings.items() if key not in OWN_SETTINGS}
        reporter, seed = _Reporter(self), batch_seed(self.seed) % 2**31
        counting = self.budget.counting(returns=True, shared_clock=not self.scorer.is_stationary)
        with counting if is_plain(self.env) else contextlib.nullcontext(), contextlib.suppress(BudgetSpent):
            if self._has_recipe:
                given, settings = settings, recipe.settings_for(self.env.game, self._num_envs) | settings
                sb3.train_ppo(self.env, _ENDLESS, seed, self._num_envs, callback=reporter, **given)
            else:
                envs = self._envs()
                kind = "MultiInputPolicy" if isinstance(envs.observation_space, spaces.Dict) else "MlpPolicy"
                model = self._algorithm(kind, envs, seed=seed, **{"device": "cpu", **settings})
                model.learn(_ENDLESS, callback=reporter)
        self.finish(reporter.policy)
        self.described = {
            "form": self._algorithm.__name__,
            "settings": settings | {"num_envs": self._num_envs},
        }
