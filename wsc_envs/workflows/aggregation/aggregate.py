"""From a workflow to the formula of one aggregate, on its worst execution path or in expectation.

An execution path is one outcome of every choice that is reached, drawn afresh in each run of a loop.
The mean of a maximum is not the maximum of the means, so wherever a choice lies under a critical path
or a bottleneck, its outcomes are spelt out.
"""

import collections
import itertools
import math
from collections.abc import Iterable

from wsc_envs.workflows.aggregation.formula import Builder, Formula, Sum, add
from wsc_envs.workflows.blocks import Block, Choice, Dag, Loop, Parallel, Task
from wsc_envs.workflows.workflow import Workflow

MAX_OUTCOMES = 1024
MAX_TERMS = 200_000  # outcomes times the size of the block that has them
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
    """The parts of a block other than a choice that run."""
    return [part for part, _ in block.repeats()] if isinstance(block, Loop) else list(block.parts)


def _merged(pairs: Iterable[tuple[Sum, float]]) -> Outcomes:
    outcomes: Outcomes = collections.defaultdict(float)
    for term, chance in pairs:
        outcomes[term] += chance
        if len(outcomes) > MAX_OUTCOMES:
            raise _TooManyOutcomesError
    return outcomes


class _Rules:
    def __init__(self, workflow: Workflow, kind: str) -> None:
        self.index, self.kind = workflow.index, kind
        self.builder = Builder(len(workflow.tasks))
        self.exact = True

    def join(self, block: Block, terms: list[Sum], *, flatten: bool = False) -> Sum:
        """The burden of a block other than a choice, given those of its running parts."""
        if isinstance(block, Task):
            return ((self.index[block.name], 1.0),)
        if self.kind == "min" or (self.kind == "time" and isinstance(block, Parallel)):
            return self.builder.peak(terms, flatten=flatten)
        if self.kind == "time" and isinstance(block, Dag):
            return self._critical_path(block, terms)
        times = [times for _, times in block.repeats()] if isinstance(block, Loop) else [1] * len(terms)
        return add(zip(terms, times, strict=True))

    def _critical_path(self, dag: Dag, terms: list[Sum]) -> Sum:
        ends: list[Sum] = []
        for term, parents in zip(terms, dag.parents, strict=True):
            start = self.builder.shared(self.builder.peak(ends[parent] for parent in parents))
            ends.append(add([(start, 1), (term, 1)]))
        followed = set(itertools.chain(*dag.parents))
        return self.builder.peak(end for place, end in enumerate(ends) if place not in followed)

    def worst(self, block: Block) -> Sum:
        if isinstance(block, Choice):
            return self.builder.peak((self.worst(part) for part, _ in block.repeats()), flatten=True)
        return self.join(block, [self.worst(part) for part in _running(block)], flatten=True)

    def expectation(self, block: Block) -> Sum:
        if isinstance(block, Choice):
            return add((self.expectation(part), chance) for part, chance in block.repeats())
        if self.kind == "min" or (self.kind == "time" and isinstance(block, Parallel | Dag)):
            try:
                return add(self.outcomes(block).items())
            except _TooManyOutcomesError:
                self.exact = False  # the maximum of the means is a lower bound (Jensen's inequality)
        return self.join(block, [self.expectation(part) for part in _running(block)])

    def outcomes(self, block: Block) -> Outcomes:
        """The distribution of a block's burden."""
        if isinstance(block, Choice):
            return _merged(
                (term, chance * inner)
                for part, chance in block.repeats()
                for term, inner in self.outcomes(part).items()
            )
        if isinstance(block, Loop):
            runs = [self._repeated(self.outcomes(part), times) for part, times in block.repeats()]
            return self._followed(*runs) if len(runs) > 1 else runs[0]
        parts = [self.outcomes(part) for part in block.parts]
        if self.kind == "min" or not isinstance(block, Dag):  # order is free, so join the certain parts once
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

    def _followed(self, first: Outcomes, second: Outcomes) -> Outcomes:
        """The distribution of two independent runs, one after the other."""
        if len(first) * len(second) > MAX_TERMS:
            raise _TooManyOutcomesError

        def both(one: Sum, other: Sum) -> Sum:
            if self.kind == "min":  # flattened, runs that use the same tasks are one outcome
                return self.builder.peak([one, other], flatten=True)
            return add([(one, 1), (other, 1)])

        return _merged((both(one, other), p * q) for one, p in first.items() for other, q in second.items())

    def _repeated(self, once: Outcomes, times: int) -> Outcomes:
        if times == 1:
            return once
        half = self._repeated(once, times // 2)
        twice = self._followed(half, half)
        return self._followed(twice, once) if times % 2 else twice
