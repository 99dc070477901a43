"""Turning a flow graph into nested blocks, by folding its patterns one by one. What is left is a `Chart`.

Work lies on the edges. Each node either merges several edges into one, or splits one into several.
"""

from collections.abc import Callable, Iterable
from typing import Any

import networkx as nx

from wsc_envs.workflows.blocks import Block, Chart, Choice, Flow, Gateway, Loop
from wsc_envs.workflows.blocks.net import EXCLUSIVE, INCLUSIVE, PARALLEL
from wsc_envs.workflows.blocks.tree import shares
from wsc_envs.workflows.formats.branches import CATCH, STOP, Branch, as_chart, as_dag, side_by_side

SOURCE, SINK = ("", "source"), ("", "sink")
_DEEPEST_FOLD = 40  # past this, a long run of early ends stays flat, in a chart


class FlowGraph:
    """An edge holds one branch, or several that leave its source and are yet to become a block."""

    def __init__(self) -> None:
        self._graph = nx.MultiDiGraph()
        self._folds = (self._fold_series, self._fold_branches, self._fold_loop, self._fold_merges)
        self._changed: list[set[Any]] = [set() for _ in self._folds]  # the nodes that each has yet to try
        self.add(SOURCE, "start", EXCLUSIVE, drawn=False)
        self.add(SINK, "end", INCLUSIVE)

    def add(self, node: Any, name: str, kind: str, *, drawn: bool = True, **about: Any) -> Any:
        """Add a node. A `CATCH` needs its `work`, and a `STOP` whether anything outside has `caught` it."""
        self._graph.add_node(node, name=name, kind=kind, drawn=drawn, order=len(self._graph), **about)
        return node

    def link(self, source: Any, target: Any, *branches: Branch) -> None:
        self._graph.add_edge(source, target, branches=list(branches) or [Branch([])])
        self._touch(source, target)

    def _touch(self, *nodes: Any) -> None:
        for changed in self._changed:
            changed.update(nodes)

    def _in_order(self, nodes: Any) -> list[Any]:
        about = self._graph.nodes
        return sorted((node for node in nodes if node in about), key=lambda node: about[node]["order"])

    def reduced(self, name: str) -> Block:
        """The whole graph as one block. It is a chart of this name if it has an end that is caught."""
        self._close()
        graph = self._graph
        while any(self._changed) or self._fold_more():
            for fold, changed in zip(self._folds, self._changed, strict=True):
                nodes = self._in_order(changed)
                changed.clear()
                for node in nodes:
                    if node in graph:
                        fold(node)
        _, first, (opening,) = self._only(graph.out_edges, SOURCE)
        if first == SINK:
            return opening.block()
        first = SOURCE if opening.steps else first
        return as_chart(graph, [first, *self._in_order(set(graph) - {first, SOURCE, SINK})], name)

    def _fold_more(self) -> bool:
        """Try what is needed only once no pattern is left, the least drastic first."""
        return (
            self._fold_regions(nx.weakly_connected_components, PARALLEL)
            or self._open_stops()
            or self._fold_regions(nx.strongly_connected_components, EXCLUSIVE, CATCH)
            or self._fold_regions(nx.weakly_connected_components, EXCLUSIVE, CATCH)
        )

    def _close(self) -> None:
        """Require that everything lies between the start and an end."""
        graph = self._graph
        stops = [node for node, kind in graph.nodes(data="kind") if kind == STOP]
        for reached, fault in (
            (_reached(graph, [SOURCE]), "cannot be reached from the start"),
            (_reached(graph.reverse(copy=False), [SINK, *stops]), "never leads to an end"),
        ):
            for node, name in [*graph.nodes(data="name")][2:]:
                if node not in reached:
                    raise ValueError(f"{name!r:.80} {fault}")
        for node, about in graph.nodes(data=True):
            about["whole"] = about["kind"] == INCLUSIVE  # its branches can only be folded all at once
            if about["kind"] == EXCLUSIVE:
                self._share_out(node)

    def _share_out(self, node: Any) -> None:
        """Where a split states some probabilities, check them, and fill in one that follows from the rest."""
        edges = [branches for _, _, branches in self._graph.out_edges(node, data="branches")]
        stated, about = tuple(branches[0].chance for branches in edges), self._graph.nodes[node]
        if len(edges) > 1 and any(chance is not None for chance in stated):
            chances = shares(f"the choice {about['name']!r:.80}", stated)
            about["whole"] = stated.count(None) > 1
            if not about["whole"]:
                for branches, chance in zip(edges, chances, strict=True):
                    branches[0] = branches[0]._replace(chance=chance)

    def _kind(self, node: Any) -> str:
        return self._graph.nodes[node]["kind"]

    def _only(self, edges: Any, node: Any) -> Any:
        """The node's one edge of these, as (source, target, branches); None if it has more or none."""
        found = iter(edges(node, data="branches"))
        first = next(found, None)
        return first if next(found, None) is None else None

    def _as_one(self, split: Any, branches: list[Branch]) -> Branch:
        about = self._graph.nodes[split]
        if len(branches) == 1 or about["kind"] == PARALLEL:
            return side_by_side(branches)
        parts, stated = [branch.block() for branch in branches], [branch.chance for branch in branches]
        if about["kind"] == INCLUSIVE:
            flows = [branch.flow(0, place) for place, branch in enumerate(branches, 1)]
            flows += [Flow(place, None) for place in range(1, len(parts) + 1)]
            return Branch([Chart([Gateway(about["name"], INCLUSIVE), *parts], flows)])
        chance = None if None in stated else sum(filter(None, stated))
        if chance is not None:  # given that one of these is taken
            stated = [(one or 0) / chance if chance else None for one in stated]
        labels = [branch.title() for branch in branches]
        block = Choice(*parts, probabilities=stated, labels=labels, name=about["name"])
        return Branch([block], " or ".join(labels)[:200], chance)

    def _fold_series(self, node: Any) -> None:
        before, after = self._only(self._graph.in_edges, node), self._only(self._graph.out_edges, node)
        if before is None or after is None or self._kind(node) == CATCH:
            return
        (source, _, branches), rest = before, self._as_one(node, after[2]).steps
        if rest:
            branches = [self._as_one(source, branches)]
            branches[0].steps.extend(rest)
        self._graph.remove_node(node)
        self.link(source, after[1], *branches)

    def _fold_branches(self, split: Any) -> None:
        """Join the edges that run from a split to the same merge."""
        graph = self._graph
        for merge, edges in list(graph[split].items()):
            closes = self._kind(merge) in (self._kind(split), INCLUSIVE) and self._kind(split) != CATCH
            if len(edges) > 1 and closes and not (graph.nodes[split]["whole"] and len(graph[split]) > 1):
                branches = [branch for edge in edges.values() for branch in edge["branches"]]
                if all(step.depth < _DEEPEST_FOLD for branch in branches for step in branch.steps):
                    graph.remove_edges_from([(split, merge, key) for key in edges])
                    self.link(split, merge, *branches)

    def _fold_loop(self, merge: Any) -> None:
        """A loop with one way out and no stated probability has a count."""
        graph, forward = self._graph, self._only(self._graph.out_edges, merge)
        if forward is None:
            return
        _, split, branches = forward
        if {self._kind(merge), self._kind(split)} != {EXCLUSIVE} or graph.number_of_edges(split, merge) != 1:
            return
        (edge,) = graph[split][merge].values()
        if (
            graph.in_degree(split) != 1
            or graph.nodes[split]["whole"]
            or edge["branches"][0].chance is not None
        ):
            return
        body, back = self._as_one(merge, branches), self._as_one(split, edge["branches"])
        if not body.steps:  # the test comes first, so the way back is what repeats
            body, back = back, body
        loop = Loop(
            body.block(), between=back.block() if back.steps else None, name=graph.nodes[split]["name"]
        )
        branches[:] = [Branch([loop] if body.steps else [])]
        graph.remove_edge(split, merge)
        self._touch(split, merge)

    def _fold_merges(self, merge: Any) -> None:
        """A merge that leads straight into another of its kind, or to the end, is part of that one."""
        graph, onward = self._graph, self._only(self._graph.out_edges, merge)
        if onward is None or len(onward[2]) > 1 or onward[2][0].steps or merge == SOURCE:
            return
        target, kind = onward[1], self._kind(merge)
        if target == SINK:
            joins = kind in (EXCLUSIVE, INCLUSIVE)
        else:
            alike = kind == self._kind(target) and kind in (EXCLUSIVE, PARALLEL)
            joins = alike and self._only(graph.in_edges, target) is None and not graph.has_edge(target, merge)
        if joins:
            for source, _, branches in list(graph.in_edges(merge, data="branches")):
                self.link(source, target, *branches)
            if graph.nodes[merge]["drawn"] and not graph.nodes[target]["drawn"]:
                graph.nodes[target].update(name=graph.nodes[merge]["name"], drawn=True)
            graph.remove_node(merge)

    def _open_stops(self) -> bool:
        """An end that stops every branch is an ordinary one where there can be no other."""
        graph = self._graph
        forks = [n for n in graph if self._kind(n) in (PARALLEL, INCLUSIVE) and graph.out_degree(n) > 1]
        concurrent = _reached(graph, forks)
        for node, about in graph.nodes(data=True):
            if about["kind"] == STOP and not about["caught"] and node not in concurrent:
                about["kind"] = EXCLUSIVE
                self.link(node, SINK)
        return any(self._changed)

    def _fold_regions(self, components: Callable[[Any], Iterable[set[Any]]], *kinds: str) -> bool:
        """Gateways of one kind that do not nest still make a block, if one way leads in and one out."""
        graph = self._graph
        alike = graph.subgraph(node for node in graph if self._kind(node) in kinds and node != SOURCE)
        for members in list(components(alike)):
            region = self._in_order(members)
            if len(region) == 1 and self._kind(region[0]) != CATCH:
                continue
            entries = [edge for edge in graph.in_edges(region) if edge[0] not in members]
            exits = [target for _, target in graph.out_edges(region) if target not in members]
            if len(entries) != 1 or not (len(exits) == 1 or set(exits) == {SINK}):
                continue
            first = entries[0][1]
            if PARALLEL not in kinds:
                block: Block = as_chart(graph, [first, *(node for node in region if node != first)])
            elif nx.is_directed_acyclic_graph(graph.subgraph(region)):
                block = as_dag(graph, region)
            else:
                continue
            graph.remove_nodes_from(members - {first})
            graph.remove_edges_from(list(graph.out_edges(first, keys=True)))
            graph.nodes[first]["kind"] = EXCLUSIVE
            self.link(first, exits[0], Branch([block]))
        return any(self._changed)


def _reached(graph: nx.MultiDiGraph, sources: list[Any]) -> set[Any]:
    return {node for layer in nx.bfs_layers(graph, sources) for node in layer}
