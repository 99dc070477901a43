"""Reading a BPMN 2.0 process. Whatever could change what runs is either understood or refused by name."""

import io
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from servicezoo_core.checks import choice, number
from wsc_envs.workflows.blocks.tree import MAX_BLOCKS, MAX_DEPTH, Block, Loop, Task, distinct
from wsc_envs.workflows.formats.flow import AND, XOR, FlowGraph

MAX_XML_BYTES = 32 * 2**20
MAX_XML_DEPTH = 2 * MAX_DEPTH
_MODEL = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
_TASKS = {"task", *(f"{kind}Task" for kind in "service user manual script send receive businessRule".split())}
_ACTIVITIES = {*_TASKS, "subProcess"}
_GATEWAYS = {"exclusiveGateway": XOR, "parallelGateway": AND}
# The triggers that each event may have: those that neither take time nor end other branches.
_EVENTS = {
    "startEvent": ("message", "signal", "timer", "conditional"),
    "intermediateThrowEvent": ("message", "signal"),
    "endEvent": ("message", "signal"),
}
_NO_BEARING_ON_FLOW = set(
    """association auditing categoryValueRef correlationSubscription dataInputAssociation dataObject
    dataObjectReference dataOutputAssociation dataStoreReference documentation extensionElements group
    humanPerformer incoming ioBinding ioSpecification laneSet monitoring outgoing performer potentialOwner
    property resourceRole supportedInterfaceRef supports textAnnotation""".split()
)
_LOOP_MARKERS = ("standardLoopCharacteristics", "multiInstanceLoopCharacteristics")


def read_bpmn(data: bytes, process: str | None) -> Block:
    root = _parsed(data)
    if root.tag != f"{_MODEL}definitions":
        raise ValueError(f"not BPMN 2.0: the root is {root.tag:.100}, not definitions in {_MODEL[1:-1]}")
    chosen = _process(root, process)
    return _Reader(root, chosen).block(chosen)


def _parsed(data: bytes) -> Element:
    depth = 0
    try:
        parser = iterparse(io.BytesIO(data), ("start", "end"))
        for count, (event, _) in enumerate(parser):
            depth += 1 if event == "start" else -1
            if depth > MAX_XML_DEPTH:
                raise ValueError(f"the XML is nested past the limit of {MAX_XML_DEPTH} levels")
            if count > 2 * 10 * MAX_BLOCKS:
                raise ValueError(f"the XML has more than the limit of {10 * MAX_BLOCKS:,} elements")
    except DefusedXmlException:
        raise ValueError("the XML declares entities, which are not expanded. Remove its DOCTYPE") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"not well-formed XML: {error}") from None
    return parser.root


def _kind(element: Element) -> str:
    return element.tag.removeprefix(_MODEL)


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _name(element: Element) -> str:
    return " ".join(element.get("name", "").split()) or element.get("id", "") or _kind(element)


def _title(element: Element) -> str:
    return f"{_kind(element)} {_name(element)!r:.80}"


def _is_set(element: Element, attribute: str) -> bool:
    return element.get(attribute, "").strip() in ("true", "1")


def _unsupported(what: str) -> ValueError:
    return ValueError(
        f"{what} is not supported. A process may hold tasks, embedded subprocesses, "
        "exclusive and parallel gateways, loops, and start and end events"
    )


def _process(root: Element, wanted: str | None) -> Element:
    processes = [
        process
        for process in root.findall(f"{_MODEL}process")
        if any(_kind(child) not in _NO_BEARING_ON_FLOW for child in process)
    ]
    if not processes:
        raise ValueError("the file has no process with anything in it")
    if wanted is not None:
        known = {key: one for one in processes for key in (one.get("name"), one.get("id")) if key}
        return known[choice("process", wanted, known)]
    if len(processes) > 1:
        ids = ", ".join(process.get("id", "?") for process in processes[:10])
        raise ValueError(
            f"the file has {len(processes)} processes ({ids}), and a workflow is one. "
            "Pick it with --process ID, or load_workflow(path, process=ID)"
        )
    return processes[0]


def _is_task(element: Element) -> bool:
    """A subprocess whose content is not given counts as one task."""
    opaque = all(_kind(child) in _NO_BEARING_ON_FLOW or _kind(child) in _LOOP_MARKERS for child in element)
    return _kind(element) in _TASKS or (_kind(element) == "subProcess" and opaque)


class _Reader:
    def __init__(self, root: Element, process: Element) -> None:
        tasks = [element for element in process.iter() if _kind(element) in _ACTIVITIES and _is_task(element)]
        self.names = dict(zip(tasks, distinct(map(_name, tasks)), strict=True))
        self.simulated: dict[Any, Any] = {}  # BPSim's probabilities by flow; the first scenario's count
        for element in root.iter():
            if _local(element.tag) == "ElementParameters":
                for value in element.findall("{*}ControlParameters/{*}Probability/*"):
                    self.simulated.setdefault(element.get("elementRef"), value.get("value", ""))

    def block(self, container: Element) -> Block:
        """The block that a process or subprocess stands for."""
        nodes, flows = _contents(container)
        graph = FlowGraph()
        for key, node in nodes.items():
            if _kind(node) in _GATEWAYS:
                graph.add_gateway(key, _name(node), _GATEWAYS[_kind(node)])
            else:
                graph.add_step(key, _name(node), self._step(node))
        for flow in flows.values():
            for end in ("sourceRef", "targetRef"):
                if flow.get(end) not in nodes:
                    raise ValueError(
                        f"the {end} of {_title(flow)} is {flow.get(end)!r:.80}, which does not exist"
                    )
            source = nodes[flow.attrib["sourceRef"]]
            chance = self._probability(flow)
            conditional = (flow.findtext(f"{_MODEL}conditionExpression") or "").strip() or chance not in (
                None,
                1,
            )
            if conditional and _kind(source) != "exclusiveGateway":
                raise _unsupported(f"the conditional flow out of {_title(source)} (use an exclusive gateway)")
            label = " ".join(flow.get("name", "").split()) or None
            graph.add_flow(flow.attrib["sourceRef"], flow.attrib["targetRef"], label, chance)
        starts = [key for key, node in nodes.items() if _kind(node) == "startEvent"]
        if len(starts) > 1:
            raise _unsupported(f"more than one startEvent in {_title(container)}")
        return graph.reduced(starts[0] if starts else None)

    def _probability(self, flow: Element) -> float | None:
        own = {_local(key): value for key, value in flow.attrib.items()}
        text = own.get("probability", self.simulated.get(flow.get("id")))
        if text is None:
            return None
        try:
            return number("", float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 0, 1)
        except ValueError:
            raise ValueError(
                f"the probability of {_title(flow)} must be from 0 to 1, not {text!r:.40}"
            ) from None

    def _step(self, node: Element) -> Block | None:
        """What runs at an activity or event."""
        if _kind(node) in _EVENTS:
            for child in node:
                trigger = _kind(child).removesuffix("EventDefinition")
                if "eventdefinition" in _kind(child).lower() and trigger not in _EVENTS[_kind(node)]:
                    raise _unsupported(f"the {_kind(child)} of {_title(node)}")
            return None
        for flag in ("isForCompensation", "triggeredByEvent"):
            if _is_set(node, flag):
                raise _unsupported(f"{flag} on {_title(node)}")
        for quantity in ("startQuantity", "completionQuantity"):
            if node.get(quantity, "1") != "1":
                raise _unsupported(f"a {quantity} other than 1 on {_title(node)}")
        body = Task(self.names[node]) if node in self.names else self.block(node)
        marker = next((child for child in node if _kind(child) in _LOOP_MARKERS), None)
        return (
            body
            if marker is None
            else Loop(body, _count(node, marker), name=self.names.get(node, _name(node)))
        )


def _count(node: Element, marker: Element) -> int | None:
    """The count that a loop marker states; None if it states none, or an expression."""
    if _kind(marker) == "multiInstanceLoopCharacteristics" and not _is_set(marker, "isSequential"):
        raise _unsupported(f"the parallel multiInstanceLoopCharacteristics of {_title(node)}")
    text = (marker.get("loopMaximum") or marker.findtext(f"{_MODEL}loopCardinality") or "").strip()
    try:
        return int(text)
    except ValueError:
        return None


def _contents(container: Element) -> tuple[dict[str, Element], dict[str, Element]]:
    """The nodes and the sequence flows of a process, by id."""
    nodes: dict[str, Element] = {}
    flows: dict[str, Element] = {}
    for place, child in enumerate(container):
        kind, key = _kind(child), child.get("id", f"#{place}")
        if kind in _NO_BEARING_ON_FLOW or kind in _LOOP_MARKERS:
            continue
        if kind not in {*_ACTIVITIES, *_GATEWAYS, *_EVENTS, "sequenceFlow"}:
            raise _unsupported(_title(child))
        if key in nodes or key in flows:
            raise ValueError(f"two elements have the id {key!r:.80}")
        (flows if kind == "sequenceFlow" else nodes)[key] = child
    for node in nodes.values():
        references = [child.text or "" for child in node if _kind(child) in ("incoming", "outgoing")]
        for reference in filter(None, [*references, node.get("default")]):
            if reference.strip().rpartition(":")[2] not in flows and reference.strip() not in flows:
                raise ValueError(
                    f"{_title(node)} refers to the flow {reference.strip()!r:.80}, which does not exist"
                )
    return nodes, flows
