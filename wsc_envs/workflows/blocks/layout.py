"""Where each task, gateway and arrow of a workflow's picture goes."""

import itertools
from typing import NamedTuple

from wsc_envs.workflows.blocks.tree import Block, Choice, Dag, Loop, Parallel, Task

Point = tuple[float, float]
TASK_WIDTH, TASK_HEIGHT, ROW, GAP = 1.5, 0.62, 0.85, 0.3
_FORK, _LABELLED_FORK, _LOOP_ROOM = 0.35, 0.75, 0.4


class Frame(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    text: str


class Layout:
    """Flow runs to the right. A block is entered at its left edge and left at its right, at mid height."""

    def __init__(self, root: Block) -> None:
        self.tasks: dict[str, Point] = {}  # centres
        self.gateways: list[tuple[Point, str]] = []
        self.lines: list[list[Point]] = []
        self.labels: list[tuple[Point, str]] = []
        self.loops: list[Frame] = []
        self._sizes: dict[int, Point] = {}
        self.width, self.height = self._size(root)
        self._place(root, 0.0, 0.0)

    def _columns(self, block: Block) -> tuple[list[list[int]], float, float]:
        """The positions of the parts in each column, the gap between columns and the margin at each side."""
        places = list(range(len(block.parts)))
        if isinstance(block, Dag):
            return block.layers(), 3 * GAP, _FORK
        if isinstance(block, Parallel | Choice):
            return [places] if places else [], GAP, _LABELLED_FORK if isinstance(block, Choice) else _FORK
        return [[place] for place in places], GAP, GAP / 2 if isinstance(block, Loop) else 0.0

    def _column_size(self, block: Block, column: list[int]) -> Point:
        widths, heights = zip(*(self._size(block.parts[place]) for place in column), strict=True)
        return max(widths), sum(heights)

    def _size(self, block: Block) -> Point:
        if isinstance(block, Task):
            return TASK_WIDTH, ROW
        if id(block) not in self._sizes:
            columns, gap, margin = self._columns(block)
            sizes = [self._column_size(block, column) for column in columns] or [(0.0, ROW / 2)]
            width = sum(width for width, _ in sizes) + gap * (len(sizes) - 1) + 2 * margin
            self._sizes[id(block)] = width, max(h for _, h in sizes) + _LOOP_ROOM * isinstance(block, Loop)
        return self._sizes[id(block)]

    def _place(self, block: Block, x: float, y: float) -> None:
        width, height = self._size(block)
        if isinstance(block, Task):
            self.tasks[block.name] = x + width / 2, y
            return
        columns, gap, margin = self._columns(block)
        spans: dict[int, tuple[Point, Point]] = {}
        left = x + margin
        for column in columns:
            column_width, column_height = self._column_size(block, column)
            top = y + column_height / 2
            for place in column:
                part_width, part_height = self._size(block.parts[place])
                middle, top = top - part_height / 2, top - part_height
                self._place(block.parts[place], left, middle)
                spans[place] = (left, middle), (left + part_width, middle)
            left += column_width + gap
        if isinstance(block, Parallel | Choice | Dag) and spans:
            self._connect_branches(block, spans, (x, y), (x + width, y))
        else:
            points = [(x, y), *itertools.chain(*spans.values()), (x + width, y)]
            self.lines += [points[start : start + 2] for start in range(0, len(points), 2)]
        if isinstance(block, Loop):
            between = f", the last part {block.count - 1}" if len(block.parts) > 1 else ""
            self.loops.append(
                Frame(x, y - height / 2 + 0.1, width, height - 0.15, f"{block.count} times{between}")
            )

    def _connect_branches(
        self, block: Block, spans: dict[int, tuple[Point, Point]], start: Point, end: Point
    ) -> None:
        symbol = "x" if isinstance(block, Choice) else "+"
        self.gateways += [(start, symbol), (end, symbol)]
        parents = block.parents if isinstance(block, Dag) else [()] * len(spans)
        followed = set(itertools.chain(*parents))
        for place, (entry, leaving) in spans.items():
            self.lines += [[spans[parent][1], entry] for parent in parents[place]]
            if not parents[place]:
                self.lines.append([start, (start[0] + 0.2, entry[1]), entry])
            if place not in followed:
                self.lines.append([leaving, (end[0] - 0.2, leaving[1]), end])
            if isinstance(block, Choice):
                self.labels.append(((entry[0] - 0.28, entry[1]), f"{block.probabilities[place]:.2g}"))
