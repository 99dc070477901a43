"""Blocks whose parts are joined by arrows."""

import graphlib
from collections.abc import Iterable
from typing import Any

from servicezoo_core.checks import number, whole
from wsc_envs.workflows.blocks.tree import Block, Task


class Graph(Block):
    """Parts joined by arrows. They are kept in order of the longest chain before each, its level."""

    def __init__(self, parts: Iterable[Block | str]) -> None:
        super().__init__(parts)
        self._places: dict[str | None, list[int]] = {}
        for place, part in enumerate(self.parts):
            self._places.setdefault(part.name, []).append(place)

    def _place(self, end: Any) -> int:
        """The position, among the parts as given, of an arrow's end."""
        if not isinstance(end, str):
            return whole("the position at an edge's end", end, 0, len(self.parts) - 1)
        places = self._places.get(" ".join(end.split()), [])
        places = [place for place in places if isinstance(self.parts[place], Task)] or places
        if len(places) != 1:
            fault = "names several parts; give a position" if places else "is not among the parts"
            raise ValueError(f"an edge refers to {end!r:.80}, which {fault}")
        return places[0]

    def _arrange(self, before: list[set[int]]) -> dict[int, int]:
        """Sort the parts, given those before each, and return where each has gone."""
        level: dict[int, int] = {}
        try:
            for place in graphlib.TopologicalSorter(dict(enumerate(before))).static_order():
                level[place] = max((level[source] + 1 for source in before[place]), default=0)
        except graphlib.CycleError as error:
            cycle = " -> ".join(f"{self.parts[place]!r:.60}" for place in error.args[1][:10])
            raise ValueError(f"the tasks form a cycle: {cycle}") from None
        order = sorted(range(len(before)), key=level.__getitem__)
        moved = {old: new for new, old in enumerate(order)}
        self.parts = tuple(self.parts[old] for old in order)
        self.levels = tuple(level[old] for old in order)
        self.parents = tuple(tuple(sorted(moved[source] for source in before[old])) for old in order)
        del self._places
        return moved

    def layers(self) -> list[list[int]]:
        """The positions of the parts, grouped by level."""
        layers: list[list[int]] = [[] for _ in set(self.levels)]
        for place, level in enumerate(self.levels):
            layers[level].append(place)
        return layers


class Dag(Graph):
    """All its parts run, each once those before it have ended.

    Args:
        parts: tasks or blocks.
        edges: pairs (before, after), each end a part's name or position. An edge between two tasks may
            add the bytes that it carries.

    Examples:
        >>> Dag(["report", "fetch", "index"], [("fetch", "report"), ("index", "report", 2048)])
        Dag('fetch', 'index', 'report')
    """

    def __init__(self, parts: Iterable[Block | str], edges: Iterable[Iterable[Any]] = ()) -> None:
        super().__init__(parts)
        before: list[set[int]] = [set() for _ in self.parts]
        data: dict[tuple[int, int], float] = {}
        for edge in edges:
            if not isinstance(edge, tuple | list) or len(edge) not in (2, 3):
                raise ValueError(
                    f"an edge is a pair (before, after), or (before, after, bytes), not {edge!r:.60}"
                )
            source, target = map(self._place, edge[:2])
            before[target].add(source)
            if len(edge) == 3 and edge[2] is not None:
                if not all(isinstance(self.parts[end], Task) for end in (source, target)):
                    raise ValueError(f"only an edge between two tasks carries bytes, not {edge!r:.60}")
                size = number("an edge's bytes", edge[2], 0)
                if data.setdefault((source, target), size) != size:
                    raise ValueError(f"the edge {edge[:2]!r:.60} is given twice, with different bytes")
        moved = self._arrange(before)
        self.data = {(moved[source], moved[target]): size for (source, target), size in data.items()}
