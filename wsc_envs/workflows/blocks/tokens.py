"""BPMN's token game, played through every outcome, which turns a flow chart into a `Chain`.

The chain's states are the nodes that one token reaches alone, after all earlier work. Between two states
lies an episode, in which several tokens may move. Playing every episode also proves the chart sound.
"""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wsc_envs.workflows.blocks.chain import Chain, Ending, Episode, State, Step
from wsc_envs.workflows.blocks.net import EXCLUSIVE, INCLUSIVE, PARALLEL, Cycle, Net
from wsc_envs.workflows.blocks.tree import MAX_BLOCKS, Block

MAX_OUTCOMES = 4096  # of one episode
CUT_SHORT = (
    "An end event stops parallel branches, whose tasks may or may not have run by then. "
    "They count in full, so runs, times and costs are upper bounds"
)
AWAITED = (
    "A loop starts a branch that it never joins. Each round is taken to wait for that branch, "
    "so the time is an upper bound"
)


class Route(NamedTuple):
    """One thing that a node can do with a token."""

    chance: float
    work: Block | None
    flows: tuple[int, ...]


class Node(NamedTuple):
    join: str  # the kind of gateway as which it takes its tokens
    routes: list[Route]
    stop: str | None = None  # the name of the ending, if it ends the whole chart


class _Token(NamedTuple):
    node: int | None  # where it waits
    flow: int
    last: frozenset[int] = frozenset()  # the episode's parts that it directly follows
    past: int = 0  # a bit for each part that it follows
    merged: int | None = None  # where it passed in the track of another token


@dataclasses.dataclass
class _Play:
    """One outcome of an episode, so far."""

    tokens: list[_Token]
    chance: float = 1.0
    parts: list[tuple[Block, _Token]] = dataclasses.field(default_factory=list)
    fired: set[int] = dataclasses.field(default_factory=set)
    decisions: list[tuple[frozenset[int], _Token]] = dataclasses.field(default_factory=list)
    stops: list[tuple[str, _Token]] = dataclasses.field(default_factory=list)

    def fork(self) -> "_Play":
        return _Play(**{name: copy.copy(value) for name, value in vars(self).items()})

    def follows_all(self, token: _Token) -> bool:
        return token.past + 1 == 1 << len(self.parts)


class TokenGame:
    """Plays a net whose nodes are numbered in forward order.

    Attributes:
        leaving: for each loop that can be reached, by its head, the chance that a round is the last.
        caveats: why the chain gives bounds, if it does.
    """

    def __init__(self, net: Net, nodes: list[Node], laps: Mapping[int, int]) -> None:
        self.net, self.nodes, self.laps, self.rank = net, nodes, laps, net.elimination_rank()
        self.leaving: dict[int, float] = {}
        self.caveats: dict[str, None] = {}
        self._around: list[list[Cycle]] = [[] for _ in nodes]  # the outermost first
        for cycle in net.cycles:
            for node in cycle.members:
                self._around[node].append(cycle)
        self._height = [0] * len(nodes)
        for node in reversed(range(len(nodes))):
            for parent in net.parents(node):
                self._height[parent] = max(self._height[parent], self._height[node] + 1)
        self._loop_routes: dict[tuple[int, int], list[Route]] = {}
        self._moves_left = 50 * MAX_BLOCKS

    def chain(self, start: int = 0, within: Cycle | None = None) -> Chain:
        """The chain from a node; within a loop, each flow out of it is an ending."""
        steps, states, seen = [], [start], {start}
        for state in states:
            for count, step in enumerate(self._episodes(state, within)):
                if count == MAX_OUTCOMES:
                    raise self._too_large(state)
                steps.append(step)
                if isinstance(step.target, int) and step.target not in seen:
                    seen.add(step.target)
                    states.append(step.target)
            if sum(step.work.size for step in steps[-1 - count :] if step.work) > MAX_BLOCKS:
                raise self._too_large(state)
        chain = Chain(steps, self.rank, self.laps)
        for state, chance in chain.leaving.items():
            if chance < 1e-12:
                raise ValueError(f"the loop at {self._title(state)} never ends")
        self.leaving |= chain.leaving
        return chain

    def _episodes(self, origin: int, within: Cycle | None) -> Iterator[Step]:
        first = _Token(origin, -1)
        if self._waits(first, PARALLEL):
            raise self._deadlock(origin, [])
        plays = self._fire(_Play([first]), [first], origin, within)
        while plays:
            play = plays.pop()
            self._moves_left -= 1 + len(play.tokens)
            if self._moves_left < 0:
                raise self._too_large(origin)
            alone = len(play.tokens) == 1 and not play.stops and play.follows_all(play.tokens[0])
            taken = [] if alone else self._enabled(play, within)
            if taken:
                plays += self._fire(play, taken, origin, within)
            else:
                yield self._step(play, origin, within)

    def _waits(self, token: _Token, kind: str) -> bool:
        """Whether it is at a join of this kind."""
        node = token.node
        return (
            node is not None and self.nodes[node].join == kind and len(self.net.arriving[node]) > (node > 0)
        )

    def _parked(self, token: _Token, within: Cycle | None) -> bool:
        """A token goes round a loop, or out of the one being played, only when it is the last."""
        return token.flow in self.net.back or (within is not None and token.node not in within.members)

    def _enabled(self, play: _Play, within: Cycle | None) -> list[_Token]:
        """The tokens that move next. Those nearest an end go first, and inclusive joins last."""
        at: dict[int, dict[int, _Token]] = {}
        for token in play.tokens:
            if token.node is not None and not self._parked(token, within):
                at.setdefault(token.node, {}).setdefault(token.flow, token)
        ready = []
        for node, by_flow in at.items():
            tokens = list(by_flow.values())
            if self._waits(tokens[0], INCLUSIVE):
                ready.append(((1, node), tokens))
            elif not self._waits(tokens[0], PARALLEL):
                ready.append(((0, self._height[node]), tokens[:1]))
            elif len(tokens) == len(self.net.arriving[node]):
                ready.append(((0, self._height[node]), tokens))
        return min(ready, key=lambda pair: pair[0])[1] if ready else []

    def _fire(self, play: _Play, taken: list[_Token], origin: int, within: Cycle | None) -> list[_Play]:
        """Move these tokens through their node, in each way that it can go."""
        node = taken[0].node
        assert node is not None
        for token in taken:
            play.tokens.remove(token)
        passed, routes = frozenset([node]), self.nodes[node].routes
        if self._waits(taken[0], INCLUSIVE) and play.decisions:  # it waited for tokens that turned away, too
            upstream = self.net.upstream([node], origin)
            taken = taken + [token for nodes, token in play.decisions if nodes & upstream]
        cycle = next((one for one in self._around[node] if origin not in one.members), None)
        if cycle is not None:
            passed, routes = cycle.members, self._through(cycle, node, origin)
        token = taken[0]
        for other in taken[1:]:
            token = token._replace(last=token.last | other.last, past=token.past | other.past)
        if token.merged is None and passed & play.fired:
            token = token._replace(merged=node)
        if passed & play.fired and (task := next(_tasks(routes), None)):
            raise self._twice(task, token.merged or node)
        play.fired |= passed
        if (stop := self.nodes[node].stop) is not None:
            play.stops.append((stop, token))
        plays = [*(play.fork() for _ in routes[1:]), play]
        self._moves_left -= (len(routes) - 1) * len(play.fired)
        for one, route in zip(plays, reversed(routes), strict=True):
            one.chance *= route.chance
            after = token
            if route.work is not None:
                place = len(one.parts)
                one.parts.append((route.work, token))
                after = token._replace(last=frozenset([place]), past=token.past | 1 << place)
            if len(routes) > 1:
                one.decisions.append((passed, after))
            for flow in route.flows:
                target = self.net.flows[flow][1]
                if target is not None or within is not None:
                    one.tokens.append(after._replace(node=target, flow=flow))
        return plays

    def _through(self, cycle: Cycle, node: int, origin: int) -> list[Route]:
        """A loop that runs beside other tokens, as one node with a route for each way out."""
        if (cycle.head, node) not in self._loop_routes:
            entries = [
                flow
                for member in cycle.members
                for flow in self.net.arriving[member]
                if self.net.flows[flow][0] not in cycle.members
            ]
            if len(entries) > 1 and any(self.nodes[member].join != EXCLUSIVE for member in cycle.members):
                raise self._tangled(cycle.head, origin)
            chain = self.chain(node, cycle)
            self._loop_routes[cycle.head, node] = [
                Route(*chain.given([ending]), tuple(ending))  # type: ignore[arg-type]
                for ending in chain.endings
            ]
        return self._loop_routes[cycle.head, node]

    def _step(self, play: _Play, origin: int, within: Cycle | None) -> Step:
        """The step of the chain for an episode in which nothing more can move."""
        target: State = Ending()
        if play.stops:
            return self._stopped(play, origin)
        if play.tokens:
            token = play.tokens[0]
            if len(play.tokens) > 1 or not (self._parked(token, within) or play.follows_all(token)):
                parked = [one for one in play.tokens if self._parked(one, within)]
                if parked:
                    raise self._tangled(self.net.flows[parked[0].flow][0], origin)
                raise self._deadlock(token.node or 0, play.tokens)
            if self._waits(token, PARALLEL) and not self._parked(token, within):
                raise self._deadlock(token.node or 0, play.tokens)
            if not play.follows_all(token):
                self.caveats[AWAITED] = None
            inside = token.node is not None and (within is None or token.node in within.members)
            target = token.node if inside and token.node is not None else Ending([token.flow])
        return Step(origin, target, play.chance, _episode(play.parts, range(len(play.parts))))

    def _stopped(self, play: _Play, origin: int) -> Step:
        """What cannot start before a stop is left out. What may or may not is counted, but not awaited."""
        pasts = {token.past for _, token in play.stops}
        pasts = {past for past in pasts if not any(past != other == other & past for other in pasts)}
        stops = [(name, token) for name, token in play.stops if token.past in pasts]
        kept = [
            place
            for place, (_, start) in enumerate(play.parts)
            if not any(start.past & past == past for past in pasts)
        ]
        if len(pasts) > 1 or len(kept) > stops[0][1].past.bit_count():
            self.caveats[CUT_SHORT] = None
        if any(token.flow in self.net.back for token in play.tokens):
            raise self._tangled(play.tokens[0].node or 0, origin)
        last = {place for _, token in stops for place in token.last}
        return Step(origin, Ending(name for name, _ in stops), play.chance, _episode(play.parts, kept, last))

    def _title(self, node: int) -> str:
        return f"{self.net.names[node]!r:.60}"

    def _split_before(self, join: int) -> int:
        """The last node that every way to a join passes."""
        import networkx as nx

        graph = nx.DiGraph(pair for pair in self.net.flows if pair[1] is not None)
        return nx.immediate_dominators(graph, 0).get(join, 0)

    def _deadlock(self, join: int, tokens: list[_Token]) -> ValueError:
        arrived = {token.flow for token in tokens}
        missing = [self.net.flows[flow][0] for flow in self.net.arriving[join] if flow not in arrived]
        upstream = self.net.upstream(missing, self._split_before(join))
        choices = [node for node in sorted(upstream, reverse=True) if len(self.nodes[node].routes) > 1]
        after = f" after {' or '.join(map(self._title, choices[:3]))}" if choices else ""
        return ValueError(
            f"the model can deadlock: the parallel gateway {self._title(join)} waits for a branch that "
            f"may never come{after}. Close each split with a gateway of its own kind, or an inclusive one"
        )

    def _twice(self, task: str, merge: int) -> ValueError:
        return ValueError(
            f"the model can run {task!r:.60} twice: branches that {self._title(self._split_before(merge))} "
            f"starts together meet at {self._title(merge)}, which does not wait for them. "
            "Join them with a parallel or inclusive gateway"
        )

    def _tangled(self, node: int, origin: int) -> ValueError:
        return ValueError(
            f"the loop at {self._title(node)} crosses the branches that {self._title(origin)} starts "
            "together, so the model may deadlock or run a task twice. Keep the loop within one branch, "
            "or join the branches before it goes back"
        )

    def _too_large(self, origin: int) -> ValueError:
        return ValueError(
            f"the branches that {self._title(origin)} starts can combine in too many ways (the limits are "
            f"{MAX_OUTCOMES:,} ways and {MAX_BLOCKS:,} blocks in all). Join each before the next decision"
        )


def _tasks(routes: list[Route]) -> Iterator[str]:
    return (task for route in routes if route.work is not None for task in route.work.task_names())


def _episode(
    parts: list[tuple[Block, _Token]], kept: range | list[int], last: set[int] | None = None
) -> Block | None:
    """The kept parts as a block that ends with `last`; by default, when they all have."""
    moved = {old: new for new, old in enumerate(kept)}
    parents = [tuple(sorted(moved[place] for place in parts[old][1].last)) for old in kept]
    ends = set(moved.values()).difference(*parents) if last is None else {moved[place] for place in last}
    if len(kept) < 2 and len(ends) == len(kept):
        return parts[kept[0]][0] if kept else None
    return Episode((parts[old][0] for old in kept), parents, sorted(ends))
