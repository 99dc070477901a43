"""A spec's grids, expanded into jobs."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from servicezoo_bench.jobs import sources
from servicezoo_bench.jobs.job import FACTORY, Job
from servicezoo_bench.jobs.learners import DEEP_LEARNERS, SB3_LEARNERS, TEAM, team_members
from servicezoo_bench.sweep.inputs import Inputs, Needs, own_name
from servicezoo_bench.sweep.spec import EnvEntry, Experiment, Grid, Settings, Spec
from servicezoo_core.checks import choice

MAX_RUNS = 200_000


class Candidate(NamedTuple):
    """One point of a learner's `tune`."""

    name: str
    trials: list[Job]  # one for each tuning seed
    jobs: list[Job]  # what the cell runs if this point is chosen


@dataclasses.dataclass(frozen=True)
class Cell:
    """One env with one learner in one experiment: a row of its table.

    Attributes:
        entries: The places in the experiment of its env and its learner. The points of a grid share them.
        jobs: One for each seed. With `candidates`, there are none until one of those is chosen.
    """

    experiment: Experiment
    env: str
    learner: str
    entries: tuple[int, int]
    jobs: list[Job]
    candidates: list[Candidate]


class _Point(NamedTuple):
    """One point of an entry's grid."""

    place: int
    entry: Any
    settings: Settings


def _combinations(grid: Grid) -> Iterator[tuple[str, Settings]]:
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        yield ", ".join(f"{key}={value}" for key, value in point.items()), point


def _named_points(kind: str, entries: list[Any]) -> dict[str, _Point]:
    points = {}
    for place, entry in enumerate(entries):
        default = entry.id if isinstance(entry, EnvEntry) else own_name(entry.use)
        for label, point in _combinations(entry.grid):
            name = ", ".join(filter(None, (default if entry.name is None else entry.name, label)))
            if name in points or not name:
                raise ValueError(f"each {kind} needs a name of its own, and {name!r} is not: set its name")
            points[name] = _Point(place, entry, entry.settings | point)
    return points


def _jobs(
    experiment: Experiment, env: _Point, learner: _Point, scored: Settings, seeds: list[int], inputs: Inputs
) -> list[Job]:
    needs, share = Needs(), learner.entry.budget_share
    inputs.env(env.entry.id, needs)
    use = inputs.learner(learner.entry.use, needs)
    for member in team_members(learner.settings).values() if use == TEAM else ():
        inputs.learner(member.get("use", ""), needs)
    traced = bool(needs.modules) or FACTORY in needs.files
    may_use_torch = traced or use in (*DEEP_LEARNERS, *SB3_LEARNERS)
    config = {
        "env": env.entry.id,
        "env_settings": inputs.plain(env.settings, needs),
        "test_settings": inputs.plain(scored, needs),
        "learner": use,
        "learner_settings": inputs.plain(learner.settings, needs),
        "budget": {unit: math.ceil(amount * share) for unit, amount in experiment.budget.items()},
        "evaluations": experiment.evaluations,
        "samples": experiment.samples,
        "modules": needs.modules,
        "code": {"servicezoo": inputs.our_code, "others": sources.digest(needs.code)},
        "versions": sources.versions(*(sources.DEEP_LIBRARIES if may_use_torch else ())),
    }
    return [Job(config | {"seed": seed}, needs.files, traced, tuple(needs.paths)) for seed in seeds]


def _cells(experiment: Experiment, inputs: Inputs, overrides: Settings, offset: int) -> Iterator[Cell]:
    envs, learners = _named_points("env", experiment.envs), _named_points("learner", experiment.learners)
    if experiment.compare is not None:
        choice("learner to compare with", experiment.compare, learners)
    for (env_name, env), (learner_name, learner) in itertools.product(envs.items(), learners.items()):
        entry, changes = env.entry, learner.entry.env
        for key in changes.keys() & entry.grid.keys():
            raise ValueError(f"the learner {learner_name!r} sets {key}, which the env's grid varies")
        for key in overrides.keys() & {*entry.grid, *entry.test, *entry.validation, *changes}:
            raise ValueError(f"the spec varies {key}, so it cannot be set for every env")
        env = env._replace(settings=env.settings | changes | overrides)
        seeds = [seed + offset for seed in experiment.seeds[: learner.entry.max_seeds]]
        candidates = []
        for label, point in _combinations(learner.entry.tune) if learner.entry.tune else ():
            for seed in {*seeds} & {*experiment.tuning.seeds}:
                raise ValueError(f"seed {seed} would be both tuned on and reported: set tuning.seeds apart")
            tried = learner._replace(settings=learner.settings | point)
            trials = _jobs(experiment, env, tried, entry.validation, experiment.tuning.seeds, inputs)
            candidates.append(
                Candidate(label, trials, _jobs(experiment, env, tried, entry.test, seeds, inputs))
            )
        jobs = [] if candidates else _jobs(experiment, env, learner, entry.test, seeds, inputs)
        yield Cell(experiment, env_name, learner_name, (env.place, learner.place), jobs, candidates)


def _size(*grids: Grid) -> int:
    return math.prod(len(values) for grid in grids for values in grid.values())


def _runs(experiment: Experiment) -> int:
    seeds, trials = len(experiment.seeds), len(experiment.tuning.seeds)
    each = sum(_size(one.grid, one.tune) * (seeds + trials * bool(one.tune)) for one in experiment.learners)
    return sum(_size(env.grid) for env in experiment.envs) * each


def plan(spec: Spec, folder: Path, overrides: Settings | None = None, offset: int = 0) -> list[Cell]:
    """Every cell of a spec.

    Args:
        spec: From `parse_spec`.
        folder: Where to look for the files and modules that it names, before the working directory.
        overrides: Settings laid over those of every env.
        offset: Added to every seed that is reported.
    """
    if (runs := sum(map(_runs, spec.experiments))) > MAX_RUNS:
        raise ValueError(f"the grids make {runs:,} runs, past the limit of {MAX_RUNS:,}. Split the spec.")
    inputs = Inputs(folder)
    return [cell for one in spec.experiments for cell in _cells(one, inputs, overrides or {}, offset)]
