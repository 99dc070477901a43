"""The branch probabilities that a BPMN file states, in any of the dialects that tools write."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from pydantic import ConfigDict

from servicezoo_core.io.schema import Schema, validated
from wsc_envs.workflows.formats.elements import MODEL, Definitions, local, title

ROUNDING = 0.0101  # shares such as three times 0.33 still add up to 1


class _Stated(NamedTuple):
    value: float
    percent: bool  # it has the sign

    @property
    def certain(self) -> bool:
        return self.value == 100 or (self.value == 1 and not self.percent)


class _Table(Schema):
    model_config = ConfigDict(extra="ignore")  # the file describes resources and calendars too


class _Path(_Table):
    path_id: str
    value: float | str


class _Gateway(_Table):
    probabilities: list[_Path]


class _Prosimos(_Table):
    gateway_branching_probabilities: list[_Gateway]


def prosimos_probabilities(document: Any, definitions: Definitions) -> list[tuple[Element | str, str]]:
    """The (flow, probability) pairs in the parameters of a Prosimos simulation."""
    pairs: list[tuple[Element | str, str]] = []
    for gateway in validated(_Prosimos, document).gateway_branching_probabilities:
        for path in gateway.probabilities:
            if (flow := definitions.find(path.path_id)) is None:
                raise ValueError(
                    f"it has a probability for {path.path_id!r:.80}, which the BPMN file does not have"
                )
            pairs.append((flow, str(path.value)))
    return pairs


def _embedded(root: Element) -> Iterator[tuple[Element | str, str]]:
    """Pairs (an element or its id, probability): those on flows, then BPSim's and BIMP's."""
    for flow in root.iter(f"{MODEL}sequenceFlow"):
        yield from ((flow, text) for key, text in flow.items() if local(key) == "probability")
    for element in root.iter():
        if local(element.tag) == "ElementParameters":
            for value in element.iterfind("{*}ControlParameters/{*}Probability/*"):
                if local(value.tag) != "ResultRequest":
                    yield element.get("elementRef", ""), value.get("value", local(value.tag))
        elif "executionProbability" in element.attrib:
            yield element.get("elementId", ""), element.attrib["executionProbability"]


class Probabilities:
    """Hands out the stated numbers by element, and knows which nobody has asked for."""

    def __init__(self, definitions: Definitions, overriding: list[tuple[Element | str, str]]) -> None:
        self.notes: list[str] = []
        self._stated: dict[Element, _Stated] = {}
        self._used: set[Element] = set()
        stale, differing = [], []
        for key, text in [*overriding, *_embedded(definitions.root)]:
            element = definitions.find(key) if isinstance(key, str) else key
            if element is None:
                stale.append(f"{key!r:.80}")
            elif text.strip():
                stated = _parsed(text, element)
                if self._stated.setdefault(element, stated) != stated:
                    differing.append(title(element))
        if stale:
            self.notes.append(
                f"The file has probabilities for ids that it does not define: {', '.join(stale[:5])}"
            )
        if differing:
            first = "the simulation file's" if overriding else "the first"
            self.notes.append(
                f"Several probabilities are stated for {', '.join(differing[:5])}; {first} counts"
            )
        totals: dict[Any, float] = collections.defaultdict(float)
        for element, (value, percent) in self._stated.items():
            totals[element.get("sourceRef", element)] += 0 if percent else value
        # Some tools put 100% on every lone flow, which then says nothing of an event before it.
        events = {one.get("id") for one in definitions.root.iter(f"{MODEL}boundaryEvent")}
        self._marks_plain_flows = any(
            stated.certain and element.get("sourceRef", "") not in events
            for element, stated in self._stated.items()
        )
        self._has_percentages = any(_adds_up(total, 100) for total in totals.values())

    def carrier(self, event: Element, flows: Sequence[Element]) -> Element:
        """Where the chance of an event stands: on itself, or else on its one flow."""
        if event in self._stated or len(flows) != 1:
            return event
        return flows[0] if self.is_uncertain(flows[0]) or not self._marks_plain_flows else event

    def is_uncertain(self, element: Element) -> bool:
        return element in self._stated and not self._stated[element].certain

    def is_stated(self, element: Element) -> bool:
        return element in self._stated

    def of(
        self, elements: Sequence[Element | None], where: Element, *, exclusive: bool
    ) -> list[float | None]:
        """The chances of the branches at one place, as fractions; None where there is none."""
        stated = [None if one is None else self._stated.get(one) for one in elements]
        self._used.update(one for one in elements if one is not None)
        bare = [one.value for one in stated if one and not one.percent]
        total = sum(bare)
        percent = _adds_up(total, 100) or (self._has_percentages and max(bare, default=0) > 1)
        if not percent and max(bare, default=0) > 1:
            raise ValueError(
                f"a probability at {title(where)} must be from 0 to 1, not {max(bare):g}. "
                "Percentages need a % sign, or must add up to 100 at some gateway"
            )
        if (
            self._has_percentages
            and not percent
            and total
            and not (exclusive and _adds_up(total, 1) and None not in stated)
        ):
            raise ValueError(
                f"the probability {max(bare):g} at {title(where)} could be a fraction or, as others in "
                "the file are, a percentage. State every branch there, or write it with a % sign"
            )
        chances = [one and one.value / (100 if one.percent or percent else 1) for one in stated]
        total = sum(filter(None, chances))
        if exclusive and None not in chances and _adds_up(total, 1):
            return [(chance or 0) / total for chance in chances]
        return list(chances)

    def require_used(self, elements: Sequence[Element]) -> None:
        for element in elements:
            if self.is_uncertain(element) and element not in self._used:
                raise ValueError(
                    f"{title(element)} has the probability {self._stated[element].value:g}, but chance "
                    "does not decide on it. Remove that, or draw the other branch at a gateway"
                )


def _adds_up(total: float, whole: float) -> bool:
    return math.isclose(total, whole, rel_tol=ROUNDING)


def _parsed(text: str, element: Element) -> _Stated:
    try:
        value = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 100:
        raise ValueError(
            f"the probability of {title(element)} must be from 0 to 1, or to 100%, not {text!r:.40}"
        )
    return _Stated(value, "%" in text)
