"""Bringing a sweep's folder up to date: check, tune, and run what it lacks."""

import contextlib
import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from servicezoo_bench.jobs.job import Job, Record
from servicezoo_bench.jobs.metrics import known_metrics
from servicezoo_bench.jobs.sources import DATA
from servicezoo_bench.jobs.worker import check_job
from servicezoo_bench.sweep.engines import execute
from servicezoo_bench.sweep.plan import Candidate, Cell
from servicezoo_bench.sweep.stamps import Stamps
from servicezoo_bench.sweep.store import Store
from servicezoo_core.checks import UnsupportedEnv, choice
from servicezoo_core.io.progress import progress_bar

_GOALS = ("normalized", "quality", "vs_random", "greedy_return")  # by default, the first that trials have


@contextlib.contextmanager
def _said_of(cell: Cell) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"env {cell.env!r} with learner {cell.learner!r}: {cause}") from error


def _batches(cell: Cell) -> list[list[Job]]:
    """The cell's jobs, in lists that differ only by seed."""
    return [jobs for one in cell.candidates for jobs in (one.trials, one.jobs)] or [cell.jobs]


def _runs(jobs: Iterable[Job]) -> list[tuple[int, str]]:
    return [(job.config["seed"], job.key) for job in jobs]


class Runner:
    """Runs planned cells into one folder: `check`, and then, within `store.locked()`, `tune` and `run`.

    Args:
        store: The folder.
        workers: The runs at once; by default one for each CPU.
        ray: The address of a Ray cluster to run on.
        save_agents: Whether each reported run keeps its final learner.
        progress: Whether to show a bar; by default, on a terminal.
    """

    def __init__(
        self,
        store: Store,
        workers: int | None = None,
        ray: str | None = None,
        save_agents: bool = False,
        progress: bool | None = None,
    ) -> None:
        self._store, self._workers, self._ray, self._progress = store, workers, ray, progress
        self._save_agents, self._stamps = save_agents, Stamps()
        self._unsupported: dict[str, str] = {}  # the reason, by key
        self.records: dict[str, Record] = {}  # those that this call has made, or has found to be up to date

    def _is_done(self, job: Job, needs_agent: bool = False) -> bool:
        if job.key not in self.records and (record := self._store.load(job.key)) and record["status"] == "ok":
            used = record.get("dependencies", {})
            if not job.traced or (used.get("stamp") and used["stamp"] == self._stamps.of(used)):
                self.records[job.key] = record
        found = self.records.get(job.key)
        return bool(found and (found["status"] != "ok" or not needs_agent or self._store.has_agent(found)))

    def check(self, cells: Sequence[Cell]) -> None:
        """Refuse what cannot work, before anything is run or written."""
        known = set(known_metrics())
        for cell in cells:
            for jobs in _batches(cell):
                if all(map(self._is_done, jobs)):
                    known.update(self.records[jobs[0].key].get("definitions", ()))
                    continue
                with _said_of(cell):
                    try:
                        known.update(check_job(jobs[0]))
                    except UnsupportedEnv as error:
                        if cell.experiment.unsupported == "fail":
                            raise
                        self._unsupported |= {job.key: str(error) for job in jobs}
        for cell in cells:
            tuning = cell.experiment.tuning
            for name in filter(None, (*cell.experiment.metrics, tuning.maximize, tuning.minimize)):
                choice("metric", name, sorted(known))

    def _keep(self, job: Job, record: Record, may_skip: bool) -> None:
        if record["status"] == "unsupported" and not may_skip:
            record["status"] = "failed"
        if record.get("dependencies"):
            record["dependencies"]["stamp"] = self._stamps.of(record["dependencies"])
        data = {name: contents for name, contents in job.files.items() if name.startswith(f"{DATA}/")}
        self.records[job.key] = self._store.save(record, data)

    def _run(self, planned: Iterable[tuple[Cell, list[Job]]], save_agents: bool) -> None:
        pending: dict[str, tuple[Job, bool]] = {}
        for cell, jobs in planned:
            may_skip = cell.experiment.unsupported == "skip"
            for job in jobs:
                if job.key in self._unsupported:
                    self._keep(job, job.without_result("unsupported", self._unsupported[job.key]), may_skip)
                elif not self._is_done(job, save_agents):
                    pending[job.key] = dataclasses.replace(job, save_agent=save_agents), may_skip
        records = execute([job for job, _ in pending.values()], self._workers, self._ray)
        with contextlib.closing(records), progress_bar(len(pending), self._progress) as show:
            for done, record in enumerate(records, 1):
                job, may_skip = pending[record["key"]]
                self._keep(job, record, may_skip)
                show(done)

    def _mean(self, candidate: Candidate, metric: str) -> float | None:
        """None unless every trial has a value: a mean of those that did not fail would flatter."""
        values = [self.records[job.key].get("metrics", {}).get(metric) for job in candidate.trials]
        return None if None in values else math.fsum(values) / len(values)

    def _choose(self, cell: Cell) -> tuple[Cell, dict[str, Any]]:
        goal, candidates = cell.experiment.tuning, cell.candidates
        names = [name for name in (goal.maximize, goal.minimize) if name] or _GOALS
        metric = next(
            (n for n in names if any(self._mean(one, n) is not None for one in candidates)), names[0]
        )
        means = {one.name: self._mean(one, metric) for one in candidates}
        scored = {name: mean for name, mean in means.items() if mean is not None}
        name = (min if goal.minimize else max)(scored, key=scored.__getitem__, default=None)
        jobs = next((one for one in candidates if one.name == name), candidates[0]).jobs
        if name is None:
            trial = self.records[candidates[0].trials[0].key]
            status = "unsupported" if trial["status"] == "unsupported" else "failed"
            reason = f"no point of tune has a {metric} on every tuning seed. {trial.get('error', '')}".strip()
            # Keys of their own, so that no run with these settings is taken for the tuned one, or is lost.
            jobs = [Job(job.config | {"tuning": status}) for job in jobs]
            for job in jobs:
                self._keep(job, job.without_result(status, reason), True)
        tried = [{"name": one.name, "runs": _runs(one.trials), "mean": means[one.name]} for one in candidates]
        return dataclasses.replace(cell, jobs=jobs), {"metric": metric, "chosen": name, "candidates": tried}

    def tune(self, cells: Sequence[Cell]) -> tuple[list[Cell], list[dict[str, Any]]]:
        """Run the trials. Returns the cells, each now with its jobs, and their entries for the index."""
        self._run(((cell, one.trials) for cell in cells for one in cell.candidates), False)
        settled = [self._choose(cell) if cell.candidates else (cell, None) for cell in cells]
        entries = [
            {"experiment": cell.experiment.name, "env": cell.env, "learner": cell.learner}
            | {"runs": _runs(cell.jobs), "entries": cell.entries, "tuning": tuning}
            for cell, tuning in settled
        ]
        return [cell for cell, _ in settled], entries

    def run(self, cells: Sequence[Cell]) -> None:
        """Run each job of these cells that has no result that is up to date. `records` then has them all."""
        self._run(((cell, cell.jobs) for cell in cells), self._save_agents)
