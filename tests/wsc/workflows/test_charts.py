"""Control flow that does not nest, against a token simulator, brute force and values worked by hand."""

import itertools
import math
import random

import numpy as np
import pytest

from wsc_envs.catalogs import Catalog
from wsc_envs.workflows import (
    Chart,
    Flow,
    Gateway,
    Parallel,
    Sequence,
    Terminate,
    Workflow,
    WorkflowProblem,
    load_workflow,
    solve,
)
from wsc_envs.workflows.aggregation import aggregate as aggregation
from wsc_envs.workflows.aggregation.aggregate import aggregate
from wsc_envs.workflows.aggregation.chance import success
from wsc_envs.workflows.blocks.layout import TASK_WIDTH, Layout
from wsc_envs.workflows.schedule import positions

from .diagrams import document, process, read_as, sub
from .token_simulator import UnsoundError, every_run


def instances(count, more=""):
    cardinality = f"<loopCardinality>{count}</loopCardinality>"
    return f"<multiInstanceLoopCharacteristics{more}>{cardinality}</multiInstanceLoopCharacteristics>"


FAILS = "S1 a X1 F1:0.3, X1 b E1"
CALLED = f'<process id="part">{process("S1 x X1 F1:0.3, X1 y E1")}</process>'
ACYCLIC = {
    "events": process("S W a M b J, L c E"),
    "event-based gateway": process("S a R W1:0.7 b E, R W2 c E"),
    "inclusive": process("S O1 a:0.5 O2 d E, O1 b:0.2 O2, O1 c:0.9 O2"),
    "inclusive with a default": process("S O1 a:0.5 O2 d E, O1 b:0.2 O2, O1 c:else O2"),
    "inclusive with no join": process("S O1 a:0.5 E, O1 b:0.2 X1 c:0.4 E, X1 E"),
    "a join that waits for a token that turns away": process("S P a X1 O:0.5 c E, X1 d E, P b O"),
    "inclusive joins that do not nest": process(
        "S O1 a:0.5 O2 d O3 E, O1 b:0.6 X1 O2:0.3, X1 e O3, O1 c:0.7 O3"
    ),
    "conditional and default": process("S a b:0.3 d E, a c:else d"),
    "conditional beside certain": process("S a b:0.3 O e E, a c O, a d:0.6 O"),
    "conditional, certain and default": process("S a b:0.3 E, a c E, a d:else E"),
    "interrupting": process("S a b d E, B@a c:0.1 d, I@a e:0.2 E"),
    "not interrupting": process("S a b E, N@a c:0.4 E, B@a d:0.1 E"),
    "not interrupting, in a choice": process("S X1 a:0.6 c E, X1 b c, N@a d:0.4 E"),
    "not interrupting, in a branch": process("S P1 a P2 c E, P1 b P2, N@a d:0.4 E"),
    "not interrupting, and joined": process("S a b O d E, N@a c:0.4 O"),
    "a timer on a subprocess": process("S s c E, I@s d:0.2 E", sub("s", "S1 a b E1")),
    "an error out of a subprocess": process("S s c e E, B@s d e", sub("s", FAILS)),
    "an error through two levels": process("S t e E, B@t d E", sub("t", "S2 s c E2", sub("s", FAILS))),
    "an error that nothing catches": process("S s c E", sub("s", FAILS)),
    "an error in a parallel branch": process("S P1 s X2 P2 E, B@s c X2, P1 d P2", sub("s", FAILS)),
    "an escalation": process("S s c E, C@s d E", sub("s", "S1 a X1 U:0.3, X1 b E1")),
    "an escalation that does not interrupt": process(
        "S s c E, D@s d E", sub("s", "S1 a X1 U:0.3 b E1, X1 b")
    ),
    "escalation and error": process(
        "S s c E, D@s d E, B@s e E", sub("s", "S1 a X1 U:0.3 b X2 F1:0.2, X1 b, X2 E1")
    ),
    "a call": process("S c d E, B@c e E", '<callActivity id="c" calledElement="part"/>'),
    "terminate": process("S P1 a P2 X1 T:0.2, P1 b P2, X1 c E"),
    "terminate in a subprocess": process("S s c E", sub("s", "S1 a X1 T:0.3, X1 b E1")),
    "several starts": process("S1 a:0.2 c E, S2 b c"),
    "instances of a task": process("S a b E", f'<task id="a">{instances(3)}</task>'),
    "instances that choose": process("S s E", sub("s", "S1 X1 a:0.3 E1, X1 b c E1", instances(3))),
    "choices that cross": process("S X1 a:0.3 X2 c:0.6 e E, X2 d e, X1 b d"),
    "forks that overlap": process("S X1 P1:0.3 a X2 P3 e E, P1 b X3 P3, X1 P2 c X2, P2 d X3"),
}
LOOPS = {
    "retry": process("S a X1 b E, X1 a:0.2"),
    "test first": process("S X1 b E, X1 a:0.3 X1"),
    "two exits": process("S a X1 b:0.4 X2 c E, X1 d E, X2 a:0.5"),
    "two entries": process("S X1 a:0.3 X2 b:0.3 X3 a:0.4, X1 b, X2 E, X3 c E"),
    "nested": process("S a b X1 X2 E, X1 b:0.05, X2 a:0.05"),
    "around a fork": process("S X0 P1 a P2 X1 E, P1 b P2, X1 X0:0.2"),
    "around an inclusive fork": process("S X0 O1 a:0.5 O2 X1 E, O1 b:0.5 O2, X1 X0:0.02"),
    "beside a task": process("S P1 a X1 P2 c E, X1 a:0.3, P1 b P2"),
    "beside another": process("S P1 a X1 P2 E, X1 a:0.2, P1 b X2 P2, X2 b:0.1"),
    "two exits, in a branch": process("S P1 a X1 b:0.4 X2 O c E, X2 a:0.5, X1 d E, P1 e O"),
    "retry on an error": process("S s c E, B@s d s", sub("s", FAILS)),
    "an error after retries": process("S s c E, B@s d E", sub("s", "S1 a X1 E1:0.6, X1 X2 a:0.5, X2 F1")),
}
# What runs depends on timing.
BOUNDED = {
    "terminate beside a branch": process("S P1 a T, P1 b c E"),
    "terminate before a join": process("S P1 a X1 P2 c E, X1 T:0.3, P1 b d P2"),
    "an error beside a branch": process("S s d E, B@s e E", sub("s", "S1 P1 a X1 O c E1, X1 F1:0.3, P1 b O")),
    "two that terminate": process("S P1 a T1, P1 b T2"),
    "a loop that starts a branch": process("S a X1 b E, X1 a:0.05, N@a c:0.4 E"),
}
MODELS = ACYCLIC | LOOPS


def simulated(text, workflow, seed, least=1e-8):
    """The tasks' burdens, each task's expected runs, each kind's (expected, worst), and the chance."""
    burdens = np.random.default_rng(seed).uniform(0.1, 1, len(workflow.tasks)) ** 2
    of = dict(zip(workflow.tasks, burdens, strict=True))
    chances, paths, times = zip(*every_run(text, of, least), strict=True)
    values = {
        "time": times,
        "sum": [sum(map(of.get, path)) for path in paths],
        "min": [max(map(of.get, path), default=0) for path in paths],
    }
    runs = [np.dot(chances, [path.count(task) for path in paths]) for task in workflow.tasks]
    kinds = {kind: (np.dot(chances, each), max(each)) for kind, each in values.items()}
    return burdens, runs, kinds, np.dot(chances, np.exp(-np.array(values["sum"])))


def agrees(text, workflow, seed, *, acyclic):
    burdens, runs, kinds, chance = simulated(text, workflow, seed)
    error = 1e-12 if acyclic else 1e-4  # the simulator gives up on long series of rounds
    assert workflow.runs == pytest.approx(runs, abs=error)
    assert math.exp(-success(workflow)(burdens)) == pytest.approx(chance, abs=error)
    for kind, (expected, worst) in kinds.items():
        formula = aggregate(workflow, kind, expected=True)
        assert formula.exact
        assert formula(burdens) == pytest.approx(expected, abs=error), kind
        assert not acyclic or aggregate(workflow, kind, expected=False)(burdens) == pytest.approx(worst), kind


@pytest.mark.parametrize("name", MODELS)
def test_each_construct_agrees_with_the_token_simulator(name, tmp_path):
    text = document(MODELS[name], CALLED)
    workflow = read_as(tmp_path, text, process="main")
    assert workflow.exact
    for seed in range(3 if name in ACYCLIC else 1):
        agrees(text, workflow, seed, acyclic=name in ACYCLIC)


@pytest.mark.parametrize("name", BOUNDED)
def test_what_depends_on_timing_is_a_labelled_bound(name, tmp_path):
    text = document(BOUNDED[name])
    workflow = read_as(tmp_path, text)
    assert not workflow.exact
    assert "bound" in workflow.notes[-1]
    for seed in range(4):
        burdens, runs, kinds, _ = simulated(text, workflow, seed, 1e-6)
        assert (np.array(workflow.runs) >= np.array(runs) - 1e-12).all()
        for kind, (expected, _) in kinds.items():
            assert aggregate(workflow, kind, expected=True)(burdens) >= expected - 1e-12
        if name.startswith("terminate"):  # one end decides when the process is over
            assert aggregate(workflow, "time", expected=True)(burdens) == pytest.approx(kinds["time"][0])


def random_chains(rng):
    """Any acyclic graph of a few tasks and gateways, whether sound or not."""
    nodes = ["S", *(f"{rng.choice('ttttXXPO')}{n}" for n in range(rng.randint(4, 9)))]
    pairs = {
        (rng.choice(nodes[max(place - 3, place > 1) : place]), node)
        for place, node in enumerate(nodes)
        if place
    }
    for place, node in enumerate(nodes[1:], 1):
        pairs |= {
            (node, rng.choice([*nodes[place + 1 :], "E"]))
            for _ in range(rng.randint(0, 1 + (node[0] != "t")))
        }
    splits = {node for node in nodes if node[0] == "O" and sum(a == node for a, _ in pairs) > 1}
    chances = {pair: rng.choice([1, 2, 3]) for pair in sorted(pairs)}
    return ",".join(
        f"{a} {b}"
        + (
            f":{weight / 4}"
            if a in splits
            else f":{weight / sum(w for (c, _), w in chances.items() if c == a)}"
            if a[0] == "X"
            else ""
        )
        for (a, b), weight in chances.items()
    )


def check_random_graph(seed, folder):
    text = document(process(random_chains(random.Random(seed))))
    try:
        workflow = read_as(folder, text)
    except ValueError as error:
        if "no process" in str(error):
            return False
        try:
            paths = [path for _, path, _ in every_run(text, {f"t{n}": 1 + n**0.5 for n in range(9)})]
        except UnsoundError:
            return False
        assert any(len(set(path)) < len(path) for path in paths), error  # noqa: PT017
        return False
    agrees(text, workflow, seed, acyclic=True)
    return True


def test_random_graphs_agree_with_the_simulator_or_are_unsound_there_too(tmp_path):
    assert 40 < sum(check_random_graph(seed, tmp_path) for seed in range(150)) < 140


def test_a_long_chain_of_early_ends_keeps_its_least_likely_path():
    parts = [part for n in range(1200) for part in (f"t{n}", Gateway(f"on {n}?"))]
    flows = [*itertools.pairwise(range(len(parts))), *((n, None) for n in range(1, len(parts), 2))]
    workflow, ones = Workflow(Parallel(Chart(parts, flows), "z")), np.ones(1201)
    assert aggregate(workflow, "time", expected=False)(ones) == 1200  # whose chance is below any float
    assert aggregate(workflow, "sum", expected=True)(ones) == pytest.approx(3)
    assert success(workflow)(ones) == pytest.approx(1 + math.log(2 * math.e - 1))


def retry(*flows, **options):
    return Chart(
        ["a", Gateway("ok?"), "b"],
        [("a", "ok?"), ("ok?", "b", 0.2), ("b", "a"), ("ok?", None), *flows],
        **options,
    )


def worst_time(workflow, **times):
    return aggregate(workflow, "time", expected=False)(np.array([times[task] for task in workflow.tasks]))


def test_a_most_limits_the_paths_that_a_bound_covers_and_not_the_expectation():
    usual = Workflow(retry())
    assert usual.settings()[-1] == ("most", "ok?", 3, True)  # 0.2 ** 3 is below 1%
    assert worst_time(usual, a=10, b=1) == 32
    longer = usual.with_settings(loops={"ok?": 5})
    assert (worst_time(longer, a=10, b=1), longer.runs) == (54, usual.runs)
    assert worst_time(Workflow(retry(most={"ok?": 1})), a=10, b=1) == 10
    likelier = usual.with_settings({"b": 0.5})
    assert (likelier.runs, likelier.settings()[-1].value) == ([2, 1], 7)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("test first", 3001),
        ("two exits", 3 * 1001),
        ("nested", 3 * (1000 + 3)),
        ("beside a task", 3001),
        ("two entries", 3004),
    ],
)
def test_the_worst_path_of_loops_with_a_most_of_3(name, expected, tmp_path):
    workflow = read_as(tmp_path, document(LOOPS[name]))
    workflow = workflow.with_settings(
        loops={row.name: 3 for row in workflow.settings() if row.kind == "most"}
    )
    assert (
        worst_time(workflow, a=1000, b=1, c=name != "two exits" and 1 - (name == "two entries"), d=0)
        == expected
    )


@pytest.mark.parametrize(
    "name", ["choices that cross", "two exits", "beside another", "an error after retries"]
)
def test_too_many_paths_in_a_chart_give_a_labelled_lower_bound(name, tmp_path, monkeypatch):
    workflow = Workflow(Parallel(read_as(tmp_path, document(MODELS[name])).root, "z"))
    burdens = np.random.default_rng(0).random((len(workflow.tasks), 50))
    true = {kind: aggregate(workflow, kind, expected=True)(burdens) for kind in ("time", "min")}
    monkeypatch.setattr(aggregation, "MAX_OUTCOMES", 1)
    for kind, values in true.items():
        rough = aggregate(workflow, kind, expected=True)
        assert not rough.exact
        assert (values / 4 < rough(burdens)).all()
        assert (rough(burdens) <= values + 1e-9).all()


@pytest.mark.parametrize("name", [*MODELS, *BOUNDED])
def test_the_milp_equals_brute_force(name, tmp_path):
    workflow, rng = (
        read_as(tmp_path, document((MODELS | BOUNDED)[name], CALLED), process="main"),
        np.random.default_rng(len(name)),
    )
    tasks = np.repeat(workflow.tasks, 3)
    columns = {
        key: rng.uniform(50, 100, len(tasks))
        for key in ("response_time", "availability", "throughput", "cost")
    }
    problem = WorkflowProblem(workflow, Catalog(columns, tasks=tasks), tightness=0.7)
    utilities, violations = problem.scores(
        np.array(list(itertools.product(range(3), repeat=len(workflow.tasks))))
    )
    assert solve(problem).quality == pytest.approx(utilities[(violations <= 0).all(axis=1)].max(), abs=1e-9)


@pytest.mark.parametrize("name", [*MODELS, *BOUNDED])
def test_each_construct_is_saved_scheduled_and_laid_out(name, tmp_path):
    workflow = read_as(tmp_path, document((MODELS | BOUNDED)[name], CALLED), process="main")
    workflow.save(tmp_path / "saved.json")
    saved = load_workflow(tmp_path / "saved.json")
    assert (saved.tasks, saved.settings(), saved.notes) == (
        workflow.tasks,
        workflow.settings(),
        workflow.notes,
    )
    assert aggregate(saved, "time", expected=False) == aggregate(workflow, "time", expected=False)
    assert saved.runs == pytest.approx(workflow.runs)
    table = positions(workflow, 2)
    assert sorted(table[table < len(workflow.tasks)]) == list(range(len(workflow.tasks)))
    centres = Layout(workflow.root).tasks
    for before, after in workflow.transfers():
        assert workflow.index[before] < workflow.index[after]
        assert centres[after][0] - centres[before][0] > TASK_WIDTH


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Chart([]), "needs a part"),
        (lambda: Chart(["a", "b"]), "'b' cannot be reached"),
        (lambda: Chart(["a"], [("a", "z")]), "'z', which is not among the parts"),
        (lambda: Chart(["a"], ["a"]), "a flow is a Flow"),
        (lambda: Chart(["a"], [("a", "a")]), "never ends"),
        (lambda: Chart(["a", "b"], [("a", "b", 0.5)]), "must leave a gateway"),
        (lambda: Chart(["a", "b"], [Flow("a", "b", on="x")]), "no end of it"),
        (lambda: Chart([Terminate(), "b"], [(0, 1)]), "no flow can leave it"),
        (lambda: Chart([Gateway("g", "inclusive"), "a", "b"], [(0, 1, 0), (0, 2, 0)]), "must take some flow"),
        (lambda: retry(most={"a": 3}), "'a' decides on no loop"),
        (lambda: retry(most={"ok?": 0}), "at least 1"),
        (lambda: Gateway("g", "xor"), "unknown kind of gateway"),
        (lambda: Workflow(Sequence("a", Terminate())), "must be a part of a Chart"),
    ],
)
def test_a_bad_chart_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
