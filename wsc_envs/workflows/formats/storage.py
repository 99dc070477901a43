"""Our own JSON form of a workflow's blocks."""

import json
from typing import Any

from pydantic import Field

from servicezoo_core.io.schema import Schema, validated
from wsc_envs.workflows.blocks import Block, Choice, Dag, Loop, Parallel, Sequence, Task
from wsc_envs.workflows.blocks.tree import MAX_DEPTH

VERSION = 2


class Document(Schema):
    """A file's content, below its format and version."""

    name: str = "workflow"
    notes: list[str] = Field(default_factory=list)
    workflow: Any


# Each table checks one level, so that the depth is known before the next is looked at.
class _Sequence(Schema):
    sequence: list[Any]


class _Parallel(Schema):
    parallel: list[Any]


class _Choice(Schema):
    choice: list[Any]
    probabilities: list[float | None] | None = None
    labels: list[str | None] | None = None
    name: str | None = None


class _Loop(Schema):
    loop: Any
    between: Any = None
    count: int | None = None
    name: str | None = None


class _Dag(Schema):
    dag: list[Any]
    edges: list[list[Any]] = Field(default_factory=list)


_TABLES: dict[str, type[Schema]] = {
    "sequence": _Sequence,
    "parallel": _Parallel,
    "choice": _Choice,
    "loop": _Loop,
    "dag": _Dag,
}


def block_from_json(item: Any, depth: int = 0) -> Block:
    if depth > MAX_DEPTH:
        raise ValueError(f"the workflow is nested past the limit of {MAX_DEPTH} levels")
    if isinstance(item, str):
        return Task(item)
    if isinstance(item, list):
        return Sequence(*(block_from_json(part, depth + 1) for part in item))
    kinds = [key for key in item if key in _TABLES] if isinstance(item, dict) else []
    if len(kinds) != 1:
        raise ValueError(
            f"a block is a task's name, a list, or an object with one of the keys {', '.join(_TABLES)}; "
            f"got {json.dumps(item):.80}"
        )
    kind = kinds[0]
    options = dict(validated(_TABLES[kind], item))
    content = options.pop(kind)
    if kind == "loop":
        if options.get("between") is not None:
            options["between"] = block_from_json(options["between"], depth + 1)
        return Loop(block_from_json(content, depth + 1), **options)
    parts = [block_from_json(part, depth + 1) for part in content]
    if kind == "dag":
        return Dag(parts, **options)
    return {"sequence": Sequence, "parallel": Parallel, "choice": Choice}[kind](*parts, **options)


def block_as_json(block: Block) -> Any:
    if isinstance(block, Task):
        return block.name
    parts = [block_as_json(part) for part in block.parts]
    ends = [part if isinstance(part, str) else place for place, part in enumerate(parts)]
    if isinstance(block, Choice):
        stated, labels = list(block.stated), list(block.labels)
        return {"choice": parts, "probabilities": stated, "labels": labels, "name": block.name}
    if isinstance(block, Loop):
        between = {"between": parts[1]} if len(parts) > 1 else {}
        return {"loop": parts[0], **between, "count": block.stated, "name": block.name}
    if isinstance(block, Dag):
        pairs = [(before, after) for after, parents in enumerate(block.parents) for before in parents]
        edges = [[ends[a], ends[b], *([block.data[a, b]] if (a, b) in block.data else [])] for a, b in pairs]
        return {"dag": parts, "edges": edges}
    return {"parallel": parts} if isinstance(block, Parallel) else parts


def load_workflow(path: Any, **options: Any) -> Any:  # until its importers have moved to workflow.py
    from wsc_envs.workflows import workflow

    return workflow.load_workflow(path, **options)
