"""Our own JSON form of a workflow's blocks."""

import json
from typing import Any

from pydantic import Field

from servicezoo_core.io.schema import Schema, validated
from wsc_envs.workflows.blocks import (
    Block,
    Chart,
    Choice,
    Dag,
    Flow,
    Gateway,
    Instances,
    Loop,
    Parallel,
    Sequence,
    Task,
    Terminate,
)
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


class _Instances(Schema):
    instances: Any
    count: int | None = None
    name: str | None = None


class _Gateway(Schema):
    gateway: str
    kind: str = "exclusive"


class _Terminate(Schema):
    terminate: str


class _Flow(Schema):
    source: str | int
    target: str | int | None
    probability: float | None = None
    label: str | None = None
    default: bool = False
    on: str | None = None


class _Most(Schema):
    at: str | int
    rounds: int


class _Chart(Schema):
    chart: list[Any]
    flows: list[_Flow] = Field(default_factory=list)
    most: list[_Most] = Field(default_factory=list)
    name: str | None = None


_TABLES: dict[str, type[Schema]] = {
    "sequence": _Sequence,
    "parallel": _Parallel,
    "choice": _Choice,
    "loop": _Loop,
    "dag": _Dag,
    "instances": _Instances,
    "chart": _Chart,
    "gateway": _Gateway,
    "terminate": _Terminate,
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
    if kind in ("gateway", "terminate"):
        return Gateway(content, **options) if kind == "gateway" else Terminate(content)
    if kind in ("loop", "instances"):
        if options.get("between") is not None:
            options["between"] = block_from_json(options["between"], depth + 1)
        return (Loop if kind == "loop" else Instances)(block_from_json(content, depth + 1), **options)
    parts = [block_from_json(part, depth + 1) for part in content]
    if kind == "chart":
        flows, most = [Flow(**dict(flow)) for flow in options["flows"]], options["most"]
        return Chart(parts, flows, most={one.at: one.rounds for one in most}, name=options["name"])
    if kind == "dag":
        return Dag(parts, **options)
    return {"sequence": Sequence, "parallel": Parallel, "choice": Choice}[kind](*parts, **options)


def block_as_json(block: Block) -> Any:
    if isinstance(block, Task):
        return block.name
    if isinstance(block, Gateway):
        return {"gateway": block.name, "kind": block.kind}
    if isinstance(block, Terminate):
        return {"terminate": block.name}
    parts = [block_as_json(part) for part in block.parts]
    ends = [part if isinstance(part, str) else place for place, part in enumerate(parts)]
    if isinstance(block, Choice):
        stated, labels = list(block.stated), list(block.labels)
        return {"choice": parts, "probabilities": stated, "labels": labels, "name": block.name}
    if isinstance(block, Instances):
        return {"instances": parts[0], "count": block.stated, "name": block.name}
    if isinstance(block, Chart):
        flows = [
            {"source": ends[flow.source], "target": None if flow.target is None else ends[flow.target]}
            | {
                key: getattr(flow, key)
                for key, usual in Flow._field_defaults.items()
                if getattr(flow, key) is not usual
            }
            for flow in block.flows
        ]
        most = [{"at": ends[place], "rounds": rounds} for place, rounds in block.stated_most.items()]
        return {"chart": parts, "flows": flows, "most": most, "name": block.name}
    if isinstance(block, Loop):
        between = {"between": parts[1]} if len(parts) > 1 else {}
        return {"loop": parts[0], **between, "count": block.stated, "name": block.name}
    if isinstance(block, Dag):
        pairs = [(before, after) for after, parents in enumerate(block.parents) for before in parents]
        edges = [[ends[a], ends[b], *([block.data[a, b]] if (a, b) in block.data else [])] for a, b in pairs]
        return {"dag": parts, "edges": edges}
    return {"parallel": parts} if isinstance(block, Parallel) else parts
