"""A whole workflow problem, with its candidates and SLA, in one archive."""

import sys
from typing import Any

import numpy as np

from servicezoo_core.io import files
from servicezoo_core.io.files import FilePath
from servicezoo_core.io.schema import Schema, validated
from wsc_envs.catalogs import Catalog
from wsc_envs.workflows.workflow import workflow_as_json, workflow_from_json

KIND = "workflow-problem"
VERSION = 2  # a reader of 1 would take an expected probability for a geometric mean, and a tiny limit for 0
_ARRAYS = {"values": ("f", 2), "names": ("U", 1), "real": ("b", 1), "counts": ("i", 1)}  # kind, and axes


class _Attribute(Schema):
    name: str
    kind: str
    unit: str | None
    weight: float


class _Header(Schema):
    format: str
    version: int
    name: str
    notes: list[str] | None = None
    workflow: Any
    attributes: list[_Attribute]
    sla: list[str]


def write_problem(problem: Any, path: FilePath, overwrite: bool) -> None:
    header = workflow_as_json(problem.workflow) | {
        "attributes": [
            {"name": one.name, "kind": one.kind, "unit": one.unit, "weight": weight}
            for one, weight in zip(problem.attributes, problem.stated_weights, strict=True)
        ],
        "sla": [bound.exactly() for bound in problem.sla],
    }
    services = problem.services
    arrays = dict(zip(_ARRAYS, (services.values, services.names, services.real, problem.counts), strict=True))
    files.save_archive(path, KIND, VERSION, header, arrays, overwrite=overwrite)


def read_problem(path: FilePath) -> dict[str, Any]:
    """The arguments of `WorkflowProblem` that a file holds."""
    content, arrays = files.load_archive(path, KIND, VERSION)
    with files.blaming(path):
        header = validated(_Header, content)
        workflow = workflow_from_json(
            {key: content[key] for key in ("name", "notes", "workflow") if key in content}
        )
        for name, form in _ARRAYS.items():
            if name not in arrays or (arrays[name].dtype.kind, arrays[name].ndim) != form:
                raise ValueError(f"the file is damaged: its array {name!r} is missing or of another type")
        values, names, real, counts = (arrays[name] for name in _ARRAYS)
        if names.view(np.uint32).max(initial=0) > sys.maxunicode:
            raise ValueError("the file is damaged: its names are not text")
        kinds, units, weights = (
            {one.name: getattr(one, key) for one in header.attributes} for key in ("kind", "unit", "weight")
        )
        if (
            len(counts) != len(workflow.tasks)
            or counts.min() < 1
            or values.shape != (sum(counts.tolist()), len(kinds))
        ):
            raise ValueError("the file is damaged: its candidates do not match its tasks and attributes")
        columns = dict(zip(kinds, values.T, strict=True))
        catalog = Catalog(columns, names, np.repeat(workflow.tasks, counts), units, real)
    return {"workflow": workflow, "catalog": catalog, "sla": header.sla, "weights": weights, "kinds": kinds}
