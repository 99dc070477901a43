"""The baselines' results, which ship with the package, and the sweeps that make them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from servicezoo_bench.api import bench
from servicezoo_bench.jobs.envs import game_in, registration
from servicezoo_bench.task_suite.outcomes import Outcome, outcomes_of, scored
from servicezoo_bench.task_suite.protocol import (
    FIXED,
    SEEDS,
    TASKS,
    TUNING_SEEDS,
    VERSION,
    Task,
    chosen_tasks,
)
from servicezoo_core.checks import choice
from servicezoo_core.family import family_of
from servicezoo_core.io.files import FilePath, blaming, check_format, read_json, write_text
from servicezoo_core.io.schema import Schema, validated

SHIPPED = Path(__file__).with_name("reference.json")
FORMAT_VERSION = 1
RANDOM, RULE, PAPER = "random", "best-rule", " (paper)"
_TEMPORAL_DIFFERENCE = "q-learning", "sarsa", "multi-sarsa", "multi-q"
DEEP = "ippo", "mappo"
TABULAR = *_TEMPORAL_DIFFERENCE, "prioritized-sweeping"
_FROM_PAPERS = [name + PAPER for name in (*_TEMPORAL_DIFFERENCE, "joint-q-learning")]
BASELINES = RANDOM, RULE, *_FROM_PAPERS, *TABULAR, *DEEP
_LEARNER_TUNING_SEEDS = *TUNING_SEEDS, 1001, 1002  # seeds differ about as much as settings do

Reference = dict[str, dict[str, Outcome]]  # by baseline and task


class _File(Schema):
    format: str
    version: int
    protocol: int
    baselines: dict[str, dict[str, Outcome]]


def load_reference(path: FilePath = SHIPPED) -> Reference:
    """The outcome of each baseline on each task."""
    document = read_json(path)
    check_format(document, path, "suite-reference", FORMAT_VERSION)
    with blaming(path):
        stored = validated(_File, document)
        if stored.protocol != VERSION:
            raise ValueError(f"these results are of version {stored.protocol} of the suite, not {VERSION}")
    return stored.baselines


def _save(reference: Reference, path: FilePath) -> None:
    """One line for each baseline and task, so that a change shows where it lies."""
    parts = []
    for name in filter(reference.__contains__, BASELINES):
        lines = [
            f'  "{task}": {reference[name][task].model_dump_json(exclude_defaults=True)}'
            for task in scored(reference[name], TASKS)
        ]
        parts.append(f" {json.dumps(name)}: {{\n" + ",\n".join(lines) + "\n }")
    head = f'"format": "servicezoo.suite-reference", "version": {FORMAT_VERSION}, "protocol": {VERSION}'
    write_text(path, f'{{{head}, "baselines": {{\n' + ",\n".join(parts) + "\n}}\n", overwrite=True)


def _search(name: str, task: Task) -> dict[str, Any]:
    """A learner's fixed settings, and three values of the one that matters most."""
    if name in DEEP:
        # A learning rate that falls to 0 cannot follow a change, and a large batch leaves few updates for it.
        settings: dict[str, Any] = {"num_envs": 64, "anneal": False} if task.changes else {}
        if task.name == "drift":  # the best services keep changing, so the policy must forget
            settings |= {"weight_decay": 1.0, "learning_rate": 0.03, "gamma": 0.5}
        entropy = [0.2, 0.05, 0.5] if task.track == FIXED else [0.05, 0.02, 0.1]
        return {"settings": settings, "tune": {"entropy": entropy}}
    if name not in _TEMPORAL_DIFFERENCE and task.name == "bargain":  # curious clients never clear a market
        return {"settings": {"gamma": 0.9, "curiosity": 0.0}, "tune": {"optimism": [2.0, 0.5, 0.0]}}
    own = {"own_reward": True} if task.name == "congestion" else {}  # its info has each agent's own part
    if name not in _TEMPORAL_DIFFERENCE:
        return {"settings": own, "tune": {"curiosity": [1.0, 0.25, 0.0]}}
    falling = {"start": 1.0, "end": 0.01, "episodes": task.steps // task.episode_steps}
    # A lone agent may explore to the end. In a team that misleads the rest, and stops a market clearing.
    epsilon = {"congestion": falling, "credit": falling, "bargain": 0.1}.get(task.name, 0.5)
    settings = {"gamma": 0.9 if task.name == "bargain" else 0.99, "epsilon": epsilon, "share_table": False}
    settings |= {"exploration": "epsilon-greedy"} | ({"target": "expected"} if name.endswith("sarsa") else {})
    # One reward for 24 agents is mostly noise to each.
    alpha = [0.001, 0.003, 0.01] if task.name == "credit" else [0.03, 0.2, 1.0]
    return {"settings": settings | own, "tune": {"alpha": alpha}}


def _rules(task: Task) -> list[str]:
    env = registration(task.env).make(**task.env_entry(quick=True)["settings"])
    offered = family_of(env).baselines_for(game_in(env))  # type: ignore[union-attr]
    return [name for name, baseline in offered.items() if not baseline.reads_problem]


def _best_rules(tasks: list[Task], folder: Path, **options: Any) -> dict[str, str]:
    """Each task's best rule, chosen on the seeds and problems on which the learners are tuned."""
    experiments = [task.experiment(_rules(task)) for task in tasks]
    for env in (one["envs"][0] for one in experiments):
        env["test"] = env.get("validation", {})
    tried = outcomes_of(bench({"experiments": experiments}, folder, seeds=TUNING_SEEDS, **options))
    return {
        task.name: max(
            (sum(one[task.name].scores), rule) for rule, one in tried.items() if scored(one, [task.name])
        )[1]
        for task in tasks
    }


def _learner(name: str, task: Task, rules: Mapping[str, str]) -> dict[str, Any]:
    use = {RANDOM: "random-agent", RULE: rules.get(task.name)}.get(name, name.removesuffix(PAPER))
    if name == RANDOM and task.track != FIXED:  # it learns nothing, and plays features slowly
        return {"use": use, "name": name, "budget_share": 0.001}
    return {"use": use, "name": name} | (_search(name, task) if name in (*TABULAR, *DEEP) else {})


def make_reference(
    path: FilePath = SHIPPED,
    out: FilePath = "results/suite-reference",
    *,
    tasks: str | Iterable[str] | None = None,
    baselines: Iterable[str] = BASELINES,
    workers: int | None = None,
    ray: str | None = None,
) -> Reference:
    """Tune and run baselines, and put their results in `path`. Those that it has of others stay."""
    chosen, names = chosen_tasks(tasks), [choice("baseline", name, BASELINES) for name in baselines]
    reference = load_reference(path) if Path(path).exists() else {}
    options: dict[str, Any] = {"workers": workers, "ray": ray, "report": False}
    rules = _best_rules(chosen, Path(out, "rules"), **options) if RULE in names else {}
    experiments = []
    for task in chosen:
        able = [name for name in names if task.track == FIXED or name in (RANDOM, RULE, *DEEP)]
        if able:
            experiments.append(task.experiment([_learner(name, task, rules) for name in able]))
            experiments[-1]["tuning"]["seeds"] = list(_LEARNER_TUNING_SEEDS)
    if not experiments:
        raise ValueError("the tabular learners take only the fixed track")
    results = bench({"experiments": experiments}, Path(out, "baselines"), seeds=SEEDS, **options)
    faults = []
    for name, outcomes in outcomes_of(results).items():
        faults += [f"{name} on {task}: {one.reason}" for task, one in outcomes.items() if one.status != "ok"]
        reference[name] = reference.get(name, {}) | outcomes
    if faults:
        raise ValueError(f"{path} is unchanged, as some runs have no result. {'; '.join(faults)}")
    _save(reference, path)
    return reference
