"""A flow chart, for control flow that does not nest: loops by chance, inclusive gateways, early ends."""

import collections
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from servicezoo_core.checks import choice, number, whole
from wsc_envs.workflows.blocks.chain import Ending
from wsc_envs.workflows.blocks.dag import Graph
from wsc_envs.workflows.blocks.net import EXCLUSIVE, GATEWAYS, INCLUSIVE, PARALLEL, Cycle, Net
from wsc_envs.workflows.blocks.tokens import MAX_OUTCOMES, Node, Route, TokenGame
from wsc_envs.workflows.blocks.tree import MAX_COUNT, Block, checked_name, distinct, shares

DEFAULT_CHANCE = 0.5  # of a flow out of an inclusive gateway
UNCOVERED = 0.01  # the share of a loop's runs that may be longer than its default most


class Gateway(Block):
    """A node of a `Chart` at which flows merge or split, as in BPMN.

    Args:
        name: what flows and settings call it.
        kind: "exclusive" passes each token on, along one flow. "parallel" waits for every flow, and
            takes all. "inclusive" waits for those that can still come, and takes each by its own chance.

    Examples:
        >>> Gateway("notify", "inclusive")
        Gateway('notify', 'inclusive')
    """

    def __init__(self, name: str, kind: str = EXCLUSIVE) -> None:
        super().__init__()
        self.name, self.kind = checked_name("a gateway", name), choice("kind of gateway", kind, GATEWAYS)

    def __repr__(self) -> str:
        return f"Gateway({self.name!r}, {self.kind!r})"


class Terminate(Block):
    """A node that ends its whole `Chart` at once.

    Args:
        name: what flows call it. In an outer chart, a `Flow` with this `on` catches it.

    Examples:
        >>> Terminate("declined")
        Terminate('declined')
    """

    name: str

    def __init__(self, name: str = "terminate") -> None:
        super().__init__()
        self.name = checked_name("an end", name)

    def __repr__(self) -> str:
        return f"Terminate({self.name!r})"


class Flow(NamedTuple):
    """An arrow of a `Chart`. A plain tuple of its first fields will do.

    Args:
        source: a part's name or position.
        target: likewise, or None for an end.
        probability: of being taken at an exclusive or inclusive gateway. Those left as None share what
            the others leave at the first, and have 0.5 at the second.
        label: the branch's name in settings; by default its target's.
        default: at an inclusive gateway, it is taken when no other is. With no such flow, the chances
            are conditional on one at least being taken.
        on: out of an inner chart, it is taken in place of the others after the `Terminate` of this name.

    Examples:
        >>> Flow("paid?", "charge", 0.2, label="no").probability
        0.2
    """

    source: Any
    target: Any
    probability: float | None = None
    label: str | None = None
    default: bool = False
    on: str | None = None


class Split(NamedTuple):
    """The flows among which a gateway chooses."""

    gateway: Gateway
    flows: list[int]
    labels: tuple[str, ...]
    stated: tuple[float | None, ...]
    probabilities: tuple[float, ...]


class Chart(Graph):
    """Parts joined by flows, with the semantics of BPMN. It starts at the first part.

    A part other than a gateway runs for each token that arrives, and then starts all its flows. A chart
    that can deadlock, run a task twice at once, or never end is refused.

    Args:
        parts: tasks, other blocks, and `Gateway` and `Terminate` nodes.
        flows: each a `Flow`, or a tuple such as (source, target) or (source, target, probability).
        most: by the gateway that decides on a loop, the most rounds that a bound on every path covers.
            By default, enough for 99% of the loop's runs. Expectations cover any number of rounds.
        name: what the flows of an outer chart call it.

    Examples:
        >>> from wsc_envs.workflows import Workflow
        >>> flows = [("charge", "paid?"), ("paid?", "charge", 0.2), ("paid?", "ship")]
        >>> Workflow(Chart(["charge", Gateway("paid?"), "ship"], flows)).runs
        [1.25, 1.0]
    """

    levels_used = 3  # itself, its chain and an episode

    def __init__(
        self,
        parts: Iterable[Block | str],
        flows: Iterable[Flow | tuple[Any, ...]] = (),
        *,
        most: Mapping[str | int, int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(parts)
        self.name = None if name is None else checked_name("a chart", name)
        if not self.parts:
            raise ValueError("a chart needs a part to start at")
        given = [self._checked(flow) for flow in flows]
        if not isinstance(most, Mapping | None):
            raise ValueError(f"most must be a dict by gateway, not {most!r:.60}")
        mosts = {self._place(end): rounds for end, rounds in (most or {}).items()}
        net = Net(self._titles(), (flow[:2] for flow in given))
        moved: dict[Any, Any] = {**self._arrange(list(map(net.parents, range(len(self.parts))))), None: None}
        self.flows = tuple(one._replace(source=moved[one.source], target=moved[one.target]) for one in given)
        self.net = net = Net(self._titles(), (flow[:2] for flow in self.flows))
        self.last = sorted(
            {flow.source for flow in self.flows if flow.target is None}
            | {place for place, leaving in enumerate(net.leaving) if not leaving}
        )
        self.splits: dict[int, Split] = {}
        nodes = [self._node(place) for place in range(len(self.parts))]
        laps: dict[int, int] = {}  # filled in below, as the defaults come from the chain
        game = TokenGame(net, nodes, laps)
        self.chain, self.caveats = game.chain(), tuple(game.caveats)

        deciders = {cycle: net.decider(cycle) for cycle in net.cycles}
        self.stated_most = {
            moved[place]: whole(f"the most rounds at {net.names[moved[place]]!r:.60}", rounds, 1, MAX_COUNT)
            for place, rounds in mosts.items()
        }
        for place in self.stated_most.keys() - deciders.values():
            raise ValueError(f"{net.names[place]!r:.60} decides on no loop, so it has no most")
        self.most = dict.fromkeys(sorted(deciders.values()), 1)
        for cycle, place in deciders.items():
            self.most[place] = max(self.most[place], _covering(game.leaving.get(cycle.head, 1.0)))
        self.most |= self.stated_most
        for cycle, place in deciders.items():
            laps[cycle.head] = self.most[place] - (not self._tests_first(cycle))

    def _titles(self) -> list[str]:
        return [part.name or next(part.task_names(), "skip") for part in self.parts]

    def _checked(self, flow: Any) -> Flow:
        if not isinstance(flow, tuple | list) or not 2 <= len(flow) <= len(Flow._fields):
            raise ValueError(f"a flow is a Flow, or a tuple (source, target, ...), not {flow!r:.60}")
        source, target, chance, label, default, on = Flow(*flow)
        return Flow(
            self._place(source),
            None if target is None else self._place(target),
            None if chance is None else number(f"the probability of the flow {flow[:2]!r:.60}", chance, 0, 1),
            None if label is None else checked_name("a branch", label),
            bool(default),
            None if on is None else checked_name("an end", on),
        )

    def _node(self, place: int) -> Node:
        """What a part does with a token."""
        part, leaving, title = self.parts[place], self.net.leaving[place], f"{self.net.names[place]!r:.60}"
        kind = part.kind if isinstance(part, Gateway) else None
        for flow in map(self.flows.__getitem__, leaving):
            if flow.probability not in (None, 1) and kind not in (EXCLUSIVE, INCLUSIVE):
                raise ValueError(
                    f"a flow out of {title} has a probability, so it must leave a gateway that chooses"
                )
            if flow.default and kind != INCLUSIVE:
                raise ValueError(f"a flow out of {title} is a default, so it must leave an inclusive gateway")
            if flow.on and not (isinstance(part, Chart) and flow.on in part.terminations()):
                raise ValueError(f"a flow out of {title} is taken on {flow.on!r:.60}, which is no end of it")
        if isinstance(part, Terminate):
            if leaving:
                raise ValueError(f"{title} ends the chart, so no flow can leave it")
            return Node(EXCLUSIVE, [Route(1.0, None, ())], part.name)
        if isinstance(part, Gateway) and kind != PARALLEL and leaving:
            return Node(part.kind, [route for route in self._choices(part, place) if route.chance])
        if isinstance(part, Chart) and any(self.flows[flow].on for flow in leaving):
            return Node(EXCLUSIVE, self._catches(part, leaving))
        work = part if next(part.task_names(), None) else None
        return Node(kind or EXCLUSIVE, [Route(1.0, work, tuple(leaving))])

    def _choices(self, gateway: Gateway, place: int) -> list[Route]:
        what = f"the gateway {gateway.name!r:.60}"
        defaults = tuple(flow for flow in self.net.leaving[place] if self.flows[flow].default)
        flows = [flow for flow in self.net.leaving[place] if flow not in defaults]
        stated = tuple(self.flows[flow].probability for flow in flows)
        if len(defaults) > 1 or any(self.flows[flow].probability is not None for flow in defaults):
            raise ValueError(f"{what} may have one default flow, whose probability follows from the others'")
        if gateway.kind == EXCLUSIVE or len(flows) + len(defaults) == 1 == len(flows):
            chances = shares(what, stated)
            routes = [Route(chance, None, (flow,)) for flow, chance in zip(flows, chances, strict=True)]
        else:
            chances = tuple(DEFAULT_CHANCE if chance is None else chance for chance in stated)
            routes = _subsets(what, dict(zip(flows, chances, strict=True)), defaults)
        if len(self.net.leaving[place]) > 1:
            labels = distinct(
                one.label or ("end" if one.target is None else self.net.names[one.target])
                for one in map(self.flows.__getitem__, flows)
            )
            self.splits[place] = Split(gateway, flows, labels, stated, chances)
        return routes

    def _catches(self, inner: "Chart", leaving: list[int]) -> list[Route]:
        """The ways on from an inner chart, each with that chart given that it ends so."""
        by_end = collections.defaultdict(list)
        for flow in leaving:
            by_end[self.flows[flow].on].append(flow)
        endings: dict[tuple[int, ...], list[Ending]] = collections.defaultdict(list)
        for ending in inner.chain.endings:
            onward = {tuple(by_end.get(name) or by_end[None]) for name in ending or [None]}  # type: ignore[call-overload]
            if len(onward) > 1:
                names = " and ".join(sorted(f"{name!r:.60}" for name in ending))
                raise ValueError(
                    f"{names} race in parallel branches, so what follows depends on the services' times"
                )
            endings[onward.pop()].append(ending)
        return [Route(*inner.chain.given(ends), flows) for flows, ends in endings.items()]

    def _tests_first(self, cycle: Cycle) -> bool:
        """Whether the loop can be left before any of its tasks has run."""
        node = cycle.head
        while isinstance(self.parts[node], Gateway) and len(self.net.leaving[node]) == 1:
            node = self.flows[self.net.leaving[node][0]].target
            if node == cycle.head:
                break
        return isinstance(self.parts[node], Gateway) and self.net.exits(cycle, node)

    def terminations(self) -> list[str]:
        """The names of its `Terminate` nodes."""
        return [part.name for part in self.parts if isinstance(part, Terminate)]

    def repeats(self) -> list[tuple[Block, float]]:
        return self.chain.repeats()

    def _with(self, **fields: Any) -> Self:
        return type(self)(
            **{
                "parts": self.parts,
                "flows": self.flows,
                "most": self.stated_most,
                "name": self.name,
                **fields,
            }
        )


def _subsets(what: str, chances: dict[int, float], defaults: tuple[int, ...]) -> list[Route]:
    """Each set of flows that an inclusive gateway can take."""
    if 2 ** sum(0 < chance < 1 for chance in chances.values()) > MAX_OUTCOMES:
        raise ValueError(f"{what} has more than the limit of {math.log2(MAX_OUTCOMES):g} optional branches")
    sides = [[side for side in (((flow,), p), ((), 1 - p)) if side[1]] for flow, p in chances.items()]
    routes = [
        Route(math.prod(p for _, p in drawn), None, sum((flows for flows, _ in drawn), ()) or defaults)
        for drawn in itertools.product(*sides)
    ]
    total = sum(route.chance for route in routes if route.flows)
    if not total:
        raise ValueError(f"{what} must take some flow, but each has the probability 0")
    return [route._replace(chance=route.chance / total) for route in routes if route.flows]


def _covering(leaving: float) -> int:
    """The fewest rounds that all but `UNCOVERED` of a loop's runs keep to."""
    if leaving >= 1 - 1e-12:
        return 1
    return min(max(math.ceil(math.log(UNCOVERED) / math.log1p(-leaving) - 1e-9), 2), MAX_COUNT)
