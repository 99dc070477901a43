"""The elements of a BPMN 2.0 file: parsing them safely, naming them, and picking a process."""

import collections
import io
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from servicezoo_core.checks import choice
from wsc_envs.workflows.blocks.tree import MAX_BLOCKS, MAX_DEPTH

MAX_XML_BYTES = 32 * 2**20
MAX_XML_DEPTH = 2 * MAX_DEPTH
MODEL = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
TASKS = {"task", *(f"{kind}Task" for kind in "service user manual script send receive businessRule".split())}
SUBPROCESSES = {"subProcess", "transaction", "adHocSubProcess"}
ACTIVITIES = {*TASKS, *SUBPROCESSES, "callActivity"}


def kind_of(element: Element) -> str:
    return element.tag.removeprefix(MODEL)


def local(tag: str) -> str:
    return tag.rpartition("}")[2]


def label_of(element: Element) -> str | None:
    """The name that the diagram shows, if any."""
    return " ".join(element.get("name", "").split()) or None


def name_of(element: Element) -> str:
    return label_of(element) or element.get("id", "").strip() or kind_of(element)


def title(element: Element) -> str:
    return f"{kind_of(element)} {name_of(element)!r:.80}"


def flag(element: Element, attribute: str, default: bool = False) -> bool:
    text = element.get(attribute)
    return default if text is None else text.strip().lower() in ("true", "1")


def has_work(container: Element) -> bool:
    return any(kind_of(child) in ACTIVITIES for child in container)


class Definitions:
    """A parsed file."""

    def __init__(self, data: bytes) -> None:
        self.root = root = _parsed(data)
        if root.tag != f"{MODEL}definitions":
            raise ValueError(f"not BPMN 2.0: the root is {root.tag:.100}, not definitions in {MODEL[1:-1]}")
        self._by_id: dict[str | None, list[Element]] = collections.defaultdict(list)
        for element in root.iter():
            if element.tag.startswith(MODEL) and "id" in element.attrib:
                self._by_id[element.get("id")].append(element)

    def find(self, reference: str | None) -> Element | None:
        """The element with this id, which may have a namespace's prefix."""
        key = (reference or "").strip()
        found = self._by_id.get(key) or self._by_id.get(key.rpartition(":")[2], [])
        if len(found) > 1:
            raise ValueError(f"two elements have the id {key!r:.80}")
        return found[0] if found else None

    def triggers(self, event: Element) -> dict[str, Element]:
        """An event's definitions, by their kind: "timer", "error" and so on."""
        children = [self.find(one.text) if kind_of(one) == "eventDefinitionRef" else one for one in event]
        if None in children:
            raise ValueError(f"{title(event)} refers to an event definition that does not exist")
        return {
            kind_of(one).removesuffix("EventDefinition"): one
            for one in children
            if one is not None and kind_of(one).endswith("EventDefinition")
        }

    def called(self, activity: Element) -> Element | None:
        """The process that a call activity runs, if the file gives its tasks."""
        process = self.find(activity.get("calledElement")) if kind_of(activity) == "callActivity" else None
        return (
            process if process is not None and kind_of(process) == "process" and has_work(process) else None
        )

    def process(self, wanted: str | None) -> Element:
        """The process of this pool, name or id; by default the only one with tasks that no other calls."""
        processes = [one for one in self.root.findall(f"{MODEL}process") if has_work(one)]
        if not processes:
            raise ValueError("the file has no process with a task in it")
        pools = {
            self.find(pool.get("processRef")): label_of(pool)
            for pool in self.root.iter(f"{MODEL}participant")
            if label_of(pool)
        }
        shown = {one: pools.get(one) or name_of(one) for one in processes}
        uses = collections.Counter(shown.values())
        shown = {one: name if uses[name] == 1 else f"{name} ({one.get('id')})" for one, name in shown.items()}
        if wanted is not None:
            return _picked(shown, wanted)
        called = {self.called(call) for call in self.root.iter(f"{MODEL}callActivity")}
        main = [one for one in processes if one not in called] or processes
        if len(main) > 1:
            names = ", ".join(f"{shown[one]!r:.80}" for one in main[:30])
            raise ValueError(
                f"the file has {len(main)} pools with tasks ({names}), and a workflow is one. "
                "Pick it with --process NAME, or load_workflow(path, process=NAME)"
            )
        return main[0]


def _picked(shown: dict[Element, str], wanted: str) -> Element:
    name = " ".join(str(wanted).split())
    for matches in (
        lambda one: shown[one] == name,
        lambda one: name in (one.get("id"), label_of(one)),
        lambda one: name.casefold() in (shown[one].casefold(), name_of(one).casefold()),
    ):
        found = list(filter(matches, shown))
        if len(found) == 1:
            return found[0]
    return {name: one for one, name in shown.items()}[choice("process", wanted, shown.values())]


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
