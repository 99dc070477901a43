"""Turning a flow chart of gateways into nested blocks, by folding its patterns one by one.

Work lies on the edges. Each node either merges several edges into one, or splits one into several.
"""

from typing import Any, NamedTuple

import networkx as nx

from wsc_envs.workflows.blocks.tree import MAX_DEPTH, Block, Choice, Dag, Loop, Parallel, Sequence

AND, XOR, ANY = "parallel", "exclusive", "any"
_SOURCE, _FORK, _SINK = ("", "source"), ("", "fork"), ("", "sink")


class _Branch(NamedTuple):
    steps: list[Block]
    label: str | None = None
    chance: float | None = None

    def block(self) -> Block:
        return self.steps[0] if len(self.steps) == 1 else Sequence(*self.steps)

    def title(self) -> str:
        return self.label or next(self.block().task_names(), "skip")


class FlowGraph:
    """An edge holds one branch, or several that leave its source and are yet to become a block."""

    def __init__(self) -> None:
        self._graph = nx.MultiDiGraph()
        self._keys: list[str] = []

    def _link(self, source: Any, target: Any, *branches: _Branch) -> None:
        self._graph.add_edge(source, target, branches=list(branches) or [_Branch([])])

    def _add(self, key: str, name: str, merge: str, split: str, work: Block | None) -> None:
        self._keys.append(key)
        self._graph.add_node((key, "in"), name=name, kind=merge)
        self._graph.add_node((key, "out"), name=name, kind=split)
        self._link((key, "in"), (key, "out"), _Branch([] if work is None else [work]))

    def add_gateway(self, key: str, name: str, kind: str) -> None:
        self._add(key, name, kind, kind, None)

    def add_step(self, key: str, name: str, work: Block | None) -> None:
        """As in BPMN, a step runs for each flow that arrives, and then starts all that leave."""
        self._add(key, name, XOR, AND, work)

    def add_flow(self, source: str, target: str, label: str | None, chance: float | None) -> None:
        self._link((source, "out"), (target, "in"), _Branch([], label, chance))

    def reduced(self, start: str | None) -> Block:
        """The whole chart as one block. With no start, all that nothing leads to starts at once."""
        self._close(start)
        graph = self._graph
        for _ in range(4 * MAX_DEPTH):  # each pass folds at least one level
            folds = (self._fold_series, self._fold_branches, self._fold_loop, self._fold_merges)
            changes = [fold(node) for fold in folds for node in list(graph) if node in graph]
            if not any(changes) and not self._fold_dags():
                break
        else:
            raise ValueError(f"the workflow is nested past the limit of {MAX_DEPTH} levels")
        if len(graph) > 2:
            names = dict.fromkeys(f"{name!r:.60}" for _, name in graph.nodes(data="name") if name)
            raise ValueError(
                f"the flow around {', '.join(list(names)[:6])} is unstructured, which is not supported. "
                "Close each split with a merge of its own kind, and give each loop one entry and one exit"
            )
        return self._as_one(_SOURCE, self._only(graph.out_edges, _SOURCE)[2]).block()

    def _close(self, start: str | None) -> None:
        """Give the chart one source and one sink, and require that everything lies between them."""
        graph = self._graph
        graph.add_nodes_from([_SOURCE, _FORK], name="", kind=AND)
        graph.add_node(_SINK, name="", kind=ANY)
        self._link(_SOURCE, _FORK)
        for key in self._keys:
            if key == start or (start is None and not graph.in_degree((key, "in"))):
                self._link(_FORK, (key, "in"))
            if not graph.out_degree((key, "out")):
                self._link((key, "out"), _SINK)
        for reached, fault in (
            (nx.descendants(graph, _SOURCE), "cannot be reached from the start"),
            (nx.ancestors(graph, _SINK), "never leads to an end"),
        ):
            for key in self._keys:
                if (key, "in") not in reached:
                    raise ValueError(f"{graph.nodes[key, 'in']['name']!r:.80} {fault}")
        for node, kind in graph.nodes(data="kind"):
            if kind == XOR:
                self._share_out(node)

    def _share_out(self, node: Any) -> None:
        """Where a split states some probabilities, check them and fill in the rest."""
        edges = [branches for _, _, branches in self._graph.out_edges(node, data="branches")]
        stated = [branches[0].chance for branches in edges]
        if len(edges) > 1 and any(chance is not None for chance in stated):
            whole = Choice(
                *[Sequence()] * len(edges), probabilities=stated, name=self._graph.nodes[node]["name"]
            )
            for branches, chance in zip(edges, whole.probabilities, strict=True):
                branches[0] = branches[0]._replace(chance=chance)

    def _kind(self, node: Any) -> str:
        return self._graph.nodes[node]["kind"]

    def _only(self, edges: Any, node: Any) -> Any:
        """The node's one edge of these, as (source, target, branches); None if it has more or none."""
        found = iter(edges(node, data="branches"))
        first = next(found, None)
        return first if next(found, None) is None else None

    def _as_one(self, split: Any, branches: list[_Branch]) -> _Branch:
        if len(branches) == 1:
            return branches[0]
        parts = [branch.block() for branch in branches]
        if self._kind(split) == AND:
            return _Branch([Parallel(*parts)])
        chance = None if branches[0].chance is None else sum(branch.chance or 0 for branch in branches)
        shares = [(branch.chance or 0) / chance for branch in branches] if chance else None
        labels, name = [branch.title() for branch in branches], self._graph.nodes[split]["name"]
        block = Choice(*parts, probabilities=shares, labels=labels, name=name)
        return _Branch([block], " or ".join(labels)[:200], chance)

    def _fold_series(self, node: Any) -> bool:
        before, after = self._only(self._graph.in_edges, node), self._only(self._graph.out_edges, node)
        if before is None or after is None:
            return False
        (source, _, branches), rest = before, self._as_one(node, after[2]).steps
        if rest:
            branches = [self._as_one(source, branches)]
            branches[0].steps.extend(rest)
        self._graph.remove_node(node)
        self._link(source, after[1], *branches)
        return True

    def _fold_branches(self, split: Any) -> bool:
        """Join the edges that run from a split to the same merge."""
        changed = False
        for merge, edges in list(self._graph[split].items()):
            if len(edges) > 1 and self._kind(merge) in (self._kind(split), ANY):
                branches = [branch for edge in edges.values() for branch in edge["branches"]]
                self._graph.remove_edges_from([(split, merge, key) for key in edges])
                self._link(split, merge, *branches)
                changed = True
        return changed

    def _fold_loop(self, merge: Any) -> bool:
        graph, forward = self._graph, self._only(self._graph.out_edges, merge)
        if forward is None:
            return False
        _, split, branches = forward
        if {self._kind(merge), self._kind(split)} != {XOR} or graph.number_of_edges(split, merge) != 1:
            return False
        if graph.in_degree(split) != 1:
            return False
        (edge,) = graph[split][merge].values()
        body, back = self._as_one(merge, branches), self._as_one(split, edge["branches"])
        name = graph.nodes[split]["name"]
        if back.chance is not None:
            raise ValueError(
                f"the loop at {name!r:.80} repeats with a probability, so it has no bound, "
                "which is not supported. Remove the probability, and set a count"
            )
        if not body.steps:  # the test comes first, so the way back is what repeats
            body, back = back, body
        loop = Loop(body.block(), between=back.block() if back.steps else None, name=name)
        branches[:] = [_Branch([loop] if body.steps else [])]
        graph.remove_edge(split, merge)
        return True

    def _fold_merges(self, merge: Any) -> bool:
        """A merge that leads straight into another of its kind is part of that one."""
        graph, onward = self._graph, self._only(self._graph.out_edges, merge)
        if onward is None or len(onward[2]) > 1 or onward[2][0].steps or merge == _SOURCE:
            return False
        target = onward[1]
        kind = XOR if target == _SINK else self._kind(target) if graph.in_degree(target) > 1 else None
        if self._kind(merge) != kind or graph.has_edge(target, merge):
            return False
        for source, _, branches in list(graph.in_edges(merge, data="branches")):
            self._link(source, target, *branches)
        graph.remove_node(merge)
        return True

    def _fold_dags(self) -> bool:
        """Parallel gateways that do not nest still make a DAG, if one way leads in and one out."""
        graph, changed = self._graph, False
        parallel = graph.subgraph(node for node in graph if self._kind(node) == AND and node != _SOURCE)
        for members in list(nx.weakly_connected_components(parallel)):
            region = [node for node in graph if node in members]  # in the file's order
            entries = [edge for edge in graph.in_edges(region) if edge[0] not in members]
            exits = [target for _, target in graph.out_edges(region) if target not in members]
            closed = len(entries) == 1 and (len(exits) == 1 or set(exits) == {_SINK})
            if len(region) > 1 and closed and nx.is_directed_acyclic_graph(graph.subgraph(region)):
                first, dag = entries[0][1], self._dag(region)
                graph.remove_nodes_from(members - {first})
                graph.remove_edges_from(list(graph.out_edges(first, keys=True)))
                self._link(first, exits[0], _Branch([dag]))
                changed = True
        return changed

    def _dag(self, region: list[Any]) -> Dag:
        parts: list[Block] = []
        edges: list[tuple[int, int]] = []
        awaited: dict[Any, set[int]] = {node: set() for node in region}
        for node in nx.lexicographical_topological_sort(self._graph.subgraph(region)):
            for _, target, branches in self._graph.out_edges(node, data="branches"):
                branch, last = self._as_one(node, branches), awaited[node]
                if branch.steps:
                    edges += [(before, len(parts)) for before in last]
                    last = {len(parts)}
                    parts.append(branch.block())
                awaited.setdefault(target, set()).update(last)
        return Dag(parts, edges)
