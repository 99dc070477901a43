"""A plain BPMN token simulator with a clock. It reads the XML itself, and imports nothing of ours.

It knows only `probability` attributes on flows, and names tasks by their ids.
"""

import collections
import functools
import heapq
import itertools
import math
from xml.etree import ElementTree


class UnsoundError(Exception):
    pass


class _UndecidedError(Exception):
    pass


def every_run(text, times, least=1e-7):
    """Each (probability, tasks run, duration), by replaying the process with every series of draws."""
    root, scripts = ElementTree.fromstring(text), [((), 1.0)]
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    while scripts:
        script, chance = scripts.pop()
        draws = iter(script)

        def draw(weights, draws=draws):
            if len(weights) == 1:
                return 0
            for drawn in draws:
                return drawn
            raise _UndecidedError(weights)

        try:
            end, _, started = Scope(root, root.find("process"), times, draw).run(0)
            yield chance, [task for _, task in started], end
        except _UndecidedError as undecided:
            (weights,) = undecided.args
            ways = [((*script, n), chance * weight / sum(weights)) for n, weight in enumerate(weights)]
            scripts += [way for way in ways if way[1] > least]


def trigger(event):
    return next((one.tag.removesuffix("EventDefinition") for one in event if "EventDef" in one.tag), None)


def chance_of(flow):
    return float(flow.get("probability", "nan"))


def with_the_rest(chances):
    """Exclusive chances, of which those not stated share what is left."""
    left = 1 - sum(p for p in chances if not math.isnan(p))
    return [left / sum(map(math.isnan, chances)) if math.isnan(p) else p for p in chances]


class Scope:
    """One run of a process or subprocess."""

    def __init__(self, root, container, times, draw, escalate=None):
        self.root, self.times, self.draw, self.escalate = root, times, draw, escalate
        self.nodes = {one.get("id"): one for one in container}
        self.out, self.into = collections.defaultdict(list), collections.defaultdict(list)
        for flow in container.findall("sequenceFlow"):
            self.out[flow.get("sourceRef")].append(flow)
            self.into[flow.get("targetRef")].append(flow)
        self.boundary = collections.defaultdict(list)
        for event in container.findall("boundaryEvent"):
            self.boundary[event.get("attachedToRef")].append(event)
        self.starts = container.findall("startEvent")
        self.busy, self.waiting, self.started, self.turn = [], collections.Counter(), [], itertools.count()

    def run(self, now):
        """The time of the end, the trigger that ended it if any, and each task's (start, name)."""
        self.begin(
            self.starts[
                self.draw(with_the_rest([chance_of(self.out[one.get("id")][0]) for one in self.starts]))
            ],
            now,
        )
        while self.busy:
            now, _, node, thrown = heapq.heappop(self.busy)
            if node.tag == "intermediateThrowEvent" and trigger(node) == "escalation" and self.escalate:
                self.escalate(now)
            elif node.tag in ("endEvent", "intermediateThrowEvent") and trigger(node) in (
                "terminate",
                "error",
                "escalation",
            ):
                return now, trigger(node), [one for one in self.started if one[0] < now]
            if thrown in ("error", "escalation"):
                catcher = [one for one in self.boundary[node.get("id")] if trigger(one) == thrown]
                if not catcher:
                    return now, thrown, [one for one in self.started if one[0] < now]
                self.begin(catcher[0], now)
            else:
                self.leave(node, now)
            self.join(now)
            if len(self.started) > 200:
                raise UnsoundError("it never ends")
        if +self.waiting:
            raise UnsoundError("deadlock")
        return now, None, self.started

    def begin(self, node, now):
        end, thrown, marker = now, None, node.find("multiInstanceLoopCharacteristics")
        count = 1 if marker is None else int(marker.findtext("loopCardinality"))
        for _ in range(count):
            start = end if marker is not None and marker.get("isSequential") else now
            called = [one for one in self.root if one.get("id") == node.get("calledElement", "")]
            if node.tag == "task":
                finish, started = start + self.times[node.get("id")], [(start, node.get("id"))]
            elif node.tag == "subProcess" or called:
                beside = [
                    one
                    for one in self.boundary[node.get("id")]
                    if trigger(one) == "escalation" and one.get("cancelActivity") == "false"
                ]
                escalate = functools.partial(self.begin, beside[0]) if beside else None
                inner = Scope(self.root, called[0] if called else node, self.times, self.draw, escalate)
                finish, thrown, started = inner.run(start)
            else:
                finish, started = start, []
            end, self.started = max(end, finish), self.started + started
        heapq.heappush(self.busy, (end, next(self.turn), node, thrown))

    def leave(self, node, now):
        events = [
            one for one in self.boundary[node.get("id")] if node.tag == "task" or trigger(one) == "timer"
        ]
        for event in [one for one in events if one.get("cancelActivity") == "false"]:
            if self.draw(with_the_rest([math.nan, chance_of(self.out[event.get("id")][0])])):
                self.begin(event, now)
        events = [one for one in events if one.get("cancelActivity") != "false"]
        drawn = self.draw(
            with_the_rest([math.nan, *(chance_of(self.out[one.get("id")][0]) for one in events)])
        )
        if drawn:
            self.begin(events[drawn - 1], now)
        elif node.tag == "intermediateThrowEvent" and trigger(node) == "link":
            self.begin(self.link(node), now)
        else:
            for flow in self.taken(node):
                target = self.nodes[flow.get("targetRef")]
                if target.tag in ("parallelGateway", "inclusiveGateway"):
                    self.waiting[flow] += 1
                else:
                    self.begin(target, now)

    def link(self, throw):
        catches = [
            one
            for one in self.nodes.values()
            if one.tag == "intermediateCatchEvent" and trigger(one) == "link"
        ]
        return next(one for one in catches if one[0].get("name") == throw[0].get("name"))

    def taken(self, node):
        flows = self.out[node.get("id")]
        if len(flows) < 2 or node.tag == "parallelGateway":
            return flows
        if node.tag in ("exclusiveGateway", "eventBasedGateway"):
            return [flows[self.draw(with_the_rest([*map(chance_of, flows)]))]]
        default = [flow for flow in flows if flow.get("id") == node.get("default")]
        optional = [flow for flow in flows if flow.get("probability")]
        always = [flow for flow in flows if flow not in optional + default]
        sets, weights = [], []
        for true in itertools.product([True, False], repeat=len(optional)):
            if chosen := always + (list(itertools.compress(optional, true)) or default):
                sets.append(chosen)
                weights.append(
                    math.prod(
                        chance_of(flow) if holds else 1 - chance_of(flow)
                        for flow, holds in zip(optional, true, strict=True)
                    )
                )
        return sets[self.draw(weights)]

    def join(self, now):
        for key in {flow.get("targetRef"): None for flow in +self.waiting}:
            filled = {flow for flow in self.into[key] if self.waiting[flow]}
            empty = set(self.into[key]) - filled
            if self.nodes[key].tag == "inclusiveGateway":  # BPMN 2.0, 13.3.3
                holders = [node.get("id") for _, _, node, _ in self.busy] + [
                    flow.get("targetRef") for flow in +self.waiting if flow not in filled
                ]
                empty = any(
                    ahead & empty and not ahead & filled
                    for ahead in (self.ahead(one, key) for one in holders)
                )
            if not empty:
                self.waiting.subtract(filled)
                self.begin(self.nodes[key], now)

    def ahead(self, key, barrier):
        """The flows that a token at a node can reach, without passing another."""
        flows, keys = set(), [key]
        for key in keys:
            if key != barrier:
                flows.update(self.out[key])
                after = [flow.get("targetRef") for flow in self.out[key]] + [
                    one.get("id") for one in self.boundary[key]
                ]
                keys += [one for one in after if one not in keys]
        return flows
