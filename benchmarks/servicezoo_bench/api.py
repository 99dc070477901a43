"""`bench` and `reproduce`: from a spec to results and their report."""

import os
import platform
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from servicezoo_bench.reporting import Page, identical_note, write_report
from servicezoo_bench.sweep.plan import plan
from servicezoo_bench.sweep.results import Results, load_results
from servicezoo_bench.sweep.runner import Runner
from servicezoo_bench.sweep.spec import SHIPPED, Spec, find_spec, parse_spec, read_spec
from servicezoo_bench.sweep.store import Store, new_index
from servicezoo_core.checks import choice, whole
from servicezoo_core.io.files import FilePath, blaming

__all__ = ["Results", "bench", "load_results", "reproduce", "write_report"]

PAPERS = ("wsc", "ipa")
MAX_WORKERS = 10_000
_NO_FILE = {"dict": "a spec that was given as a dict", "shipped": "the shipped spec of this name"}


def _heading(spec: Spec, quick: bool, ray: bool) -> dict[str, Any]:
    shown = {"name", "about", "metrics", "compare", "panels"}
    return {
        "title": spec.title,
        "description": spec.description,
        "paper": spec.paper,
        "quick": quick,
        "machine": "a Ray cluster" if ray else f"{platform.platform()}, {os.cpu_count()} CPUs",
        "experiments": [one.model_dump(include=shown) | {"budget": one.budget} for one in spec.experiments],
    }


def _source(path: Path | None, folder: Path) -> str:
    """Whose sweep a folder holds: one of `_NO_FILE`, or the way from the folder to a spec file."""
    if path is None or path.parent == SHIPPED:
        return "dict" if path is None else "shipped"
    ends = path.resolve(), folder.resolve()
    return "./" + Path(os.path.relpath(*ends)).as_posix() if ends[0].drive == ends[1].drive else str(ends[0])


def _require_own_folder(store: Store, source: str) -> None:
    """Specs of one name have the same default folder. One that is gone has probably been moved."""
    owner = str(store.header().get("source") or source)
    if owner != source and (owner in _NO_FILE or (store.folder / owner).exists()):
        whose = _NO_FILE.get(owner, os.path.normpath(store.folder / owner))
        raise FileExistsError(f"{store.folder} holds the sweep of {whose}. Name a folder with --out.")


def _warn(results: Results) -> None:
    for group in results.identical:
        warnings.warn(identical_note(group), stacklevel=3)
    trained = (one for one in results.records.values() if one.get("metrics", {}).get("steps"))
    for name in {record["config"]["learner"] for record in trained if record.get("agent") == []}:
        warnings.warn(f"{name} has no method save(path), so its agents were not saved", stacklevel=3)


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
    save_agents: bool = False,
    report: bool | Page = True,
    progress: bool | None = None,
) -> Results:
    """Run what a spec asks for and `out` does not hold yet, then write the report.

    Args:
        spec: A TOML file, the name of a shipped spec, or a dict of the same keys.
        out: The sweep's folder; by default results/NAME.
        workers: The runs at once; by default one for each CPU. With 1, they run in this process.
        ray: The address of a Ray cluster to run on.
        quick: Run the spec's short form, which shows that it works and no more.
        seeds: A count or a list, in place of the spec's.
        seed: Is added to every seed that is reported.
        catalog: A file of services for every env.
        save_agents: Keep each run's final learner, for `Results.load_agent`.
        report: With False, write only the runs and the three CSV files. It is `write_report`'s `page`.
        progress: Whether to show a bar; by default, on a terminal.

    Returns:
        The results. A run that fails raises nothing: see `Results.failed`.

    Examples:
        >>> import tempfile
        >>> from servicezoo_bench import bench
        >>> spec = {"envs": ["wsc/vacation-v0"], "learners": ["q-learning"], "episodes": 500, "seeds": 2}
        >>> results = bench(spec, tempfile.mkdtemp(), workers=1, report=False)
        >>> bool(results.runs["normalized"].mean() > 0.5)
        True
    """
    workers = None if workers is None else whole("workers", workers, 1, MAX_WORKERS)
    seed = whole("seed", seed, 0, 2**31 - 1)
    path = Path("spec") if isinstance(spec, Mapping) else find_spec(spec)
    document = spec if isinstance(spec, Mapping) else read_spec(path)
    store = Store(Path("results", path.stem + "-quick" * quick) if out is None else Path(out))
    source = _source(None if isinstance(spec, Mapping) else path, store.folder)
    overrides = {} if catalog is None else {"catalog": Path(catalog).absolute()}
    runner = Runner(store, workers, ray, save_agents, progress)
    with blaming(path):
        chosen = list(seeds) if isinstance(seeds, Sequence) else seeds
        parsed = parse_spec({"title": path.stem, **document}, quick=quick, seeds=chosen)
        cells = plan(parsed, Path() if path.parent == SHIPPED else path.parent, overrides, seed)
        runner.check(cells)
    with store.locked():
        if out is None:
            _require_own_folder(store, source)
        cells, entries = runner.tune(cells)
        index = new_index(_heading(parsed, quick, ray is not None) | {"source": source, "cells": entries})
        store.begin(index)
        runner.run(cells)
        records = {job.key: runner.records[job.key] for cell in cells for job in cell.jobs}
        results = Results(store.folder, index, records)
        write_report(results, page=report)
    _warn(results)
    return results


def reproduce(
    paper: str,
    out: FilePath | None = None,
    *,
    workers: int | None = None,
    ray: str | None = None,
    quick: bool = False,
    seeds: int | Sequence[int] | None = None,
    seed: int = 0,
    catalog: FilePath | None = None,
    save_agents: bool = False,
    report: bool = True,
    progress: bool | None = None,
) -> Results:
    """Run a paper's experiments, and judge its claims. The other arguments are those of `bench`.

    Args:
        paper: "wsc" (Multi-Sarsa, ICSOC 2014) or "ipa" (the market, AAMAS 2007).

    Returns:
        The results. The verdicts are in the report, and in tables/claims.csv.

    Examples:
        >>> import tempfile
        >>> from servicezoo_bench import reproduce
        >>> results = reproduce("ipa", tempfile.mkdtemp(), quick=True, seeds=1, workers=1, report=False)
        >>> results.runs["status"].tolist()
        ['ok']
    """
    if choice("paper", paper, PAPERS) == "ipa" and catalog is not None:
        raise ValueError("the market has no services, so it takes no catalog")
    return bench(
        SHIPPED / f"{paper}.toml",
        out,
        workers=workers,
        ray=ray,
        quick=quick,
        seeds=seeds,
        seed=seed,
        catalog=catalog,
        save_agents=save_agents,
        report=report,
        progress=progress,
    )
