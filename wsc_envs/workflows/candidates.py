"""Which services may perform which task."""

import collections
import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np

from servicezoo_core.checks import whole
from wsc_envs.catalogs import Catalog, draw_services, load_catalog

DEFAULT_SERVICES = 10
MAX_CANDIDATES = 5_000_000
Function = TypeVar("Function", bound=Callable[..., Any])


def refusing_replay(function: Function) -> Function:
    """Answer the state graphs' `replay=` with the way to use measured times in a workflow."""

    @functools.wraps(function)
    def checked(*arguments: Any, **settings: Any) -> Any:
        if settings.pop("replay", None) is not None:
            raise ValueError(
                "a workflow is bound before anything runs, so there is no call to replay. Make the measured "
                "times its catalog: catalog=load_measurements(path).to_catalog(percentile=95)"
            )
        return function(*arguments, **settings)

    return cast(Function, checked)


def as_catalog(catalog: Any, units: Mapping[str, str] | None = None) -> Catalog | None:
    """What `load_catalog` reads, or None for None."""
    if catalog is None and units:
        raise ValueError("units describe a catalog's columns; give the catalog too")
    return None if catalog is None else load_catalog(catalog, units=units)


def assign_candidates(
    tasks: tuple[str, ...], catalog: Catalog | None, attributes: list[str], n_services: int | None, seed: int
) -> tuple[Catalog, np.ndarray]:
    """The services, grouped by task in the tasks' order, and how many each task has."""
    if catalog is None or catalog.tasks is None:
        each = DEFAULT_SERVICES if n_services is None else n_services
        each = whole(f"n_services, for {len(tasks):,} tasks,", each, 1, MAX_CANDIDATES // len(tasks))
        return draw_services(catalog, each * len(tasks), seed, attributes), np.full(len(tasks), each)
    if n_services is not None:
        raise ValueError("the catalog assigns its services to tasks, so their number cannot be set as well")
    groups = _rows_by_task(tasks, catalog.tasks.tolist())
    return catalog.select(attributes).take(np.concatenate(groups)), np.array(list(map(len, groups)))


def _rows_by_task(tasks: tuple[str, ...], column: list[str]) -> list[list[int]]:
    # Letter case is ignored, unless the workflow itself tells two tasks apart by it.
    fold = str.casefold if len(set(map(str.casefold, tasks))) == len(tasks) else str
    rows = collections.defaultdict(list)
    for row, task in enumerate(column):
        rows[fold(" ".join(task.split()))].append(row)
    missing = [task for task in tasks if fold(task) not in rows]
    if missing:
        raise ValueError(
            f"the catalog has no service for {', '.join(map(repr, missing[:10]))}. "
            f"Its task column names {', '.join(map(repr, list(dict.fromkeys(column))[:10]))}"
        )
    if unused := sorted(rows.keys() - set(map(fold, tasks))):
        names = ", ".join(map(repr, unused[:10]))
        warnings.warn(
            f"the workflow has no task {names}, so those rows of the catalog are left out", stacklevel=2
        )
    return [rows[fold(task)] for task in tasks]
