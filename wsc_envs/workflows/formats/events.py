"""Which BPMN event catches what another throws: links, errors and escalations."""

import collections
from typing import Any
from xml.etree.ElementTree import Element

from wsc_envs.workflows.formats.elements import Definitions, flag, kind_of, label_of, name_of, title

EVENTS = {"startEvent", "intermediateCatchEvent", "intermediateThrowEvent", "boundaryEvent", "endEvent"}
Catchers = tuple[list[Element], ...]  # the events around a scope, by level; the innermost first


def interrupts(event: Element) -> bool:
    return flag(event, "cancelActivity", True) and flag(event, "isInterrupting", True)


def links(definitions: Definitions, nodes: list[Element]) -> dict[Element, Element]:
    """For each of these nodes that throws a link, the one that catches it: by reference, or else by name."""
    catching: dict[Any, list[Element]] = collections.defaultdict(list)
    throwing: dict[Element, list[Any]] = {}
    for node in nodes:
        link = definitions.triggers(node).get("link") if kind_of(node) in EVENTS else None
        if link is not None:
            partners = [definitions.find(one.text) for one in link if kind_of(one) in ("source", "target")]
            keys = [
                *(one for one in partners if one is not None),
                link,
                ("link", label_of(link)),
                ("event", label_of(node)),
            ]
            if kind_of(node) == "intermediateCatchEvent":
                for key in set(keys):
                    catching[key].append(node)
            else:
                throwing[node] = keys
    result = {}
    for node, keys in throwing.items():
        found = next((catching[key] for key in keys if len(catching[key]) == 1), None)
        if found is None:
            raise ValueError(f"the link of {title(node)} needs one catching event of the same name")
        result[node] = found[0]
    return result


def thrown(definitions: Definitions, node: Element) -> str | None:
    """The trigger that a node throws to the scopes around it, if any."""
    triggers = definitions.triggers(node) if kind_of(node) in ("endEvent", "intermediateThrowEvent") else {}
    return next((one for one in ("error", "cancel", "terminate", "escalation") if one in triggers), None)


def catcher_of(definitions: Definitions, thrower: Element, catchers: Catchers) -> Element | None:
    """The event that catches a node's throw, at the nearest level that has one."""
    trigger = thrown(definitions, thrower)
    if trigger in (None, "terminate"):
        return None

    def cause(event: Element) -> tuple[Element | None, str]:
        named = definitions.find(definitions.triggers(event)[trigger].get(f"{trigger}Ref"))
        return named, "" if named is None else named.get(f"{trigger}Code", "").strip()

    own, code = cause(thrower)
    for level in catchers:
        events = {one: cause(one) for one in level if trigger in definitions.triggers(one)}
        same = [
            one
            for one, its in events.items()
            if (own is not None and its[0] is own) or (code and its[1] == code)
        ]
        # Diagrams often give no codes, and pair a throw with its catch by name.
        possible = [one for one, its in events.items() if not (code and its[1])]
        alike = [one for one in possible if name_of(one).casefold() == name_of(thrower).casefold()]
        found = same or alike or [one for one in possible if events[one][0] is None] or possible
        if len(found) > 1:
            raise ValueError(
                f"{title(thrower)} could be caught by {' or '.join(map(title, found[:5]))}; give each a code"
            )
        if found:
            return found[0]
    return None
