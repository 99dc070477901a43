"""`bench` and `reproduce`: from a spec to results and their report."""

import contextlib
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from servicezoo_bench.report import write_report
from servicezoo_bench.sweep.engines import execute
from servicezoo_bench.sweep.job import Job
from servicezoo_bench.sweep.plan import Cell, plan
from servicezoo_bench.sweep.results import Results, load_results
from servicezoo_bench.sweep.run import check_job
from servicezoo_bench.sweep.spec import SHIPPED, Spec, find_spec, parse_spec, read_spec
from servicezoo_bench.sweep.store import Store
from servicezoo_core.checks import choice, whole
from servicezoo_core.io.files import FilePath
from servicezoo_core.io.progress import progress_bar

__all__ = ["Results", "bench", "load_results", "reproduce", "write_report"]

PAPERS = ("wsc", "ipa")
MAX_WORKERS = 10_000


@contextlib.contextmanager
def _said_of(place: Any, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"{place}: {cause}") from error


def _index(spec: Spec, cells: list[Cell], quick: bool, ray: bool) -> dict[str, Any]:
    shown = {"name", "about", "metrics", "compare", "panels"}
    return {
        "title": spec.title,
        "description": spec.description,
        "paper": spec.paper,
        "quick": quick,
        "machine": "a Ray cluster" if ray else f"{platform.platform()}, {os.cpu_count()} CPUs",
        "experiments": [one.model_dump(include=shown) | {"budget": one.budget} for one in spec.experiments],
        "cells": [
            {"experiment": cell.experiment, "env": cell.env, "learner": cell.learner}
            | {"runs": [(job.config["seed"], job.key) for job in cell.jobs]}
            for cell in cells
        ],
    }


def bench(
    spec: FilePath | Mapping[str, Any],
    out: FilePath | None = None,
    *,
    workers: int | None = None,
    ray: str | None = None,
    quick: bool = False,
    seeds: int | Sequence[int] | None = None,
    seed: int = 0,
    catalog: FilePath | None = None,
    report: bool = True,
    progress: bool | None = None,
) -> Results:
    """Run what a spec asks for and `out` does not hold yet, then write the report.

    Args:
        spec: a TOML file, the name of a shipped spec, or a dict of the same keys.
        out: the sweep's folder; by default results/NAME.
        workers: the runs at once; by default one for each CPU. With 1, they run in this process.
        ray: the address of a Ray cluster to run on.
        quick: run the spec's short form, which shows that it works and no more.
        seeds: a count or a list, in place of the spec's.
        seed: is added to every seed.
        catalog: a file of services for every env.
        report: with False, write only the runs and the three CSV files.
        progress: whether to show a bar; by default, on a terminal.

    A run that fails raises nothing: see `Results.failed`.
    """
    workers = None if workers is None else whole("workers", workers, 1, MAX_WORKERS)
    seed = whole("seed", seed, 0, 2**31 - 1)
    path = Path("spec") if isinstance(spec, Mapping) else find_spec(spec)
    document = spec if isinstance(spec, Mapping) else read_spec(path)
    store = Store(Path("results", path.stem + "-quick" * quick) if out is None else Path(out))
    overrides = {} if catalog is None else {"catalog": Path(catalog).absolute()}
    with _said_of(path, ValueError):
        chosen = list(seeds) if isinstance(seeds, Sequence) else seeds
        parsed = parse_spec({"title": path.stem, **document}, quick=quick, seeds=chosen)
        cells = plan(parsed, Path() if path.parent == SHIPPED else path.parent, overrides, seed)
    pending: dict[str, Job] = {}
    for cell in cells:
        jobs = [job for job in cell.jobs if job.key not in pending and not store.is_done(job.key)]
        if jobs:
            with _said_of(f"{path}: env {cell.env!r} with learner {cell.learner!r}", Exception):
                check_job(jobs[0])
        pending |= {job.key: job for job in jobs}
    store.begin(_index(parsed, cells, quick, ray is not None))
    records = execute(list(pending.values()), workers, ray)
    with contextlib.closing(records), progress_bar(len(pending), progress) as show:
        for done, record in enumerate(records, 1):
            store.save(record)
            show(done)
    results = load_results(store.folder)
    write_report(results, page=report)
    return results


def reproduce(paper: str, out: FilePath | None = None, **options: Any) -> Results:
    """Run the experiments of the "wsc" or the "ipa" paper, and judge its claims. See `bench`."""
    if choice("paper", paper, PAPERS) == "ipa" and options.get("catalog") is not None:
        raise ValueError("the market has no services, so it takes no catalog")
    return bench(SHIPPED / f"{paper}.toml", out, **options)
