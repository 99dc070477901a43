"""Reading the task graph of a WfFormat 1.5 or 1.6 instance (WfCommons)."""

import collections
import math
from typing import Any

from pydantic import ConfigDict, Field

from servicezoo_core.io.schema import Schema, validated
from wsc_envs.workflows.blocks import MAX_TASKS, Dag

VERSIONS = ("1.5", "1.6")


class _Table(Schema):
    model_config = ConfigDict(extra="ignore")  # an instance holds much that we do not use


class _Task(_Table):
    id: str
    parents: list[str]
    children: list[str]
    inputFiles: list[str] = Field(default_factory=list)
    outputFiles: list[str] = Field(default_factory=list)


class _File(_Table):
    id: str
    sizeInBytes: float | None = Field(None, ge=0, le=1e100)


class _Specification(_Table):
    tasks: list[_Task] = Field(min_length=1, max_length=MAX_TASKS)
    files: list[_File] = Field(default_factory=list)


class _Workflow(_Table):
    specification: _Specification


class _Instance(_Table):
    workflow: _Workflow


def read_wfformat(document: dict[str, Any]) -> Dag:
    """The tasks, named by their ids. An edge counts whether its parent or its child lists it."""
    if (version := str(document["schemaVersion"])) not in VERSIONS:
        raise ValueError(
            f"WfFormat {version:.20} is not supported; convert the file to {' or '.join(VERSIONS)}"
        )
    specification = validated(_Instance, document).workflow.specification
    tasks, places = specification.tasks, dict[str, int]()
    for place, task in enumerate(tasks):
        if places.setdefault(task.id, place) != place:
            raise ValueError(f"two tasks have the id {task.id!r:.80}")

    def relatives(task: _Task, key: str) -> list[int]:
        for other in getattr(task, key):
            if other not in places:
                raise ValueError(f"the {key} of {task.id!r:.80} include {other!r:.80}, which is no task's id")
        return [places[other] for other in getattr(task, key)]

    edges: set[tuple[int, int]] = set()
    for place, task in enumerate(tasks):
        edges.update((parent, place) for parent in relatives(task, "parents"))
        edges.update((place, child) for child in relatives(task, "children"))
    return Dag(places, _with_bytes(edges, specification))


def _with_bytes(edges: set[tuple[int, int]], specification: _Specification) -> list[tuple[Any, ...]]:
    """Each edge with the size of the files that its parent writes and its child reads, if all are known."""
    listed = collections.defaultdict(set)
    for file in specification.files:
        listed[file.id].add(file.sizeInBytes)
    sizes = {key: size for key, (size, *others) in listed.items() if size is not None and not others}
    written = [set(task.outputFiles) for task in specification.tasks]
    read = [set(task.inputFiles) for task in specification.tasks]
    result: list[tuple[Any, ...]] = []
    for parent, child in edges:
        passed = written[parent] & read[child]
        known = sizes and sizes.keys() >= passed
        result.append((parent, child, math.fsum(sizes[key] for key in passed) if known else None))
    return result
