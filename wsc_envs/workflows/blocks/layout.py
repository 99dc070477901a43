"""Where each task, gateway and arrow of a workflow's picture goes."""

import itertools
import math
from typing import NamedTuple

from wsc_envs.workflows.blocks.chart import Chart, Flow, Gateway, Terminate
from wsc_envs.workflows.blocks.dag import Dag, Graph
from wsc_envs.workflows.blocks.tree import Block, Choice, Instances, Loop, Task

Point = tuple[float, float]
TASK_WIDTH, TASK_HEIGHT, ROW, GAP = 1.5, 0.62, 0.85, 0.3
_FORK, _LABELLED_FORK, _LOOP_ROOM = 0.35, 0.75, 0.4
_LANE = 0.2  # the room for a flow that passes above or below a chart's columns
SYMBOLS = {"exclusive": "x", "parallel": "+", "inclusive": "o"}
STOP, UP, DOWN = "s", "^", "v"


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
        self.marks: list[tuple[Point, str]] = []  # gateways, ends, and the heads of flows that take a lane
        self.lines: list[list[Point]] = []
        self.labels: list[tuple[Point, str]] = []
        self.loops: list[Frame] = []
        self._sizes: dict[int, Point] = {}
        self.width, self.height = self._size(root)
        self._place(root, 0.0, 0.0)

    def _columns(self, block: Block) -> tuple[list[list[int]], float, float]:
        """The positions of the parts in each column, the gap between columns and the margin at each side."""
        places = list(range(len(block.parts)))
        if isinstance(block, Graph):
            return block.layers(), 3 * GAP, _LABELLED_FORK if isinstance(block, Chart) else _FORK
        if block.side_by_side:
            return [places] if places else [], GAP, _LABELLED_FORK if isinstance(block, Choice) else _FORK
        return [[place] for place in places], GAP, GAP / 2 if isinstance(block, Loop) else 0.0

    def _column_size(self, block: Block, column: list[int]) -> Point:
        widths, heights = zip(*(self._size(block.parts[place]) for place in column), strict=True)
        return max(widths), sum(heights)

    def _size(self, block: Block) -> Point:
        if isinstance(block, Task):
            return TASK_WIDTH, ROW
        if isinstance(block, Gateway | Terminate):
            return 0.0, ROW
        if id(block) not in self._sizes:
            columns, gap, margin = self._columns(block)
            sizes = [self._column_size(block, column) for column in columns] or [(0.0, ROW / 2)]
            width = sum(width for width, _ in sizes) + gap * (len(sizes) - 1) + 2 * margin
            room = _LOOP_ROOM * isinstance(block, Loop)
            if isinstance(block, Chart):
                room = _LOOP_ROOM + 2 * _LANE * max(map(abs, _lanes(block).values()), default=0)
            self._sizes[id(block)] = width, max(height for _, height in sizes) + room
        return self._sizes[id(block)]

    def _place(self, block: Block, x: float, y: float) -> None:
        width, height = self._size(block)
        if isinstance(block, Task):
            self.tasks[block.name] = x + width / 2, y
            return
        if isinstance(block, Gateway | Terminate):
            self.marks.append(((x, y), SYMBOLS[block.kind] if isinstance(block, Gateway) else STOP))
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
        if isinstance(block, Chart):
            reach = max(self._column_size(block, column)[1] for column in columns) / 2
            self._connect_flows(block, spans, (x, y), (x + width, y), reach)
        elif (block.side_by_side or isinstance(block, Dag)) and spans:
            self._connect_branches(block, spans, (x, y), (x + width, y))
        else:
            points = [(x, y), *itertools.chain(*spans.values()), (x + width, y)]
            self.lines += [points[start : start + 2] for start in range(0, len(points), 2)]
        if isinstance(block, Loop):
            between = f", the last part {block.count - 1}" if len(block.parts) > 1 else ""
            text = (
                f"{block.count} at once" if isinstance(block, Instances) else f"{block.count} times{between}"
            )
            self.loops.append(Frame(x, y - height / 2 + 0.1, width, height - 0.15, text))

    def _connect_branches(
        self, block: Block, spans: dict[int, tuple[Point, Point]], start: Point, end: Point
    ) -> None:
        symbol = "x" if isinstance(block, Choice) else "+"
        self.marks += [(start, symbol), (end, symbol)]
        last = set(block.last)
        for place, (entry, leaving) in spans.items():
            self.lines += [[spans[parent][1], entry] for parent in block.parents[place]]
            if not block.parents[place]:
                self.lines.append([start, (start[0] + 0.2, entry[1]), entry])
            if place in last:
                self.lines.append([leaving, (end[0] - 0.2, leaving[1]), end])
            if isinstance(block, Choice):
                self.labels.append(((entry[0] - 0.28, entry[1]), f"{block.probabilities[place]:.2g}"))

    def _connect_flows(
        self, chart: Chart, spans: dict[int, tuple[Point, Point]], start: Point, end: Point, reach: float
    ) -> None:
        """A flow to the next column is straight. Any other takes a lane, beyond `reach` from the middle."""
        self.lines.append([start, spans[0][0]])
        lanes, rights = _lanes(chart), [max(spans[part][1][0] for part in layer) for layer in chart.layers()]
        texts = {
            flow: f"{p:.2g}"
            for one in chart.splits.values()
            for flow, p in zip(one.flows, one.probabilities, strict=True)
        }
        for number, flow in enumerate(_drawn_flows(chart)):
            leaving, entry = spans[flow.source][1], end if flow.target is None else spans[flow.target][0]
            clear = rights[chart.levels[flow.source]], leaving[1]  # of the wider parts in its column
            text = texts.get(number) or flow.on or ("else" if flow.default else None)
            line, at = [leaving, clear, entry], ((clear[0] + entry[0]) / 2, (clear[1] + entry[1]) / 2)
            if lane := lanes.get(number):
                height = start[1] + math.copysign(reach, lane) + (lane - math.copysign(0.5, lane)) * _LANE
                out, back = clear[0] + 0.22, entry[0] - 0.22
                line[2:2] = [(out, leaving[1]), (out, height), (back, height), (back, entry[1])]
                at = out + math.copysign(0.3, lane), height
                self.marks.append(((back, entry[1] + math.copysign(0.1, lane)), DOWN if lane > 0 else UP))
            self.lines.append(line)
            self.labels += [(at, text)] if text else []


def _drawn_flows(chart: Chart) -> list[Flow]:
    """A chart's flows, and one to its end from each part at which a branch ends."""
    loose = [
        place
        for place, part in enumerate(chart.parts)
        if not chart.net.leaving[place] and not isinstance(part, Terminate)
    ]
    return [*chart.flows, *(Flow(place, None) for place in loose)]


def _lanes(chart: Chart) -> dict[int, int]:
    """The lane of each flow that passes a column: 1, 2, ... above, or -1, -2, ... below if it goes back."""
    stretches = []
    for number, flow in enumerate(_drawn_flows(chart)):
        source, target = (
            chart.levels[flow.source],
            chart.levels[-1] + 1 if flow.target is None else chart.levels[flow.target],
        )
        if target != source + 1:
            stretches.append(
                (min(source + 1, target), max(source, target - 1), target > source, flow.target, number)
            )
    lanes: dict[int, int] = {}
    shared: dict[tuple[bool, int | None], int] = {}  # flows to one target share a lane
    taken_until: dict[bool, list[int]] = {True: [], False: []}
    for first, last, forward, target, number in sorted(stretches, key=lambda one: (one[0], -one[1])):
        used = taken_until[forward]
        if (forward, target) not in shared:
            lane = shared[forward, target] = next(
                (n for n, until in enumerate(used) if until < first), len(used)
            )
            used[lane : lane + 1] = [last]
        lanes[number] = (shared[forward, target] + 1) * (1 if forward else -1)
    return lanes
