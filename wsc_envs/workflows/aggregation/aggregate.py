"""From a workflow to the formula of one aggregate, on its worst execution path or in expectation.

An execution path is one outcome of every choice that is reached, drawn afresh in each run of a loop.
The mean of a maximum is not the maximum of the means, so wherever a choice lies under a critical path
or a bottleneck, its outcomes are spelt out.
"""

import collections
import functools
import itertools
import math
from collections.abc import Iterable

from wsc_envs.workflows.aggregation.formula import Builder, Formula, Sum, add
from wsc_envs.workflows.blocks import Block, Chart, Choice, Dag, Instances, Loop, Parallel, Task
from wsc_envs.workflows.blocks.chain import Algebra, Chain, Episode
from wsc_envs.workflows.workflow import Workflow

MAX_OUTCOMES = 1024
MAX_TERMS = 200_000  # outcomes times the size of the block that has them
NEGLIGIBLE = 1e-13  # the chance below which further rounds of a loop are not spelt out
Outcomes = dict[Sum, float]  # the probability of each


class _TooManyOutcomesError(Exception):
    pass


def aggregate(workflow: Workflow, kind: str, *, expected: bool) -> Formula:
    """The end-to-end burden of an attribute of this kind."""
    if kind == "mean":
        runs = sum(workflow.runs)
        root = tuple((task, share / runs) for task, share in enumerate(workflow.runs) if share)
        return Formula(len(workflow.tasks), (), root, True)
    rules = _Rules(workflow, kind)
    root = rules.expectation(workflow.root) if expected else rules.worst(workflow.root)
    return rules.builder.finish(root, rules.exact)


def _running(block: Block) -> list[Block]:
    return [part for part, _ in block.repeats()]


def _merged(pairs: Iterable[tuple[Sum, float]]) -> Outcomes:
    outcomes: Outcomes = collections.defaultdict(float)
    for term, chance in pairs:
        outcomes[term] += chance
        if len(outcomes) > MAX_OUTCOMES:
            raise _TooManyOutcomesError
    return outcomes


def _mixed(options: Iterable[tuple[Outcomes, float]]) -> Outcomes:
    return _merged((term, chance * inner) for outcomes, chance in options for term, inner in outcomes.items())


class _Rules:
    def __init__(self, workflow: Workflow, kind: str) -> None:
        self.index, self.kind = workflow.index, kind
        self.builder = Builder(len(workflow.tasks))
        self.exact = True
        # A block recurs in each of a chart's episodes that runs it.
        self._in_chart = functools.cache(lambda rule, block: rule(block))

    def _takes_peak(self, block: Block) -> bool:
        overlaps = isinstance(block, Parallel | Instances | Dag | Episode)
        return self.kind == "min" or (self.kind == "time" and overlaps)

    def join(self, block: Block, terms: list[Sum], *, flatten: bool = False) -> Sum:
        """The burden of a block with no choice of its own, given those of its running parts."""
        if isinstance(block, Task):
            return ((self.index[block.name], 1.0),)
        if self.kind == "time" and isinstance(block, Dag | Episode):
            return self._critical_path(block, terms)
        if self._takes_peak(block):
            return self.builder.peak(terms, flatten=flatten)
        times = [times for _, times in block.repeats()] if isinstance(block, Loop) else [1] * len(terms)
        return add(zip(terms, times, strict=True))

    def _critical_path(self, block: Block, terms: list[Sum]) -> Sum:
        ends: list[Sum] = []
        for term, parents in zip(terms, block.parents, strict=True):
            start = self.builder.shared(self.builder.peak(ends[parent] for parent in parents))
            ends.append(add([(start, 1), (term, 1)]))
        return self.builder.peak(ends[place] for place in block.last)

    def _then(self, first: Sum, second: Sum) -> Sum:
        if self.kind == "min":
            return self.builder.peak([first, second])
        return add([(self.builder.shared(first), 1), (second, 1)]) if first and second else first or second

    def worst(self, block: Block) -> Sum:
        if isinstance(block, Chart):
            return self._in_chart(self.worst, block.chain)
        if isinstance(block, Chain):
            rules = Algebra(
                (),
                self._then,
                lambda options: self.builder.peak(term for term, _ in options),
                lambda lap, _, laps: add([(lap, 1 if self.kind == "min" else laps)]) if laps else (),
            )
            return block.reduced(self.worst, rules)
        terms = [self.worst(part) for part in _running(block)]
        if isinstance(block, Choice):
            return self.builder.peak(terms, flatten=True)
        return self.join(block, terms, flatten=True)

    def expectation(self, block: Block) -> Sum:
        if isinstance(block, Chart):
            return self._in_chart(self.expectation, block.chain)
        if isinstance(block, Choice):
            return add((self.expectation(part), chance) for part, chance in block.repeats())
        if self._takes_peak(block):
            try:
                return add(self.outcomes(block).items())
            except _TooManyOutcomesError:
                self.exact = False  # the maximum of the means is a lower bound (Jensen's inequality)
        if not isinstance(block, Chain):
            return self.join(block, [self.expectation(part) for part in _running(block)])
        if self.kind != "min":
            return add((self.expectation(work), times) for work, times in block.weighted_steps)
        return block.reduced(
            self.expectation, Algebra((), self._then, add, lambda lap, p, _: add([(lap, p)]))
        )

    def outcomes(self, block: Block) -> Outcomes:
        """The distribution of a block's burden."""
        if isinstance(block, Chart):
            return self._in_chart(self.outcomes, block.chain)
        if isinstance(block, Chain):
            return block.reduced(self.outcomes, Algebra({(): 1.0}, self._both, _mixed, self._geometric))
        if isinstance(block, Choice):
            return _mixed((self.outcomes(part), chance) for part, chance in block.repeats())
        if isinstance(block, Loop):
            overlap = self._takes_peak(block)
            runs = [
                self._repeated(self.outcomes(part), int(times), overlap) for part, times in block.repeats()
            ]
            return functools.reduce(self._both, runs)
        parts = [self.outcomes(part) for part in block.parts]
        if self.kind == "min" or not isinstance(block, Dag | Episode):
            # Order is free, so the certain parts are joined once.
            certain = self.join(block, [next(iter(part)) for part in parts if len(part) == 1], flatten=True)
            if isinstance(block, Task):
                return {certain: 1.0}
            parts = [part for part in parts if len(part) > 1]
            parts.append({self.builder.shared(certain) if parts else certain: 1.0})
        count = math.prod(map(len, parts))
        if count > MAX_OUTCOMES or (count > 1 and count * len(parts) > MAX_TERMS):
            raise _TooManyOutcomesError
        return _merged(
            (self.join(block, [term for term, _ in drawn]), math.prod(chance for _, chance in drawn))
            for drawn in itertools.product(*(part.items() for part in parts))
        )

    def _both(self, first: Outcomes, second: Outcomes, overlap: bool = False, least: float = 0.0) -> Outcomes:
        """The distribution of two independent runs, in turn or overlapping, less the pairs below `least`."""
        if len(first) * len(second) > MAX_TERMS:
            raise _TooManyOutcomesError

        def both(one: Sum, other: Sum) -> Sum:
            if overlap or self.kind == "min":  # flattened, runs that use the same tasks are one outcome
                return self.builder.peak([one, other], flatten=True)
            return add([(one, 1), (other, 1)])

        pairs = itertools.product(first.items(), second.items())
        return _merged((both(one, other), p * q) for (one, p), (other, q) in pairs if p * q >= least)

    def _repeated(self, once: Outcomes, times: int, overlap: bool) -> Outcomes:
        if times == 1:
            return once
        half = self._repeated(once, times // 2, overlap)
        twice = self._both(half, half, overlap)
        return self._both(twice, once, overlap) if times % 2 else twice

    def _geometric(self, lap: Outcomes, again: float, _: int) -> Outcomes:
        """Any number of laps, each with the chance `again`. That number's binary digits are independent."""
        laps: Outcomes = {(): 1.0}
        while True:
            digit = _mixed([({(): 1.0}, 1 / (1 + again)), (lap, again / (1 + again))])
            laps, again = self._both(laps, digit, least=NEGLIGIBLE), again**2
            if again < NEGLIGIBLE:
                return laps
            lap = self._both(lap, lap, least=NEGLIGIBLE / again / MAX_OUTCOMES)
