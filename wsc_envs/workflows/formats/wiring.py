"""How tokens pass a BPMN node: its merge, its attached events and its flows, as nodes of a flow graph."""

import math
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from wsc_envs.workflows.blocks import Block, Chart
from wsc_envs.workflows.blocks.net import EXCLUSIVE, INCLUSIVE, PARALLEL
from wsc_envs.workflows.formats.branches import CATCH, STOP, Branch
from wsc_envs.workflows.formats.elements import MODEL, kind_of, label_of, name_of, title
from wsc_envs.workflows.formats.events import interrupts
from wsc_envs.workflows.formats.flow import SINK, SOURCE, FlowGraph
from wsc_envs.workflows.formats.probabilities import ROUNDING, Probabilities

GATEWAYS = {
    "exclusiveGateway": EXCLUSIVE,
    "parallelGateway": PARALLEL,
    "inclusiveGateway": INCLUSIVE,
    "eventBasedGateway": EXCLUSIVE,
}
TERMINATE = "terminate"


class Arrow(NamedTuple):
    flow: Element
    target: Element


class Attached(NamedTuple):
    """An event on an activity's boundary, or one that starts an event subprocess."""

    event: Element
    name: str
    carrier: Element  # of its probability
    ending: str | None  # the end inside the activity that triggers it; with none, chance does


def _at(element: Element, role: str = "in") -> tuple[str, str, int]:
    return element.get("id", ""), role, id(element)


class Wiring:
    """One process or subprocess, in a flow graph of its own, or `inside` that of the scope around it."""

    def __init__(
        self,
        probabilities: Probabilities,
        scope: Element,
        *,
        outermost: bool = False,
        inside: "Wiring | None" = None,
    ) -> None:
        self.probabilities, self.scope, self.outermost = probabilities, scope, outermost
        self.shared = inside is not None
        self.graph: FlowGraph = inside.graph if inside else FlowGraph()
        self.entry: Any = _at(scope) if inside else SOURCE
        self.end: Any = self.graph.add(_at(scope, "end"), name_of(scope), INCLUSIVE) if inside else SINK
        self.escapes: list[tuple[Any, str]] = []  # if inside: each node that stops it, with its ending
        self.forks = False  # it may have several tokens

    def add(self, nodes: list[Element]) -> None:
        for node in nodes:
            kind = GATEWAYS.get(kind_of(node))
            self.graph.add(_at(node), name_of(node), kind or EXCLUSIVE, drawn=kind is not None)
            self.graph.add(_at(node, "out"), name_of(node), kind or PARALLEL)

    def start(self, starts: list[Element], carriers: list[Element] | None) -> None:
        """Each start event begins a run of its own. With none, all the nodes that nothing leads to begin."""
        fork = self.graph.add(_at(self.scope, "start"), "start", PARALLEL if carriers is None else EXCLUSIVE)
        self.graph.link(self.entry, fork)
        self.forks |= carriers is None and len(starts) > 1
        chances: list[float | None] = [None] * len(starts)
        if carriers and len(starts) > 1:
            chances = self.probabilities.of(carriers, starts[0], exclusive=True)
        for start, chance in zip(starts, chances, strict=True):
            self.graph.link(fork, _at(start), Branch([], label_of(start), chance))

    def lead(self, source: Element, target: Element) -> None:
        self.graph.link(_at(source, "out"), _at(target))

    def stop(self, node: Element, ending: str) -> None:
        self.graph.link(_at(node, "out"), self._stop(node, ending))

    def _stop(self, node: Element, ending: str) -> Any:
        key = _at(node, f"stop {ending}")
        if not self.shared:
            return self.graph.add(key, ending, STOP, caught=ending != TERMINATE and not self.outermost)
        self.escapes.append((key, ending))
        return self.graph.add(key, ending, EXCLUSIVE)

    def work(
        self, node: Element, body: "Block | Wiring | None", events: list[Attached], arrows: list[Arrow]
    ) -> None:
        """From a node's merge to its split: what it runs, and the events that may follow in its place."""
        graph, tail, branch = self.graph, _at(node), Branch([body] if isinstance(body, Block) else [])
        catchers = {one.ending: _at(one.event) for one in events}

        def advance(role: str, kind: str, **about: Any) -> None:
            nonlocal tail, branch
            graph.link(tail, graph.add(_at(node, role), name_of(node), kind, **about), branch)
            tail, branch = _at(node, role), Branch([])

        onward = {ending: catchers.get(ending) or self._stop(node, ending) for ending in thrown_by(body)}
        if isinstance(body, Wiring):
            tail, self.forks = body.end, True
            for key, ending in body.escapes:
                graph.link(key, onward.get(ending, tail))
        elif onward:
            branch = Branch([])
            advance("catch", CATCH, work=body)
            for ending, target in onward.items():
                graph.link(tail, target, Branch([], on=ending))
        by_chance = [one for one in events if one.ending is None]
        if beside := [one for one in by_chance if not interrupts(one.event)]:
            advance("beside", PARALLEL)
            self.forks = True
            for one in beside:
                (chance,) = self.probabilities.of([one.carrier], one.event, exclusive=False)
                graph.link(tail, maybe := graph.add(_at(one.event, "maybe"), one.name, EXCLUSIVE))
                graph.link(maybe, _at(one.event), Branch([], "occurs", chance))
                graph.link(maybe, self.end, Branch([], "does not occur"))
        if instead := [one for one in by_chance if interrupts(one.event)]:
            advance("instead", EXCLUSIVE)
            usual = (
                arrows[0].flow
                if len(arrows) == 1 and self.probabilities.is_uncertain(arrows[0].flow)
                else None
            )
            chance, *chances = self.probabilities.of(
                [usual, *(one.carrier for one in instead)], node, exclusive=True
            )
            branch = Branch([], "completes", chance)
            for one, chance in zip(instead, chances, strict=True):
                graph.link(tail, _at(one.event), Branch([], one.name, chance))
        graph.link(tail, _at(node, "out"), branch)

    def flows(self, node: Element, arrows: list[Arrow]) -> None:
        """From a node's split to the nodes that follow."""
        kind, split = GATEWAYS.get(kind_of(node)), _at(node, "out")
        key = node.get("default", "").strip()
        default = next(
            (one for one in arrows if key and one.flow.get("id") in (key, key.rpartition(":")[2])), None
        )
        optional = arrows if kind else self._optional(arrows, default)
        if kind == PARALLEL or len(arrows) < 2:
            optional = []
        certain = set(arrows).difference(optional)
        for one in filter(certain.__contains__, arrows):
            self.graph.link(split, _at(one.target), Branch([], towards=label_of(one.target)))
        if not arrows:
            self.graph.link(split, self.end)
        self.forks |= len(arrows) > 1 and bool(certain)
        if not optional:
            return
        carriers = [one.flow for one in optional]
        if races := kind_of(node) == "eventBasedGateway":  # a branch is then its event's
            stated = self.probabilities.is_stated
            carriers = [one.target if stated(one.target) else one.flow for one in optional]
        # Beside flows that are always taken, it may be that none of these is.
        may_skip = bool(certain) and default is None
        exclusive = kind == EXCLUSIVE or len(optional) - (default is not None) == 1
        chances = self.probabilities.of([*carriers, *[None] * may_skip], node, exclusive=exclusive)
        if not exclusive and default is not None and chances[optional.index(default)] is not None:
            exclusive = _excludes_the_rest(node, chances, optional.index(default))
        self.forks |= not exclusive
        if kind != (wanted := EXCLUSIVE if exclusive else INCLUSIVE):
            self.graph.link(split, split := self.graph.add(_at(node, "choose"), name_of(node), wanted))
        for one, chance in zip(optional, chances, strict=False):
            fallback = not exclusive and one == default
            label = label_of(one.flow) or (label_of(one.target) if races else None)
            branch = Branch([], label, None if fallback else chance, fallback, towards=label_of(one.target))
            self.graph.link(split, _at(one.target), branch)
        if may_skip:
            self.graph.link(split, self.end, Branch([], "skip", default=not exclusive))

    def _optional(self, arrows: list[Arrow], default: Arrow | None) -> list[Arrow]:
        """The flows out of an activity or event that are not always taken."""

        def is_conditional(flow: Element) -> bool:
            condition = flow.find(f"{MODEL}conditionExpression")
            return condition is not None or self.probabilities.is_uncertain(flow)

        conditional = {one for one in arrows if one != default and is_conditional(one.flow)}
        if default is not None and not conditional:  # a default stands against conditions not yet written
            return arrows
        return [one for one in arrows if one in conditional or one == default]


def thrown_by(body: Block | Wiring | None) -> list[str]:
    """The ends of a subprocess that something outside it catches."""
    endings = body.terminations() if isinstance(body, Chart) else []
    endings += [ending for _, ending in body.escapes] if isinstance(body, Wiring) else []
    return [ending for ending in dict.fromkeys(endings) if ending != TERMINATE]


def _excludes_the_rest(node: Element, chances: list[float | None], default: int) -> bool:
    """Whether a default flow's stated chance means that the others are exclusive, rather than independent."""
    others = [chance for place, chance in enumerate(chances) if place != default and chance is not None]
    if len(others) == len(chances) - 1:
        if math.isclose(sum(filter(None, chances)), 1):
            return True
        if math.isclose(
            chances[default] or 0, math.prod(1 - chance for chance in others), abs_tol=ROUNDING / 2
        ):
            return False
    raise ValueError(
        f"the default flow out of {title(node)} is taken when no other is, so its probability "
        f"of {chances[default]:g} must follow from theirs. State the others' alone"
    )
