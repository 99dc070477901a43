"""Learners that step a batch themselves: `train(envs, budget, report)`."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from servicezoo_bench.jobs.budget import BudgetSpent
from servicezoo_bench.jobs.trainers import Trainer
from servicezoo_core.adapters.vector import TeamVectorEnv
from servicezoo_core.checks import UnsupportedEnv, whole
from servicezoo_core.envs import is_plain
from servicezoo_core.game import Policy

NUM_ENVS = 64
BATCH_SETTINGS = ("num_envs", "identify")  # the runner's; a learner gets those that it names
_STEPS_EACH, _FEWEST_ENVS = 400, 4  # a small budget gets a small batch, so that episodes end
_ROLLOUT = 32  # steps of the batch that may pass between two reports, however small the budget


def batch_seed(*seeds: int) -> int:
    """A seed for a batch, whose env i gets seed + i. Those of neighbouring runs are far apart."""
    return int(np.random.SeedSequence(seeds).generate_state(1, np.uint64)[0] >> np.uint64(2))


class _RunEnvs(TeamVectorEnv):
    """A run's batch. Whatever seed a learner gives it, its streams are those of no other run."""

    run_seed = 0

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if isinstance(seed, list | tuple | np.ndarray):
            seed = [None if one is None else batch_seed(self.run_seed, one) for one in seed]
        elif seed is not None or not self.batch.seeded:
            seed = batch_seed(self.run_seed, self.run_seed if seed is None else seed)
        return super().reset(seed=seed, options=options)


def check_batched(trainer: Trainer) -> None:
    """Refuse an env or a budget that a batched learner cannot be given."""
    if not is_plain(trainer.env):
        raise UnsupportedEnv("a batched learner needs one of ServiceZoo's envs, without wrappers")
    if trainer.budget.unit != "steps":
        raise ValueError(f"a batched learner's budget is in env steps: give steps, not {trainer.budget.unit}")
    whole("num_envs", trainer.settings.get("num_envs", 1), 1, trainer.budget.limit)


def train_on_batch(trainer: Trainer, train: Callable[..., Any], learner: Any = None) -> None:
    """Call `train(envs, budget, report)`, and end it if it steps past its budget."""
    check_batched(trainer)
    budget, env = trainer.budget, trainer.env
    wanted = min(getattr(learner, "num_envs", NUM_ENVS), max(budget.limit // _STEPS_EACH, _FEWEST_ENVS))
    size, identify = (
        trainer.settings.get("num_envs", min(wanted, budget.limit)),
        trainer.settings.get("identify"),
    )
    envs = _RunEnvs(env.game, size, autoreset_mode="SAME_STEP", max_cycles=env.max_cycles, identify=identify)
    envs.run_seed, reported, returned = trainer.seed, None, None
    trainer.patience = max(budget.limit / 10, _ROLLOUT * size)

    def report(policy: Policy) -> None:
        nonlocal reported
        if not callable(policy):
            raise ValueError(f"report takes the current policy, not {policy!r:.60}")
        reported = policy
        trainer.report(policy)

    counting = budget.counting(returns=True, shared_clock=not trainer.scorer.is_stationary)
    with counting, contextlib.suppress(BudgetSpent):
        returned = train(envs, (budget.limit - budget.spent) // size * size, report)
    if returned is learner:
        returned = None
    policy: Any = next(filter(callable, (returned, getattr(learner, "policy", None), reported)), None)
    if policy is None:
        raise ValueError(
            f"train gave no policy in its {budget.spent:,} env steps. Call report(policy) after each "
            "update, or return the policy before the budget is passed."
        )
    trainer.finish(policy)
    trainer.described = {"num_envs": size}
