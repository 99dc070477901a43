"""Scoring any policy against the optimum."""

import collections
import dataclasses
import math
import weakref
from typing import Any

import numpy as np

from servicezoo_core.adapters.parallel import actions_of, rehearsal
from servicezoo_core.checks import whole
from servicezoo_core.game import Policy
from servicezoo_core.io.display import html_table
from servicezoo_core.scores import deviation, standard_error
from wsc_envs.workflows.composition import Check
from wsc_envs.workflows.game import UNBOUND, WorkflowGame
from wsc_envs.workflows.problem import WorkflowProblem
from wsc_envs.workflows.solver import WorkflowSolution, solve

WORST_QUALITY = -1.0
# A learning curve scores one problem many times.
_SOLVED: weakref.WeakKeyDictionary[WorkflowProblem, tuple[float, bool]] = weakref.WeakKeyDictionary()


@dataclasses.dataclass(frozen=True)
class WorkflowScore:
    """How good a policy's compositions are.

    Attributes:
        quality: the mean over episodes of the utility where the SLA is kept, and otherwise a number below 0.
        optimum: the best quality, or an upper bound on it; NaN if no binding keeps the SLA.
        deviation: (optimum - quality) / optimum, so above 1 for a binding that breaks the SLA.
        stderr: of `quality`; 0 if every episode gave the same binding.
        completed: every episode bound every task. One that does not has quality -1.
        sla_met: every episode kept the SLA; `sla_rate` is the fraction that did.
        exact: `optimum` is proven, and the problem's aggregates are not bounds.
        composition: each task's service in the commonest binding. The fields after it describe that binding.
    """

    quality: float
    optimum: float
    deviation: float
    stderr: float
    completed: bool
    sla_met: bool
    sla_rate: float
    exact: bool
    composition: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)
    binding: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    utility: float | None = dataclasses.field(default=None, repr=False)
    qos: dict[str, float] = dataclasses.field(default_factory=dict, repr=False)
    checks: tuple[Check, ...] = dataclasses.field(default=(), repr=False)

    def _repr_html_(self) -> str:
        shown = [(field.name, getattr(self, field.name)) for field in dataclasses.fields(self) if field.repr]
        return html_table("Score", [], shown) + html_table("SLA", [], map(Check.row, self.checks))


def evaluate(
    policy: Policy, env: Any, *, samples: int = 32, seed: int = 0, solution: WorkflowSolution | None = None
) -> WorkflowScore:
    """Play a copy of the env, wrappers included, and score the bindings that the policy makes.

    Args:
        solution: that of the env's problem, if you have it or want other settings of `solve`.
    """
    twin = rehearsal(env)
    game = twin.unwrapped.game
    if not isinstance(game, WorkflowGame):
        raise ValueError(f"this scores workflow envs, not {game.name}")
    samples = whole("samples", samples, 1)
    played = collections.Counter(_play(policy, twin, None if n else seed) for n in range(samples))
    found = {binding: game.problem.assess(binding) for binding in played if UNBOUND not in binding}
    qualities = [
        found[binding].quality if binding in found else WORST_QUALITY for binding in played.elements()
    ]
    quality = float(np.mean(qualities)) if len(played) > 1 else qualities[0]
    n_kept = sum(played[binding] for binding in found if found[binding].sla_met)
    optimum, exact = _optimum(game.problem, solution)
    score = WorkflowScore(
        quality,
        optimum,
        deviation(quality, optimum),
        standard_error(qualities),
        len(found) == len(played),
        n_kept == samples,
        n_kept / samples,
        exact,
    )
    if not found:
        return score
    usual = found[max(found, key=played.__getitem__)]
    shared = {field: getattr(usual, field) for field in ("binding", "utility", "qos", "checks")}
    return dataclasses.replace(score, composition=usual.services, **shared)


def _play(policy: Policy, env: Any, seed: int | None) -> tuple[int, ...]:
    observations, infos = env.reset(seed=seed)
    while env.agents:
        observations, _, _, _, infos = env.step(actions_of(policy, observations, infos))
    return tuple(env.unwrapped.game.binding(env.unwrapped.batch.world).tolist())


def _optimum(problem: WorkflowProblem, solution: WorkflowSolution | None) -> tuple[float, bool]:
    if solution is not None:
        if solution.composition and problem.assess(solution.binding).quality != solution.quality:
            raise ValueError("that solution is not one of this env's problem")
        return math.nan if solution.upper_bound is None else solution.upper_bound, solution.exact
    if problem not in _SOLVED:
        _SOLVED[problem] = _optimum(problem, solve(problem))
    return _SOLVED[problem]
