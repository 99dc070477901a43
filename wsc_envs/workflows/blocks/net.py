"""The shape of a flow chart: its nodes by number, its flows, and its loops."""

import collections
from collections.abc import Iterable
from typing import NamedTuple

from wsc_envs.workflows.blocks.tree import MAX_DEPTH

EXCLUSIVE, PARALLEL, INCLUSIVE = GATEWAYS = ("exclusive", "parallel", "inclusive")


class Cycle(NamedTuple):
    """A loop. Without `head`, what is left of its members holds only the loops inside it."""

    head: int
    members: frozenset[int]


class Net:
    """Node 0 is the start. A flow is a pair (source, target), with a target of None at an end."""

    def __init__(self, names: list[str], flows: Iterable[tuple[int, int | None]]) -> None:
        self.names, self.flows = names, list(flows)
        self.leaving: list[list[int]] = [[] for _ in names]  # each node's flows, by number
        self.arriving: list[list[int]] = [[] for _ in names]
        for flow, (source, target) in enumerate(self.flows):
            self.leaving[source].append(flow)
            if target is not None:
                self.arriving[target].append(flow)
        self.cycles = self._cycles()  # each before those inside it
        self.back = {
            flow
            for head, members in self.cycles
            for flow in self.arriving[head]
            if self.flows[flow][0] in members
        }

    def _cycles(self) -> list[Cycle]:
        import networkx as nx

        graph = nx.DiGraph(pair for pair in self.flows if pair[1] is not None)
        graph.add_node(0)
        met = {node: turn for turn, node in enumerate([0, *(node for _, node in nx.bfs_edges(graph, 0))])}
        for node, name in enumerate(self.names):
            if node not in met:
                raise ValueError(f"{name!r:.80} cannot be reached from the start")
        cycles, waiting = [], collections.deque([(graph, 0)])
        while waiting:
            inside, depth = waiting.popleft()
            for members in nx.strongly_connected_components(inside):
                head = min(members, key=met.__getitem__)
                if len(members) > 1 or graph.has_edge(head, head):
                    if depth == MAX_DEPTH:
                        raise ValueError(f"the loops are nested past the limit of {MAX_DEPTH} levels")
                    cycles.append(Cycle(head, frozenset(members)))
                    inner = [(a, b) for a in members for b in inside[a] if b in members and b != head]
                    waiting.append((nx.DiGraph(inner), depth + 1))
        return cycles

    def parents(self, node: int) -> set[int]:
        """The nodes that lead here, but for those that lead back."""
        return {self.flows[flow][0] for flow in self.arriving[node] if flow not in self.back}

    def upstream(self, nodes: Iterable[int], first: int = 0) -> set[int]:
        """These nodes and all that lead forward to them, from number `first` on."""
        found = set(nodes)
        waiting = list(found)
        while waiting:
            new = {node for node in self.parents(waiting.pop()) if node >= first} - found
            found |= new
            waiting += new
        return found

    def exits(self, cycle: Cycle, node: int) -> bool:
        return any(self.flows[flow][1] not in cycle.members for flow in self.leaving[node])

    def decider(self, cycle: Cycle) -> int:
        """The node that names a loop: its last split that sends back to the head, or else out of it."""
        splits = [node for node in cycle.members if len(self.leaving[node]) > 1]
        returning = {self.flows[flow][0] for flow in self.arriving[cycle.head]}
        return max(
            splits, key=lambda node: (node in returning, self.exits(cycle, node), node), default=cycle.head
        )

    def elimination_rank(self) -> list[int]:
        """Each node's turn: forward, with a loop's head just after the rest of its loop."""
        keys = [(node, 0) for node in range(len(self.names))]
        for head, members in self.cycles:
            keys[head] = max(members), len(members)
        turns = {key: turn for turn, key in enumerate(sorted(keys))}
        return [turns[key] for key in keys]
