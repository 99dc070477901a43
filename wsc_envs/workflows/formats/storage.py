"""Opening a workflow file of any format, and writing our own."""

import json
from pathlib import Path
from typing import Any

from servicezoo_core.checks import choice
from servicezoo_core.io import files
from servicezoo_core.io.files import FilePath
from wsc_envs.workflows.blocks import MAX_DEPTH, Block, Choice, Dag, Loop, Parallel, Sequence, Task
from wsc_envs.workflows.formats.wfformat import read_wfformat
from wsc_envs.workflows.workflow import Workflow

VERSION = 1
MAX_FILE_BYTES = 128 * 2**20
_OPTIONS = {
    "sequence": (),
    "parallel": (),
    "choice": ("probabilities", "labels", "name"),
    "loop": ("count", "between", "name"),
    "dag": ("edges",),
}


def load_workflow(path: FilePath, *, process: str | None = None) -> Workflow:
    """Read BPMN 2.0 (.bpmn, .bpmn2 or .xml), or JSON in WfFormat 1.5 or our own format.

    Args:
        process: the id or name of the one to read, where a BPMN file has several.
    """
    name, suffix = Path(path).stem, Path(path).suffix.lower()
    if suffix in (".bpmn", ".bpmn2", ".xml"):
        from wsc_envs.workflows.formats.bpmn import MAX_XML_BYTES, read_bpmn

        data = files.read_bytes(path, MAX_XML_BYTES)
        with files.blaming(path):
            return Workflow(read_bpmn(data, process), name)
    if suffix != ".json":
        Path(path).stat()  # a missing file is the likelier mistake
        raise ValueError(f"{path}: a workflow file's name ends in .bpmn, .bpmn2, .xml or .json")
    if process is not None:
        raise ValueError(f"{path}: only BPMN files have processes to choose from")
    document = files.read_json(path, MAX_FILE_BYTES)
    if isinstance(document, dict) and "schemaVersion" in document:
        with files.blaming(path):
            return Workflow(read_wfformat(document), name)
    files.check_format(document, path, "workflow", VERSION)
    with files.blaming(path):
        for key in document:
            choice("key", key, ("format", "version", "name", "workflow"))
        return Workflow(block_from_json(document.get("workflow")), document.get("name", name))


def block_from_json(item: Any, depth: int = 0) -> Block:
    if depth > MAX_DEPTH:
        raise ValueError(f"the workflow is nested past the limit of {MAX_DEPTH} levels")
    if isinstance(item, str):
        return Task(item)
    if isinstance(item, list):
        return Sequence(*(block_from_json(part, depth + 1) for part in item))
    kinds = [key for key in item if key in _OPTIONS] if isinstance(item, dict) else []
    if len(kinds) != 1:
        raise ValueError(
            f"a block is a task's name, a list, or an object with one of the keys {', '.join(_OPTIONS)}; "
            f"got {json.dumps(item):.80}"
        )
    kind = kinds[0]
    options = {choice(f"key of a {kind}", key, (kind, *_OPTIONS[kind])): value for key, value in item.items()}
    content = options.pop(kind)
    if kind == "loop":
        if options.get("between") is not None:
            options["between"] = block_from_json(options["between"], depth + 1)
        return Loop(block_from_json(content, depth + 1), **options)
    if not isinstance(content, list) or not isinstance(options.get("edges", []), list):
        raise ValueError(f"a {kind} holds lists; got {json.dumps(item):.80}")
    parts = [block_from_json(part, depth + 1) for part in content]
    if kind == "dag":
        return Dag(parts, **options)
    return {"sequence": Sequence, "parallel": Parallel, "choice": Choice}[kind](*parts, **options)


def block_as_json(block: Block) -> Any:
    if isinstance(block, Task):
        return block.name
    parts = [block_as_json(part) for part in block.parts]
    if isinstance(block, Choice):
        return {"choice": parts, "probabilities": block.stated, "labels": block.labels, "name": block.name}
    if isinstance(block, Loop):
        between = {"between": parts[1]} if len(parts) > 1 else {}
        return {"loop": parts[0], **between, "count": block.stated, "name": block.name}
    if isinstance(block, Dag):
        ends = [part if isinstance(part, str) else place for place, part in enumerate(parts)]
        edges = [
            [ends[before], end]
            for end, parents in zip(ends, block.parents, strict=True)
            for before in parents
        ]
        return {"dag": parts, "edges": edges}
    return {"parallel": parts} if isinstance(block, Parallel) else parts


def save_workflow(workflow: Workflow, path: FilePath, overwrite: bool) -> None:
    if Path(path).suffix.lower() != ".json":
        raise ValueError(f"{path}: a workflow is saved as JSON, so end the name in .json")
    header = {"format": "servicezoo.workflow", "version": VERSION, "name": workflow.name}
    text = json.dumps({**header, "workflow": block_as_json(workflow.root)}, indent=1, ensure_ascii=False)
    files.write_text(path, text + "\n", overwrite=overwrite)
