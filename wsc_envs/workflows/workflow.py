"""A whole workflow: its tasks in order, and its branch probabilities and loop counts by name."""

import collections
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from servicezoo_core.checks import choice, number
from servicezoo_core.io import files
from servicezoo_core.io.display import as_png
from servicezoo_core.io.files import FilePath
from servicezoo_core.io.schema import validated
from wsc_envs.workflows.blocks import MAX_TASKS, Block, Choice, Dag, Loop, Task
from wsc_envs.workflows.blocks.tree import as_block, distinct
from wsc_envs.workflows.formats.storage import VERSION, Document, block_as_json, block_from_json
from wsc_envs.workflows.formats.wfformat import read_wfformat

MAX_RUNS = 1e12
MAX_EDGES = 5_000_000
MAX_JSON_BYTES = 128 * 2**20


class Setting(NamedTuple):
    kind: str  # "probability" or "loop"
    name: str  # what `with_settings` knows it by
    value: float
    default: bool  # nobody stated it


class Workflow:
    """A tree of blocks whose tasks have distinct names.

    Attributes:
        tasks: the names, each before those that run after it. Bindings follow this order.
        runs: how often each task runs, in expectation.
    """

    def __init__(self, root: Block | str, name: str = "workflow", *, notes: Iterable[str] = ()) -> None:
        root, self.name, self.notes = as_block(root), str(name), tuple(notes)
        self.tasks = tuple(root.task_names())
        if not 1 <= len(self.tasks) <= MAX_TASKS:
            raise ValueError(f"a workflow needs 1 to {MAX_TASKS:,} tasks, not {len(self.tasks):,}")
        task, uses = collections.Counter(self.tasks).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"the task {task!r} appears {uses} times; rename it, or repeat it with a Loop")
        self.root = _named(root)
        self.index = {task: place for place, task in enumerate(self.tasks)}
        self.runs = [0.0] * len(self.tasks)
        self._count_runs(self.root, 1.0, 1)

    def _count_runs(self, block: Block, expected: float, most: int) -> None:
        if most > MAX_RUNS:
            raise ValueError(f"nested loops run a task more than the limit of {MAX_RUNS:g} times")
        if isinstance(block, Task):
            self.runs[self.index[block.name]] = expected
        elif isinstance(block, Choice):
            for part, chance in block.repeats():
                self._count_runs(part, expected * chance, most)
        else:
            for part, times in block.repeats() if isinstance(block, Loop) else [(p, 1) for p in block.parts]:
                self._count_runs(part, expected * times, most * times)

    def transfers(self) -> dict[tuple[str, str], float | None]:
        """The precedence graph: each pair of tasks of which the second may directly follow the first.

        It covers every branch of a choice, and has no edge back to the start of a loop, so it is acyclic.

        Returns:
            For each (before, after), in the order of `tasks`, the bytes that pass, or None if unknown.

        Examples:
            >>> from wsc_envs.workflows import Dag, Sequence
            >>> Workflow(Sequence("a", Dag("bc", [("b", "c", 512)]))).transfers()
            {('a', 'b'): None, ('b', 'c'): 512.0}
        """
        pairs: list[tuple[int, int]] = []
        data = {}

        def follow(block: Block, last: set[int]) -> set[int]:
            """Link a block to the tasks that ran last, and return those that then have."""
            if isinstance(block, Task):
                pairs.extend((before, self.index[block.name]) for before in last)
                if len(pairs) > MAX_EDGES:
                    raise ValueError(f"the workflow has more than the limit of {MAX_EDGES:,} edges")
                return {self.index[block.name]}
            if isinstance(block, Dag):
                for ends, size in block.data.items():
                    data[tuple(self.index[next(block.parts[end].task_names())] for end in ends)] = size
            after: list[set[int]] = []
            for part, parents in zip(block.parts, block.parents, strict=True):
                after.append(follow(part, set().union(*(after[p] for p in parents)) if parents else last))
            return set().union(*(after[place] for place in block.last)) if after else last

        follow(self.root, set())
        return {(self.tasks[a], self.tasks[b]): data.get((a, b)) for a, b in sorted(pairs)}

    def settings(self) -> list[Setting]:
        """Every branch probability and loop count, and whether it is a default."""
        rows = []
        for block in self.root.walk():
            if isinstance(block, Choice):
                implied = block.stated.count(None) == 1
                for label, chance, stated in zip(
                    block.labels, block.probabilities, block.stated, strict=True
                ):
                    rows.append(
                        Setting(
                            "probability", f"{block.name}/{label}", chance, stated is None and not implied
                        )
                    )
            elif isinstance(block, Loop):
                rows.append(Setting("loop", str(block.name), block.count, block.stated is None))
        return rows

    def with_settings(
        self, probabilities: Mapping[str, float] | None = None, loops: Mapping[str, int] | None = None
    ) -> "Workflow":
        """A copy with other probabilities and counts, by the names that `settings` shows.

        A branch may be named without its choice where that is unambiguous. The other branches of
        its choice share what is left, in their former proportions.
        """
        chances, counts = self._resolved("probability", probabilities), self._resolved("loop", loops)

        def change(block: Block) -> Block:
            if isinstance(block, Loop) and block.name in counts:
                between = block.parts[1] if len(block.parts) > 1 else None
                return Loop(block.parts[0], counts[block.name], between=between, name=block.name)
            return _reweighted(block, chances) if isinstance(block, Choice) else block

        return Workflow(_rebuilt(self.root, change), self.name, notes=self.notes)

    def _resolved(self, kind: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
        what = "branch" if kind == "probability" else kind
        names, result = [row.name for row in self.settings() if row.kind == kind], {}
        for text, value in (given or {}).items():
            if not names:
                raise ValueError(f"cannot set {text!r}: the workflow has no {what}")
            key = " ".join(str(text).split()).casefold()
            found = [name for name in names if f"/{name.casefold()}".endswith(f"/{key}")]
            if len(found) > 1 and text not in names:
                raise ValueError(f"{text!r} could be any of {', '.join(found[:10])}; give the whole name")
            name = found[0] if len(found) == 1 else choice(what, text, names)
            if name in result:
                raise ValueError(f"the {what} {name!r} is set twice")
            result[name] = value
        return result

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the JSON file that `load_workflow` reads."""
        if Path(path).suffix.lower() != ".json":
            raise ValueError(f"{path}: a workflow is saved as JSON, so end the name in .json")
        document = {"format": "servicezoo.workflow", "version": VERSION, **workflow_as_json(self)}
        files.write_text(path, json.dumps(document, indent=1, ensure_ascii=False) + "\n", overwrite=overwrite)

    def __repr__(self) -> str:
        return f"Workflow({self.name!r}, {len(self.tasks):,} tasks)"

    def _repr_png_(self) -> bytes:
        from wsc_envs.workflows.viewer import workflow_figure

        return as_png(workflow_figure(self.root))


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
    document = files.read_json(path, MAX_JSON_BYTES)
    if isinstance(document, dict) and "schemaVersion" in document:
        with files.blaming(path):
            return Workflow(read_wfformat(document), name)
    files.check_format(document, path, "workflow", VERSION)
    del document["format"], document["version"]
    with files.blaming(path):
        return workflow_from_json({"name": name, **document})


def workflow_as_json(workflow: Workflow) -> dict[str, Any]:
    """The keys "name", "notes" and "workflow", which every file of ours that holds a workflow has."""
    return {"name": workflow.name, "notes": list(workflow.notes), "workflow": block_as_json(workflow.root)}


def workflow_from_json(content: Mapping[str, Any]) -> Workflow:
    """The reverse of `workflow_as_json`, with every value checked. Only "workflow" is required."""
    document = validated(Document, content)
    return Workflow(block_from_json(document.workflow), document.name, notes=document.notes)


def _rebuilt(block: Block, change: Callable[[Block], Block]) -> Block:
    """The tree with `change` applied to each block, in the order of `walk`."""
    block = change(block)
    return block._with(parts=tuple(_rebuilt(part, change) for part in block.parts)) if block.parts else block


def _named(root: Block) -> Block:
    """The tree with a name of its own on each choice and loop."""

    def names(kind: type[Choice] | type[Loop]) -> Iterable[str]:
        blocks: list[Any] = [block for block in root.walk() if isinstance(block, kind)]
        return distinct(block.name or f"{kind.__name__.lower()} {n}" for n, block in enumerate(blocks, 1))

    fresh: dict[type, Any] = {Choice: iter(names(Choice)), Loop: iter(names(Loop))}
    return _rebuilt(root, lambda b: b._with(name=next(fresh[type(b)])) if type(b) in fresh else b)


def _reweighted(block: Choice, chances: Mapping[str, float]) -> Choice:
    names = [f"{block.name}/{label}" for label in block.labels]
    given = {
        place: number(f"the probability of {name}", chances[name], 0, 1)
        for place, name in enumerate(names)
        if name in chances
    }
    if not given:
        return block
    others = [place for place in range(len(names)) if place not in given]
    former = sum(block.probabilities[place] for place in others)
    if former and any(block.stated[place] is not None for place in others):
        left = max(1 - sum(given.values()), 0.0)
        given |= {place: left * block.probabilities[place] / former for place in others}
    stated = [given.get(place) for place in range(len(names))]
    return Choice(*block.parts, probabilities=stated, labels=block.labels, name=block.name)
