"""An oracle that lists every execution path, in the attributes' own units, and small problems for it."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from wsc_envs.catalogs import Catalog
from wsc_envs.workflows import Choice, Dag, Loop, Parallel, Sequence, Task, WorkflowProblem, random_workflow
from wsc_envs.workflows.generator import PATTERNS

UNITS = {"response_time": "ms", "cost": None, "availability": "%", "throughput": "1/s", "compliance": "%"}
LESS_IS_BETTER = ("response_time", "cost")


def paths(block, times):
    """Each path as (probability, the tasks run, duration)."""
    if isinstance(block, Task):
        return [(1.0, [block.name], times[block.name])]
    if isinstance(block, Choice):
        return [
            (chance * p, run, duration)
            for part, chance in zip(block.parts, block.probabilities, strict=True)
            for p, run, duration in paths(part, times)
            if chance
        ]
    parts = list(block.parts)
    if isinstance(block, Loop):
        parts = parts[:1] + parts[::-1] * (block.count - 1)
    result = []
    for drawn in itertools.product(*(paths(part, times) for part in parts)):
        ends = []
        for place, (_, _, duration) in enumerate(drawn):
            before = [] if isinstance(block, Parallel) else range(place)
            before = block.parents[place] if isinstance(block, Dag) else before
            ends.append(duration + max((ends[other] for other in before), default=0))
        run = [task for _, tasks, _ in drawn for task in tasks]
        result.append((math.prod(p for p, _, _ in drawn), run, max(ends, default=0)))
    return result


def aggregates(problem, name, values):
    """An attribute's (expected, worst, scaled by the utility) end-to-end value. Availability is in logs."""
    value = dict(zip(problem.tasks, values, strict=True))
    every = paths(problem.workflow.root, value)
    if name == "compliance":
        runs = sum(p * len(run) for p, run, _ in every)
        return (sum(p * value[task] for p, run, _ in every for task in run) / runs,) * 3
    on_path = {
        "response_time": lambda run, duration: duration,
        "cost": lambda run, _: sum(value[task] for task in run),
        "availability": lambda run, _: math.log(math.prod(value[task] / 100 for task in run)),
        "throughput": lambda run, _: min((value[task] for task in run), default=problem.services[name].max()),
    }[name]
    results = [on_path(run, duration) for _, run, duration in every]
    chances = [p for p, _, _ in every]
    mean = np.dot(chances, results)
    expected = math.log(np.dot(chances, np.exp(results))) if name == "availability" else mean
    return expected, max(results) if name in LESS_IS_BETTER else min(results), mean


def oracle(problem):
    """A function from a binding to its utility, whether it keeps each bound, and its expected QoS."""
    names = [attribute.name for attribute in problem.attributes]
    tables = {name: np.split(problem.services[name], problem.first[1:]) for name in names}
    ranges = {
        name: [aggregates(problem, name, map(end, tables[name]))[2] for end in (min, max)] for name in names
    }

    def natural(name, value):
        return 100 * math.exp(value) if name == "availability" else value

    def score(binding):
        both = {name: aggregates(problem, name, map(np.take, tables[name], binding)) for name in names}
        utility = 0.0
        for name, weight in zip(names, problem.weights, strict=True):
            (low, high), value = ranges[name], both[name][2]
            if high - low > 1e-9:
                utility += weight * (high - value if name in LESS_IS_BETTER else value - low) / (high - low)
        kept = []
        for bound in problem.sla:
            name = bound.attribute.name
            ratio = natural(name, both[name][not bound.expected]) / bound.limit
            kept.append(ratio <= 1 + 1e-11 if name in LESS_IS_BETTER else ratio >= 1 - 1e-11)
        return SimpleNamespace(utility=utility, kept=kept, qos={n: natural(n, both[n][0]) for n in names})

    return score


def _nested(seed):
    """Choices under every other pattern, with skips, in shapes that the generator does not make."""
    either = Choice("a", Sequence("b", "c"), Sequence(), probabilities=[0.5, 0.3, 0.2])
    return [
        Parallel(Loop(either, 3), Choice("d", "e", probabilities=[0.9, 0.1])),
        Dag([either, "d", "e"], [(0, 2)]),
        Parallel(Loop(Choice("a", "b"), 2, between=Choice("c", "d", probabilities=[0.2, 0.8])), "e"),
        Dag(["a", "b", Choice("c", Sequence()), "d", Loop("e", 2)], [(0, 2), (1, 2), (1, 3), (2, 4), (3, 4)]),
        Choice(Parallel(either, "d"), "e", probabilities=[0.6, 0.4]),
        Sequence(Choice("a", "b", probabilities=[1, 0]), Loop("c", 1, between="d"), "e"),
    ][seed % 6]


def small_problem(seed):
    """Five tasks with up to three candidates each, with ties, and bounds of both scopes that may conflict."""
    rng = np.random.default_rng(seed)
    workflow = (
        _nested(seed // 2)
        if seed % 2
        else random_workflow(5, patterns=rng.permutation(PATTERNS), seed=seed).root
    )
    tasks = np.repeat(list(workflow.task_names()), rng.choice([1, 2, 3], 5, p=[0.1, 0.4, 0.5]))
    columns = {name: rng.integers(5, 11, len(tasks)) * 10.0 for name in UNITS}
    catalog, weights = (
        Catalog(columns, tasks=tasks, units=UNITS),
        dict(zip(UNITS, rng.random(5), strict=True)),
    )
    free, sla = WorkflowProblem(workflow, catalog, weights=weights), []
    for name in rng.choice(list(UNITS), 3, replace=False):
        # The limit is what some binding reaches, so bounds are often met exactly.
        expected = bool(rng.integers(2))
        limit = aggregates(free, name, free.services[name][free.first + rng.integers(free.counts)])[
            not expected
        ]
        limit = f"{100 * math.exp(limit)}%" if name == "availability" else limit
        sla.append(f"{'expected ' * expected}{name} {'<=' if name in LESS_IS_BETTER else '>='} {limit}")
    return WorkflowProblem(workflow, catalog, sla, weights=weights)


@pytest.fixture(scope="session", params=range(60))
def case(request):
    """A small problem, with the oracle's verdict on every binding."""
    problem = small_problem(request.param)
    score = oracle(problem)
    truth = {binding: score(binding) for binding in itertools.product(*map(range, problem.counts))}
    return SimpleNamespace(problem=problem, truth=truth, seed=request.param)


@pytest.fixture
def catalog():
    """Two candidates for each of three tasks: a quick one and a dependable one. Task c has a third."""
    return Catalog(
        {
            "response_time (ms)": [100, 300, 200, 500, 50, 400, 450],
            "availability (%)": [80, 100, 50, 90, 90, 100, 95],
        },
        names=["a-quick", "a-safe", "b-quick", "b-safe", "c-quick", "c-safe", "c-poor"],
        tasks=list("aabbccc"),
    )


@pytest.fixture
def make_problem(catalog):
    return lambda *sla, **settings: WorkflowProblem(
        Sequence(Parallel("a", "b"), "c"), catalog, sla, **settings
    )
