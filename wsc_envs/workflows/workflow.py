"""A whole workflow: its tasks in order, and its branch probabilities and loop counts by name."""

import collections
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from servicezoo_core.io import files
from servicezoo_core.io.display import as_png
from servicezoo_core.io.files import FilePath
from servicezoo_core.io.schema import validated
from wsc_envs.workflows.blocks import MAX_TASKS, Block, Chart, Dag, Gateway, Task, Terminate
from wsc_envs.workflows.blocks.settings import Setting, changed, listed, named
from wsc_envs.workflows.blocks.tree import as_block
from wsc_envs.workflows.formats.storage import VERSION, Document, block_as_json, block_from_json
from wsc_envs.workflows.formats.wfformat import read_wfformat

MAX_RUNS = 1e12
MAX_EDGES = 5_000_000
MAX_JSON_BYTES = 128 * 2**20


class Workflow:
    """A process model: a tree of blocks whose tasks have distinct names.

    Args:
        root: a block, or one task's name.
        name: for titles and files.
        notes: sentences that whoever reads its results should see.

    Attributes:
        tasks: the names, each before those that run after it. Bindings follow this order.
        runs: how often each task runs, in expectation.
        exact: False where what runs depends on timing, so that runs, times and costs are upper bounds.
        notes: those given, and the reason wherever it is not exact.

    Examples:
        >>> from wsc_envs.workflows import Choice, Loop, Sequence
        >>> trip = Workflow(Sequence(Loop("quote", 3), Choice("flight", "train")))
        >>> trip.tasks, trip.runs
        (('quote', 'flight', 'train'), [3.0, 0.5, 0.5])
    """

    def __init__(self, root: Block | str, name: str = "workflow", *, notes: Iterable[str] = ()) -> None:
        root, self.name = as_block(root), str(name)
        self.tasks = tuple(root.task_names())
        if not 1 <= len(self.tasks) <= MAX_TASKS:
            raise ValueError(f"a workflow needs 1 to {MAX_TASKS:,} tasks, not {len(self.tasks):,}")
        task, uses = collections.Counter(self.tasks).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"the task {task!r} appears {uses} times; rename it, or repeat it with a Loop")
        self.root, self.stated_notes = (
            named(root),
            (notes,) if isinstance(notes, str) else tuple(map(str, notes)),
        )
        caveats: dict[str, None] = {}
        for block in self.root.walk():
            if isinstance(block, Chart):
                caveats |= dict.fromkeys(block.caveats)
            elif node := next((part for part in block.parts if isinstance(part, Gateway | Terminate)), None):
                raise ValueError(f"{node!r:.80} must be a part of a Chart, not of a {type(block).__name__}")
        self.exact, self.notes = not caveats, (*self.stated_notes, *caveats)
        self.index = {task: place for place, task in enumerate(self.tasks)}
        self.runs = [0.0] * len(self.tasks)
        self._count_runs(self.root, 1.0, 1.0)

    def _count_runs(self, block: Block, expected: float, most: float) -> None:
        if most > MAX_RUNS:
            raise ValueError(f"nested loops run a task more than the limit of {MAX_RUNS:g} times")
        if isinstance(block, Task):
            self.runs[self.index[block.name]] += expected
        for part, times in block.repeats():
            self._count_runs(part, expected * times, most * max(times, 1))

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
        """Every branch probability, loop count and loop's most.

        Returns:
            A row for each, with its kind, name and value, and whether that is an assumed default.

        Examples:
            >>> from wsc_envs.workflows import Loop
            >>> Workflow(Loop("poll", name="polling")).settings()
            [Setting(kind='loop', name='polling', value=2, default=True)]
        """
        return list(listed(self.root))

    def with_settings(
        self, probabilities: Mapping[str, float] | None = None, loops: Mapping[str, int] | None = None
    ) -> "Workflow":
        """A copy with other numbers, by the names that `settings` shows.

        Args:
            probabilities: by branch, which may be named without its choice where that is unambiguous.
                The other branches of an exclusive choice share what is left, in their former proportions.
            loops: each loop's count, or its most if it repeats by chance.

        Returns:
            The new workflow.

        Examples:
            >>> from wsc_envs.workflows import Choice
            >>> Workflow(Choice("flight", "train")).with_settings({"train": 0.75}).runs
            [0.25, 0.75]
        """
        return Workflow(changed(self.root, probabilities, loops), self.name, notes=self.stated_notes)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the JSON file that `load_workflow` reads; see there for an example.

        Args:
            path: a name that ends in .json.
            overwrite: replace a file that exists.
        """
        if Path(path).suffix.lower() != ".json":
            raise ValueError(f"{path}: a workflow is saved as JSON, so end the name in .json")
        document = {"format": "servicezoo.workflow", "version": VERSION, **workflow_as_json(self)}
        files.write_text(path, json.dumps(document, indent=1, ensure_ascii=False) + "\n", overwrite=overwrite)

    def __repr__(self) -> str:
        return f"Workflow({self.name!r}, {len(self.tasks):,} tasks)"

    def _repr_png_(self) -> bytes:
        from wsc_envs.workflows.viewer import workflow_figure

        return as_png(workflow_figure(self.root))


def load_workflow(
    path: FilePath, *, process: str | None = None, simulation: FilePath | None = None
) -> Workflow:
    """Read BPMN 2.0, WfFormat 1.5 or 1.6, or our own JSON.

    Args:
        path: a .bpmn, .bpmn2, .xml or .json file.
        process: where several pools of a BPMN file hold tasks, a pool's name, or a process's name or id.
        simulation: for a BPMN file, the JSON file of Prosimos that holds its branch probabilities.

    Returns:
        The workflow. Its `settings()` mark each number that had to be assumed, and its `notes` the rest.

    Examples:
        >>> import tempfile
        >>> from wsc_envs.workflows import Sequence
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     Workflow(Sequence("pay", "ship"), "shop").save(f"{folder}/shop.json")
        ...     load_workflow(f"{folder}/shop.json")
        Workflow('shop', 2 tasks)
    """
    name, suffix = Path(path).stem, Path(path).suffix.lower()
    if suffix in (".bpmn", ".bpmn2", ".xml"):
        from wsc_envs.workflows.formats.bpmn import read_bpmn

        root, notes = read_bpmn(path, process, simulation)
        with files.blaming(path):
            return Workflow(root, name, notes=notes)
    if suffix != ".json":
        Path(path).stat()  # a missing file is the likelier mistake
        raise ValueError(f"{path}: a workflow file's name ends in .bpmn, .bpmn2, .xml or .json")
    if process is not None or simulation is not None:
        raise ValueError(f"{path}: only BPMN files have processes to choose from, or a simulation file")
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
    return {
        "name": workflow.name,
        "notes": list(workflow.stated_notes),
        "workflow": block_as_json(workflow.root),
    }


def workflow_from_json(content: Mapping[str, Any]) -> Workflow:
    """The reverse of `workflow_as_json`, with every value checked. Only "workflow" is required."""
    document = validated(Document, content)
    return Workflow(block_from_json(document.workflow), document.name, notes=document.notes)
