"""The suite's tasks, budgets and seeds. Any change here that moves a score raises `VERSION`."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from servicezoo_core.checks import choice

VERSION = 1
FIXED, UNSEEN = TRACKS = "fixed", "unseen"
SEEDS = 5
TUNING_SEEDS = (1000,)
SPANS = 10  # of the budget, each with a point of the learning curve
TEST_PROBLEMS = 20
QUICK_SEEDS, QUICK_SCALE, QUICK_PROBLEMS = 2, 0.02, 4


@dataclasses.dataclass(frozen=True)
class Task:
    """One task of the suite.

    Attributes:
        name: Its name in commands and reports.
        capability: What it tests.
        track: "fixed" has one problem for each seed, in the index view. "unseen" trains on a pool in the
            candidates view, and scores on another.
        env: The env's id.
        settings: Its keywords.
        steps: The budget, in env steps.
        episode_steps: The length of a typical episode, for schedules that count episodes.
        metric: The sweep metric that is the task's score.
    """

    name: str
    capability: str
    track: str
    env: str
    settings: Mapping[str, Any]
    steps: int
    episode_steps: int
    metric: str = "normalized"

    @property
    def curve_metric(self) -> str:
        return self.metric.removeprefix("late_")

    @property
    def changes(self) -> bool:
        """Whether the problem moves during a run, whose score is then a mean over its second half."""
        return self.metric != self.curve_metric

    def env_entry(self, quick: bool = False) -> dict[str, Any]:
        """The env, as a sweep's spec has it."""
        if self.track == FIXED:
            return {"id": self.env, "settings": {**self.settings, "view": "index"}}
        training = {"view": "candidates", "pool": "train", "pool_size": 4 * QUICK_PROBLEMS if quick else 200}
        test = {"pool": "test", "pool_size": QUICK_PROBLEMS if quick else TEST_PROBLEMS, "problem_seed": 0}
        validation = test | {"problem_seed": TUNING_SEEDS[0]}
        return {
            "id": self.env,
            "settings": {**self.settings, **training},
            "test": test,
            "validation": validation,
        }

    def experiment(self, learners: Sequence[Any], scale: float = 1.0, quick: bool = False) -> dict[str, Any]:
        """The task as one experiment of a sweep's spec."""
        return {
            "name": self.name,
            "envs": [self.env_entry(quick)],
            "learners": list(learners),
            "steps": math.ceil(self.steps * scale),
            # A mean over moments of a changing problem needs more of them than a curve does.
            "evaluations": SPANS * (4 if self.changes and not quick else 1),
            "samples": 1 if quick else 8,
            "metrics": [self.metric],
            "tuning": {"seeds": list(TUNING_SEEDS), "maximize": self.metric},
            "unsupported": "skip",
        }


_ALONE = {"n_agents": 1}  # teammates there would only help to explore
_OWN, _TEAM = {"reward": "individual"}, {"reward": "team"}
_SLA = {"n_agents": 1, "n_tasks": 30, "n_services": 50, "tightness": "tight"}
_CREDIT = {"n_tasks": 24, "rounds": 1, **_TEAM}
_CROWD = {"n_agents": 96, "n_services": 40, **_OWN}
_LATE = "late_normalized"
TASKS = {
    task.name: task
    for task in (
        Task("search", "Exploration", FIXED, "wsc/Composition-v0", {}, 500_000, 50),
        Task("drift", "Adaptation", FIXED, "wsc/dynamic-v0", _ALONE, 600_000, 15, _LATE),
        Task("failure", "Noise", FIXED, "wsc/unreliable-v0", _ALONE, 600_000, 16, _LATE),
        Task(
            "congestion",
            "Breaking symmetry",
            FIXED,
            "wsc/congestion-v0",
            {"n_agents": 16, **_TEAM},
            200_000,
            10,
        ),
        Task("bargain", "Mixed motives", FIXED, "ipa/asymmetric-v0", _OWN, 1_000_000, 15),
        Task("credit", "Credit assignment", FIXED, "wsc/network-v0", _CREDIT, 160_000, 1),
        Task("deception", "Looking ahead", UNSEEN, "wsc/deceptive-v0", _ALONE, 600_000, 12),
        Task("sla", "Constraints", UNSEEN, "wsc/sla-v0", _SLA, 400_000, 30, "normalized_utility"),
        Task("network", "Coordination", UNSEEN, "wsc/network-v0", {"n_tasks": 100, **_OWN}, 16_000, 8),
        Task("marketplace", "Prices and private values", UNSEEN, "wsc/marketplace-v0", _OWN, 60_000, 48),
        Task("crowd", "Scale", UNSEEN, "wsc/marketplace-v0", _CROWD, 8_000, 48),
        Task("hidden", "Memory", UNSEEN, "wsc/hidden_qos-v0", _OWN, 60_000, 48),
    )
}


def chosen_tasks(names: str | Iterable[str] | None) -> list[Task]:
    """The tasks with these names or on these tracks, in the suite's order. A text is split at commas."""
    if names is None:
        return list(TASKS.values())
    listed = names.split(",") if isinstance(names, str) else names
    wanted = {choice("task", str(name).strip().lower(), [*TASKS, *TRACKS]) for name in listed}
    if not wanted:
        raise ValueError(f"name at least one task or track of: {', '.join([*TASKS, *TRACKS])}")
    return [task for task in TASKS.values() if wanted & {task.name, task.track}]
