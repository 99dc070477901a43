"""What lies on a flow graph's edges, and the blocks that whole regions of one become."""

from typing import Any, NamedTuple

import networkx as nx

from wsc_envs.workflows.blocks import Block, Chart, Dag, Flow, Gateway, Parallel, Sequence, Terminate
from wsc_envs.workflows.blocks.net import EXCLUSIVE, PARALLEL

# Beside the gateways: a chart whose ends lead different ways, and an end that stops every branch.
CATCH, STOP = "catch", "stop"


class Branch(NamedTuple):
    steps: list[Block]
    label: str | None = None
    chance: float | None = None
    default: bool = False
    on: str | None = None  # as a `Flow`'s
    towards: str | None = None  # the element that the flow was drawn to

    def block(self) -> Block:
        return self.steps[0] if len(self.steps) == 1 else Sequence(*self.steps)

    def title(self, empty: str | None = None) -> str:
        return self.label or next(
            (task for step in self.steps for task in step.task_names()), empty or "skip"
        )

    def flow(self, source: int, target: int | None, *, labelled: bool = True) -> Flow:
        label = self.title(self.towards) if labelled else None
        return Flow(source, target, self.chance, label, self.default, self.on)


def side_by_side(branches: list[Branch]) -> Branch:
    return branches[0] if len(branches) == 1 else Branch([Parallel(*(one.block() for one in branches))])


def as_dag(graph: nx.MultiDiGraph, region: list[Any]) -> Dag:
    """An acyclic region of parallel gateways."""
    parts: list[Block] = []
    edges: list[tuple[int, int]] = []
    awaited: dict[Any, set[int]] = {node: set() for node in region}
    for node in nx.lexicographical_topological_sort(graph.subgraph(region)):
        for _, target, branches in graph.out_edges(node, data="branches"):
            branch, last = side_by_side(branches), awaited[node]
            if branch.steps:
                edges += [(before, len(parts)) for before in last]
                last = {len(parts)}
                parts.append(branch.block())
            awaited.setdefault(target, set()).update(last)
    return Dag(parts, edges)


def as_chart(graph: nx.MultiDiGraph, region: list[Any], name: str | None = None) -> Chart:
    """Any region that is entered at its first node. An edge out of it is an end."""
    parts: list[Block] = []
    flows: list[Flow] = []
    places: dict[Any, int] = {}

    def added(part: Block) -> int:
        parts.append(part)
        return len(parts) - 1

    edges = {node: [edge[1:] for edge in graph.out_edges(node, data="branches")] for node in region}
    for node in region:
        about = graph.nodes[node]
        if about["kind"] in (CATCH, STOP):
            places[node] = added(about["work"] if about["kind"] == CATCH else Terminate(about["name"]))
            continue
        (target, (branch, *others)), *more = edges[node]
        if not about["drawn"] and not others and not more and branch.steps:  # an activity merges by itself
            places[node], edges[node] = added(branch.block()), [(target, [Branch([])])]
        else:
            places[node] = added(Gateway(about["name"], about["kind"]))
    for node in region:
        kind = graph.nodes[node]["kind"]
        for target, branches in edges[node]:
            end = places.get(target)
            if kind == PARALLEL:
                branches = [side_by_side(branches)]
            if len(branches) > 1 and end is not None and graph.nodes[target]["kind"] != EXCLUSIVE:
                flows.append(Flow(len(parts), end))  # they have already merged into one flow
                end = added(Gateway(graph.nodes[node]["name"]))
            chooses = kind not in (PARALLEL, CATCH) and len(branches) * len(edges[node]) > 1
            for branch in branches:
                first = added(branch.block()) if branch.steps else end
                flows.append(branch.flow(places[node], first, labelled=chooses))
                if branch.steps:
                    flows.append(Flow(first, end))
    return Chart(parts, flows, name=name)
