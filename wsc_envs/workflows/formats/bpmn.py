"""Reading a BPMN 2.0 process. Whatever could change what runs is either understood or refused by name."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from servicezoo_core.io import files
from servicezoo_core.io.files import FilePath
from wsc_envs.workflows.blocks import Block, Instances, Loop, Task
from wsc_envs.workflows.blocks.tree import MAX_BLOCKS, MAX_DEPTH, Names
from wsc_envs.workflows.formats.elements import (
    ACTIVITIES,
    MAX_XML_BYTES,
    MODEL,
    SUBPROCESSES,
    Definitions,
    flag,
    has_work,
    kind_of,
    label_of,
    name_of,
    title,
)
from wsc_envs.workflows.formats.events import EVENTS, Catchers, catcher_of, interrupts, links, thrown
from wsc_envs.workflows.formats.probabilities import Probabilities, prosimos_probabilities
from wsc_envs.workflows.formats.wiring import (
    GATEWAYS,
    TERMINATE,
    Arrow,
    Attached,
    Wiring,
    thrown_by,
)

WAITING = "Waiting for a timer, a message or another event is no service's time, and counts as 0"
BY_CHANCE = "An event on an activity or process occurs by chance, once at most, and when that has run in full"
IN_FULL = "The condition of a loop marker is not evaluated, so the activity runs as often as it may"
_NODES = {*ACTIVITIES, *GATEWAYS, *EVENTS} - {"adHocSubProcess"}
_LOOP_MARKERS = ("standardLoopCharacteristics", "multiInstanceLoopCharacteristics")
_NO_BEARING_ON_FLOW = {
    *_LOOP_MARKERS,
    *"""association auditing categoryValueRef correlationSubscription dataInputAssociation dataObject
    dataObjectReference dataOutputAssociation dataStoreReference documentation extensionElements group
    humanPerformer incoming ioBinding ioSpecification laneSet monitoring outgoing performer potentialOwner
    property resourceRole supportedInterfaceRef supports textAnnotation""".split(),
}
# What ends a scope when nothing catches it. An escalation does not.
_UNCAUGHT: dict[str | None, str] = {
    "error": "uncaught error",
    "cancel": "uncaught error",
    "terminate": TERMINATE,
}


def read_bpmn(path: FilePath, process: str | None, simulation: FilePath | None) -> tuple[Block, list[str]]:
    """The process's block, and the notes on how it was read."""
    data, overriding = files.read_bytes(path, MAX_XML_BYTES), []
    with files.blaming(path):
        definitions = Definitions(data)
    if simulation is not None:
        document = files.read_json(simulation)
        with files.blaming(simulation):
            overriding = prosimos_probabilities(document, definitions)
    with files.blaming(path):
        reader = _Reader(definitions, Probabilities(definitions, overriding))
        return reader.process(definitions.process(process), ()), [*reader.notes, *reader.probabilities.notes]


class _Reader:
    def __init__(self, definitions: Definitions, probabilities: Probabilities) -> None:
        self.definitions, self.probabilities = definitions, probabilities
        self.notes: dict[str, None] = {}
        self._task_names, self._ending_names = Names(), Names()
        self._tasks: dict[Element, str] = {}
        self._endings: dict[Element, str] = {}  # by the event that catches each
        self._calls: list[Element] = []
        self._nodes_left = 2 * MAX_BLOCKS
        for reserved in set(_UNCAUGHT.values()):
            self._ending_names.fresh(reserved)

    def process(self, process: Element, catchers: Catchers) -> Block:
        """Each call of a process has tasks of its own."""
        if process in self._calls:
            raise ValueError(f"{title(process)} calls itself, which is not supported")
        for element in filter(self._is_task, process.iter()):
            self._tasks[element] = self._task_names.fresh(name_of(element))
        self._calls.append(process)
        block = self._scope(process, catchers)
        self._calls.pop()
        return block

    def _is_task(self, element: Element) -> bool:
        """A subprocess or call whose content is not given counts as one task."""
        if kind_of(element) in SUBPROCESSES:
            return not has_work(element) and not any(
                self.definitions.triggers(child) for child in element if kind_of(child) in EVENTS
            )
        return kind_of(element) in ACTIVITIES and self.definitions.called(element) is None

    def _scope(self, container: Element, catchers: Catchers) -> Block:
        """A process or subprocess. Its event subprocesses are like events on its boundary."""
        if len(catchers) > MAX_DEPTH:
            raise ValueError(f"the workflow is nested past the limit of {MAX_DEPTH} levels")
        handlers = {}
        for handler in (child for child in container if flag(child, "triggeredByEvent")):
            starts = handler.findall(f"{MODEL}startEvent")
            if len(starts) != 1:
                raise ValueError(f"the event {title(handler)} needs one start event, not {len(starts)}")
            handlers[starts[0]] = handler
        if not handlers:
            return self._flow(container, catchers)
        body = self._flow(container, (list(handlers), *catchers))
        wiring = Wiring(self.probabilities, container, outermost=not catchers)
        wiring.add([container, *handlers, *handlers.values()])
        wiring.start([container], None)
        arrows = {start: self._contents(handler)[start] for start, handler in handlers.items()}
        wiring.work(container, body, self._attached(handlers, body, arrows), [])
        wiring.flows(container, [])
        for start, handler in handlers.items():
            wiring.work(start, None, [], [])
            wiring.lead(start, handler)
            wiring.work(handler, self._activity(handler, ([], *catchers)), [], [])
            wiring.flows(handler, [])
        return wiring.graph.reduced(name_of(container))

    def _flow(self, container: Element, catchers: Catchers) -> Block:
        wiring = Wiring(self.probabilities, container, outermost=not catchers)
        return self._wired(wiring, catchers).graph.reduced(name_of(container))

    def _wired(self, wiring: Wiring, catchers: Catchers) -> Wiring:
        """Add the nodes and flows of a scope to its graph."""
        arrows = self._contents(wiring.scope)
        nodes = list(arrows)
        self._nodes_left -= len(nodes)
        if self._nodes_left < 0:
            raise ValueError(
                f"with its calls, the process has more than the limit of {2 * MAX_BLOCKS:,} nodes"
            )
        wiring.add(nodes)
        on_boundary, linked = _boundary_events(nodes), links(self.definitions, nodes)
        for node in nodes:
            events = on_boundary.get(node, [])
            body: Block | Wiring | None = None
            if escalated := self._escalated(node, events):
                body = self._wired(Wiring(self.probabilities, node, inside=wiring), (events, *catchers))
                if body.forks and body.escapes:
                    raise _unsupported(f"{title(node)}, which escalates, forks and ends early,")
            elif kind_of(node) in ACTIVITIES:
                body = self._activity(node, (events, *catchers))
            others = [one for one in events if one not in escalated]
            wiring.work(node, body, self._attached(others, body, arrows), arrows[node])
        for node in nodes:
            if ending := self._throw(wiring, node, catchers):
                wiring.stop(node, ending)
            elif node in linked:
                wiring.lead(node, linked[node])
            else:
                wiring.flows(node, arrows[node])
            if arrows[node] and (ending or node in linked):
                raise ValueError(f"no token goes on from {title(node)}, so no flow can leave it")
            if kind_of(node) == "intermediateCatchEvent" and "link" not in self.definitions.triggers(node):
                self.notes[WAITING] = None
        every_arrow = [one for leaving in arrows.values() for one in leaving]
        entered = {*linked.values(), *(one.target for one in every_arrow)}.union(*on_boundary.values())
        first = [node for node in nodes if node not in entered]
        starts = [node for node in nodes if kind_of(node) == "startEvent"]
        if starts := list(dict.fromkeys([*starts, *(node for node in first if flag(node, "instantiate"))])):
            wiring.start(starts, [self.probabilities.carrier(one, _flows(arrows[one])) for one in starts])
        else:
            wiring.start(first, None)
        self.probabilities.require_used([*_flows(every_arrow), *nodes])
        return wiring

    def _escalated(self, node: Element, events: list[Element]) -> list[Element]:
        """The events that a plain subprocess starts beside itself. It then shares its parent's graph."""
        beside = [one for one in events if not interrupts(one)]
        if not beside or any(kind_of(one) in _LOOP_MARKERS or flag(one, "triggeredByEvent") for one in node):
            return []
        caught = {catcher_of(self.definitions, child, (events,)) for child in node}
        return [one for one in beside if one in caught]

    def _contents(self, container: Element) -> dict[Element, list[Arrow]]:
        """The nodes of a process, with the flows out of each."""
        elements: dict[str, Element] = {}
        for place, child in enumerate(container):
            kind, key = kind_of(child), child.get("id", f"#{place}")
            if kind in _NO_BEARING_ON_FLOW or flag(child, "triggeredByEvent"):
                continue
            if kind not in _NODES and kind != "sequenceFlow":
                raise _unsupported(title(child))
            if child.get("eventGatewayType") == "Parallel":
                raise _unsupported(f"the parallel {title(child)}")
            if elements.setdefault(key, child) is not child:
                raise ValueError(f"two elements have the id {key!r:.80}")
        arrows: dict[Element, list[Arrow]] = {one: [] for one in elements.values() if kind_of(one) in _NODES}
        for node in arrows:
            _require_flows(node, elements)
        for flow in (one for one in elements.values() if one not in arrows):
            for end in ("sourceRef", "targetRef"):
                if elements.get(key := flow.get(end, "")) not in arrows:
                    raise ValueError(f"the {end} of {title(flow)} is {key!r:.80}, which does not exist")
            source, target = (elements[flow.attrib[end]] for end in ("sourceRef", "targetRef"))
            arrows[source].append(Arrow(flow, target))
        return arrows

    def _activity(self, node: Element, catchers: Catchers) -> Block:
        starts = node.findall(f"{MODEL}startEvent")
        if flag(node, "isForCompensation") or any(
            "compensate" in self.definitions.triggers(one) for one in starts
        ):
            raise _unsupported(f"compensation, by {title(node)},")
        for quantity in ("startQuantity", "completionQuantity"):
            if (tokens := node.get(quantity, "1").strip()) not in ("0", "1"):  # some tools leave it at 0
                fault = "so the model can deadlock or run a task twice"
                raise ValueError(f"the {quantity} of {title(node)} is {tokens:.20}, {fault}. Make it 1")
        if (called := self.definitions.called(node)) is not None:
            body = self.process(called, catchers)
        else:
            body = Task(self._tasks[node]) if node in self._tasks else self._scope(node, catchers)
        marker = next((child for child in node if kind_of(child) in _LOOP_MARKERS), None)
        if marker is None:
            return body
        if thrown_by(body):
            raise _unsupported(f"an error or escalation out of the repeated {title(node)}")
        if _count(marker) and (marker.get("loopMaximum") or marker.findtext(f"{MODEL}completionCondition")):
            self.notes[IN_FULL] = None
        at_once = kind_of(marker) == "multiInstanceLoopCharacteristics" and not flag(marker, "isSequential")
        return (Instances if at_once else Loop)(
            body, _count(marker), name=self._tasks.get(node, name_of(node))
        )

    def _attached(
        self, events: Iterable[Element], body: Block | Wiring | None, arrows: dict[Element, list[Arrow]]
    ) -> list[Attached]:
        attached, endings = [], set(thrown_by(body))
        for event in events:
            triggers, ending = self.definitions.triggers(event), self._endings.get(event)
            if "compensate" in triggers:
                raise _unsupported(f"compensation, at {title(event)},")
            if ending not in endings:
                ending = None
                self.notes |= dict.fromkeys([BY_CHANCE, WAITING] if "timer" in triggers else [BY_CHANCE])
            carrier = self.probabilities.carrier(event, _flows(arrows[event]))
            attached.append(Attached(event, self._event_name(event), carrier, ending))
        return attached

    def _event_name(self, event: Element) -> str:
        return label_of(event) or next(iter(self.definitions.triggers(event)), name_of(event))

    def _throw(self, wiring: Wiring, node: Element, catchers: Catchers) -> str | None:
        """Start what a node's throw starts. If it stops the whole scope, return the ending's name."""
        catcher = catcher_of(self.definitions, node, catchers)
        if catcher is None:
            return _UNCAUGHT.get(thrown(self.definitions, node))
        if interrupts(catcher):
            if catcher not in self._endings:
                self._endings[catcher] = self._ending_names.fresh(self._event_name(catcher))
            return self._endings[catcher]
        if not wiring.shared or catcher not in catchers[0]:
            raise _unsupported(f"a throw to the non-interrupting {title(catcher)} from {title(wiring.scope)}")
        wiring.lead(node, catcher)
        return None


def _require_flows(node: Element, elements: dict[str, Element]) -> None:
    references = [child.text or "" for child in node if kind_of(child) in ("incoming", "outgoing")]
    for key in filter(None, map(str.strip, [*references, node.get("default", "")])):
        if key not in elements and key.rpartition(":")[2] not in elements:
            raise ValueError(f"{title(node)} refers to the flow {key!r:.80}, which does not exist")


def _boundary_events(nodes: list[Element]) -> dict[Element, list[Element]]:
    activities = {node.get("id"): node for node in nodes if kind_of(node) in ACTIVITIES}
    events: dict[Element, list[Element]] = {}
    for event in (node for node in nodes if kind_of(node) == "boundaryEvent"):
        key = event.get("attachedToRef", "").strip()
        activity = activities.get(key, activities.get(key.rpartition(":")[2]))
        if activity is None:
            raise ValueError(f"{title(event)} is attached to no activity beside it")
        events.setdefault(activity, []).append(event)
    return events


def _flows(arrows: list[Arrow]) -> list[Element]:
    return [one.flow for one in arrows]


def _unsupported(what: str) -> ValueError:
    return ValueError(f"{what} is not supported. Draw what it does with tasks, gateways and other events")


def _count(marker: Element) -> int | None:
    """The count that a loop marker states; None if it states none, or an expression."""
    text = (marker.get("loopMaximum") or marker.findtext(f"{MODEL}loopCardinality") or "").strip()
    try:
        return int(text) or None  # some tools write 0 for none
    except ValueError:
        return None
