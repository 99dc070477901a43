"""What the BPMN reader makes of a file, and what it refuses. test_charts.py checks the numbers."""

import functools
import itertools
import json
import random
from pathlib import Path

import pytest

from wsc_envs.workflows import Choice, Loop, Parallel, Task, load_workflow, random_workflow

from .diagrams import document, process, read_as, shape, sub

DATA = Path(__file__).parent / "data"


@pytest.fixture
def read(tmp_path):
    return functools.partial(read_as, tmp_path)


@pytest.mark.parametrize(
    ("chains", "expected"),
    [
        ("S a b E", "a b"),
        ("a b", "a b"),
        ("a, b", "(a + b)"),
        ("S P1 a P2 c E, P1 b P2", "(a + b) c"),
        ("S a b P2 d E, a c P2", "a (b + c) d"),
        ("S X1 a c E, X1 b c", "(a | b) c"),
        ("S X1 a X2 E, X1 X2", "( | a)"),
        ("S X1 a E, X1 b X2 E, X1 c X2", "(a | b | c)"),
        ("S X1 a E, X1 b X2 d E, X1 c X2", "((b | c) d | a)"),
        ("S P1 a E1, P1 b E2", "(a + b)"),
        ("S P1 a E, P1 b E", "(a + b)"),
        ("S a X1 b X2 c E1, X1 E2, X2 E3", "a ( | b ( | c))"),
        ("S X1 a X3 X4 d E, X1 X2 b X3, X2 c X4", "((b | c) | a) d"),
        ("S P1 a P2 c P3 E, P1 b P2, P2 d P3", "(a + b) (c + d)"),
        ("S X1 a X2 b E, X2 X1", "[a]x2 b"),
        ("S a X2 b E, X2 c a", "[a / c]x2 b"),
        ("S X1 b E, X1 a X1", "[a]x2 b"),
        ("S a X1 b X2 E, X1 a, X2 a", "[[a]x2 b]x2"),
        ("S X1 a c X2 E, X1 b c, X2 c", "(a | b) [c]x2"),
        ("S a X1 E, X1 b a, X1 c a", "[a / (b | c)]x2"),
        ("S P1 a P2 c P4 E, P1 b P3 d P4, P3 P2", "dag(a>c, b>c, b>d)"),
        ("S X1 P1 a P2 c P4 X2 E, P1 b P3 d P4, P3 P2, X1 e X2", "(dag(a>c, b>c, b>d) | e)"),
        ("S P1 X1 a X2 P2 c E, X1 e X2, P1 b P3 d E, P3 P2", "dag((a | e)>c, b>c, b>d)"),
    ],
)
def test_bpmn_patterns(read, chains, expected):
    assert shape(read(document(process(chains))).root) == expected


def chart(block, before, chains, ids):
    """Append the flows of a block that follows the node `before`, and return its last node."""
    if isinstance(block, Task):
        chains.append(f"{before} {block.name}")
        return block.name
    if isinstance(block, Parallel | Choice | Loop):
        first, last = (f"{'P' if isinstance(block, Parallel) else 'X'}{next(ids)}" for _ in range(2))
        chains.append(f"{before} {first}")
        chains.extend([f"{chart(part, first, chains, ids)} {last}" for part in block.parts])
        chains.extend([f"{last} {first}"] * isinstance(block, Loop))
        return last
    for part in block.parts:
        before = chart(part, before, chains, ids)
    return before


@pytest.mark.parametrize("seed", range(25))
def test_random_workflows_come_back_from_bpmn_in_any_order(read, seed):
    workflow, chains = random_workflow(14, seed=seed), []
    chains.append(f"{chart(workflow.root, 'S', chains, itertools.count())} E")
    random.Random(seed).shuffle(chains)
    loops = {row.name: 2 for row in workflow.settings() if row.kind == "loop"}
    assert shape(read(document(process(",".join(chains)))).root) == shape(
        workflow.with_settings(loops=loops).root
    )


def test_bpmn_with_a_prefix_another_encoding_and_every_kind_of_task():
    workflow = load_workflow(DATA / "order.bpmn")
    assert shape(workflow.root) == "Réserver (Ship + [Charge]x3) (Mail | Text)"
    assert "runs as often as it may" in workflow.notes[0]
    assert [tuple(row[1:]) for row in workflow.settings()] == [
        ("Charge", 3, False),
        ("Notify/by mail", 0.5, True),
        ("Notify/by text", 0.5, True),
    ]


def test_subprocesses_markers_and_repeated_names(read):
    inner = process("S1 a b E1", '<multiInstanceLoopCharacteristics isSequential="true"/>')
    extra = f'<subProcess id="sub">{inner}</subProcess><subProcess id="opaque" name="a"/>'
    assert shape(read(document(process("S sub opaque E", extra))).root) == "[a b]x2 a (2)"


def runs(workflow):
    return pytest.approx(dict(zip(workflow.tasks, workflow.runs, strict=True)))


def assumed(workflow):
    return {row.name: row.value for row in workflow.settings() if row.default}


@pytest.mark.parametrize(
    ("name", "expected", "guesses"),
    [
        ("default-flow", {"pack": 1, "post": 0.5, "courier": 0.5}, {"pack/post": 0.5, "pack/courier": 0.5}),
        ("qbp-probabilities", {"post": 0.85, "courier": 0.15}, {}),
        ("bpsim-prefixed", {"post": 0.85, "courier": 0.15}, {}),
        ("bpsim-percent", {"post": 0.85, "courier": 0.15}, {}),
        ("retry", {"charge": 1.25}, {"paid": 3}),
        ("race", {"ask": 1, "ship": 0.5, "cancel": 0.5}, {"wait/ship": 0.5, "wait/cancel": 0.5}),
        ("inclusive", {"mail": 2 / 3, "text": 2 / 3}, {}),
        ("boundary", {"charge": 1, "ship": 0.9, "refund": 0.1}, {}),
    ],
)
def test_each_kind_of_model(name, expected, guesses):
    workflow = load_workflow(DATA / f"models/{name}.bpmn")
    assert runs(workflow) == expected
    assert assumed(workflow) == guesses
    assert workflow.exact


@pytest.mark.parametrize(
    ("chains", "expected"),
    [
        ("S X1 a:0.5 E, X1 b E, X1 c E", {"X1/b": 0.25, "X1/c": 0.25}),
        ("S X1 a:0.4 E, X1 b X2 e E, X1 c X2, X1 d E", {"X1/b": 0.2, "X1/c": 0.2, "X1/d": 0.2}),
        ("S O1 a:0.3 E, O1 b E", {"O1/b": 0.5}),
        ("S a E, B@a b E", {"a/completes": 0.5, "a/error": 0.5}),
        ("S a E, N@a b E", {"timer/occurs": 0.5, "timer/does not occur": 0.5}),
        ("S1 a E, S2 b E", {"start/a": 0.5, "start/b": 0.5}),
        ("S a X1 b X2 E:0.5, X1 E, X2 a", {"X1/b": 0.5, "X1/skip": 0.5, "X2": 4}),
    ],
)
def test_every_assumed_number_is_listed_and_can_be_set(read, chains, expected):
    workflow = read(document(process(chains)))
    assert assumed(workflow) == pytest.approx(expected)
    loops = {name: 9 for name, value in expected.items() if value > 1}
    chances = {name: value for name, value in expected.items() if value < 1}
    stated = workflow.with_settings(chances, loops)
    assert not assumed(stated)
    assert stated.runs == pytest.approx(workflow.runs)


def test_many_constructs_in_one_file():
    workflow = load_workflow(DATA / "models/claim.bpmn")
    before = {"Scan": 0.25, "Check": 1, "Report": 0.1, "Apologise": 0.2}
    assert runs(workflow) == before | {"Open": 0.9, "Pay": 0.9 * 1.25, "Mail": 0.6, "Text": 3 * 0.6}
    assert assumed(workflow) == {"Pay": 3}


def test_waiting_is_noted_once(read):
    (note,) = read(document(process("S W1 a W2 b E"))).notes
    assert "no service's time" in note
    assert not read(document(process("S M a J, L b E"))).notes


def bpsim(**values):
    return "".join(
        f'<ElementParameters xmlns="http://www.bpsim.org/schemas/1.0" elementRef="{key.replace("_", "-")}">'
        f'<ControlParameters><Probability><FloatingParameter value="{value}"/></Probability>'
        "</ControlParameters></ElementParameters>"
        for key, value in values.items()
    )


@pytest.mark.parametrize(
    ("chains", "stated", "expected"),
    [
        ("S X1 a:60% E, X1 b X2 d E, X1 c X2", bpsim(X1_b=0.1), {"a": 0.6, "b": 0.1, "c": 0.3, "d": 0.4}),
        ("S X1 a E, X1 b E, X1 c E", bpsim(X1_a=0.33, X1_b="0,33", X1_c=0.33), dict.fromkeys("abc", 1 / 3)),
        ("S X1 a E, X1 b E", bpsim(X1_a=99, X1_b=1), {"a": 0.99, "b": 0.01}),
        ("S X1 a E, X1 b E", bpsim(S_X1=100, X1_a=30), {"a": 0.3, "b": 0.7}),
        ("S X1 a E, X1 b E", bpsim(S_X1=100, X1_a=0.3, X1_b=0.7), {"a": 0.3, "b": 0.7}),
        ("S R W1 a E, R W2 b E", bpsim(W1=0.9, W2=0.1, W1_a=1), {"a": 0.9, "b": 0.1}),
        ("S a b:1 E, B@a c:1 E", bpsim(**{"B@a": 0.2}), {"a": 1, "b": 0.8, "c": 0.2}),
        ("S a b E, N@a c:1 E", "", {"a": 1, "b": 1, "c": 1}),
        ("S a b:0.8 E, B@a c E", "", {"a": 1, "b": 0.8, "c": 0.2}),
        ("S1 a E, S2 b E", bpsim(S1=0.2), {"a": 0.2, "b": 0.8}),
        ("S a b:0.5 E, a c:0.3 E, a d:else E", bpsim(a_d=0.2), {"a": 1, "b": 0.5, "c": 0.3, "d": 0.2}),
        ("S a b:0.5 E, a c:0.3 E, a d:else E", bpsim(a_d=0.35), {"a": 1, "b": 0.5, "c": 0.3, "d": 0.35}),
    ],
)
def test_stated_probabilities(read, chains, stated, expected):
    workflow = read(document(process(chains), stated))
    assert runs(workflow) == expected
    assert not assumed(workflow)


def test_a_stated_number_that_cannot_count_is_noted(read):
    workflow = read(document(process("S X1 a E, X1 b E"), bpsim(X1_a=0.2, gone=0.5) + bpsim(X1_a=0.9)))
    assert runs(workflow) == {"a": 0.2, "b": 0.8}
    assert ["'gone'" in workflow.notes[0], "'X1-a'; the first counts" in workflow.notes[1]] == [True, True]


def test_prosimos_parameters(read, tmp_path):
    def with_paths(**values):
        paths = [{"path_id": f"X1-{key}", "value": value} for key, value in values.items()]
        gateways = [{"gateway_id": "X1", "probabilities": paths}]
        (tmp_path / "run.json").write_text(
            json.dumps({"resource_profiles": [], "gateway_branching_probabilities": gateways})
        )
        return read(document(process("S X1 a E, X1 b E")), simulation=tmp_path / "run.json")

    assert runs(with_paths(a="0.85", b=0.15)) == {"a": 0.85, "b": 0.15}
    with pytest.raises(ValueError, match=r"run\.json: .*'X1-z', which the BPMN file does not have"):
        with_paths(z=1)


def pools(**names):
    return (
        "<collaboration>"
        + "".join(f'<participant name="{name}" processRef="tns:{key}"/>' for key, name in names.items())
        + "</collaboration>"
    )


def test_pools_are_listed_and_picked_by_the_names_in_the_diagram(read):
    idle = f'<process id="idle">{process("S9 W E9")}</process>'
    assert read(document(process("S a E"), idle + pools(main="Shop", idle="Client"))).tasks == ("a",)
    others = f'{idle}<process id="other" name="Billing">{process("b c")}</process>'
    text = document(process("S a E"), others + pools(main="Web&#10;shop", other="Bank"))
    with pytest.raises(ValueError, match=r"2 pools with tasks \('Web shop', 'Bank'\)"):
        read(text)
    assert read(text, process="web shop").tasks == ("a",)
    assert {read(text, process=name).tasks for name in ("Bank", "Billing", "other")} == {("b", "c")}
    with pytest.raises(ValueError, match=r"Pool \(main\), Pool \(other\)"):
        read(document(process("S a E"), others + pools(main="Pool", other="Pool")), process="Pool")


def test_a_call_runs_its_process_or_else_is_a_task(read):
    calls = "".join(
        f'<callActivity id="{key}" calledElement="{called}"/>'
        for key, called in [("c", "tns:part"), ("d", "part"), ("e", "elsewhere")]
    )
    workflow = read(
        document(process("S a c d e E", calls), f'<process id="part">{process("S1 x E1")}</process>')
    )
    assert shape(workflow.root) == "a x x (2) e"


def test_an_error_is_caught_by_its_code_and_else_by_the_nearest_catch_of_all(read):
    def error(tag, key, code, more=""):
        return f'<{tag} id="{key}"{more}><errorEventDefinition errorRef="{code}"/></{tag}>'

    ends = error("endEvent", "F1", "one") + error("endEvent", "F2", "two")
    inner = sub("inner", "S2 X F1:0.1, X F2:0.2, X a E2", ends) + error(
        "boundaryEvent", "B1", "also", ' attachedToRef="inner"'
    )
    outer = sub("outer", "S1 inner E1, B1 b E1", inner)
    codes = '<error id="one" errorCode="1"/><error id="also" errorCode="1"/><error id="two" errorCode="2"/>'
    workflow = read(document(process("S outer c E, B@outer d E", outer), codes))
    assert runs(workflow) == {"a": 0.7, "b": 0.1, "c": 0.8, "d": 0.2}


def test_event_subprocesses(read):
    def handler(name, chains, trigger, more=""):
        start = f'<startEvent id="{chains[:2]}"{more}><{trigger}EventDefinition/></startEvent>'
        return sub(name, chains, start).replace(">", ' triggeredByEvent="true">', 1)

    extra = handler("h1", "S1 b E1", "error") + handler(
        "h2", "S2 c:0.5 E2", "message", ' isInterrupting="false"'
    )
    workflow = read(document(process("S X F:0.2, X a E", extra)))
    assert runs(workflow) == {"a": 0.8, "b": 0.2, "c": 0.4}


def test_a_long_run_of_early_ends_stays_flat(read):
    workflow = read(document(process(",".join(f"t{n} X{n} t{n + 1}, X{n} E:0.01" for n in range(300)))))
    assert runs(workflow) == {f"t{n}": 0.99**n for n in range(301)}


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
REPEATED = sub("s", "S1 a X1 F, X1 E1", "<standardLoopCharacteristics/>")
REFUSED = [
    (document(process("S a E"))[:-20], "not well-formed XML.*line 1"),
    ("", "not well-formed"),
    ('<?xml version="1.0" encoding="nonsense"?><a/>', "not well-formed"),
    (f'<!DOCTYPE d [<!ENTITY e0 "ha">{LAUGHS}]>' + document('<task id="a" name="&e9;"/>'), "entities"),
    ("<a>" * 100_000, "nested past the limit of 200"),
    ("<definitions/>", "not BPMN 2.0"),
    (document(process("S E")), "no process with a task"),
    (document(process("S a E").replace('targetRef="E"', 'targetRef="gone"')), "targetRef.*'gone'"),
    (document(process("S a E", '<task id="a"><outgoing>gone</outgoing></task>')), "the flow 'gone'"),
    (document(process("S a E", '<task id="z"/><task id="z"/>')), "two elements have the id 'z'"),
    (document(process("S a E, b")), "'b' cannot be reached"),
    (document(process("S X1 a E, X1 b c b")), "'b' never leads to an end"),
    (document(process("S a X1 E:0, X1 a")), "loop at 'a' never ends"),
    (document(process("S X1 a P1 E, X1 b P1")), "deadlock: the parallel gateway 'P1' .* after 'X1'"),
    (
        document(process("S P1 a X1 P2 c E, X1 E, P1 b P2")),
        "deadlock: the parallel gateway 'P2' .* after 'X1'",
    ),
    (document(process("S O1 a P1 E, O1 b P1")), "deadlock: the parallel gateway 'P1' .* after 'O1'"),
    (document(process("S P1 a X1 c E, P1 b X1")), "run 'c' twice: branches that 'P1' .* meet at 'X1'"),
    (document(process("S a b E, N@a c b")), "run 'b' twice: branches that 'a'"),
    (document(process("S a P1 b X1 P2 E, X1 a, P1 c P2")), "loop at 'X1' crosses the branches that 'P1'"),
    (
        document(process("S s E, B@s c E, C@s d E", sub("s", "S1 P a F, P b U"))),
        "'error' and 'escalation' race",
    ),
    (document(process("S O," + ",".join(f"O t{n} E" for n in range(13)))), "limit of 12 optional"),
    (document(process("S X1 a:30 E, X1 b E")), "from 0 to 1"),
    (document(process("S X1 a:0.5 E, X1 b:0.3 E")), "'X1' add up to 0.8"),
    (document(process("S X1 a:often E, X1 b E")), "not 'often'"),
    (document(process("S X1:100 a:1 E, X1 b E")), "could be a fraction or"),
    (document(process("S P1 a:0.5 E, P1 b E")), "'P1-a' has the probability 0.5, but"),
    (document(process("S a b:0.5 E")), "'a-b' has the probability 0.5, but"),
    (
        document(process("S s E, B@s c:0.5 E", sub("s", "S1 a X1 F, X1 E1"))),
        "'B@s-c' has the probability 0.5",
    ),
    (document(process("S a b:0.5 E, a c:0.3 E, a d:else E"), bpsim(a_d=0.6)), "must follow from theirs"),
    (document(process("S a J")), "link of .*'J' needs one catching event"),
    (document(process("S a E, B@z b")), "attached to no activity"),
    (document(process("S c E", '<callActivity id="c" calledElement="main"/>')), "calls itself"),
    (document(process("S s E, B@s c E", REPEATED)), "out of the repeated subProcess 's'"),
    (document(process("S a E", '<task id="a" startQuantity="2"/>')), "startQuantity of task 'a' is 2"),
    (document(process("S a E", '<task id="u" isForCompensation="true"/>')), "compensation, by task 'u'"),
    (document(process("S a E", '<subProcess id="s" triggeredByEvent="true"/>')), "needs one start event"),
    *(
        (document(process("S a g E", f'<{kind} id="g" name="Odd"/>')), f"{kind} 'Odd' is not supported")
        for kind in ("complexGateway", "adHocSubProcess")
    ),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_bad_bpmn_is_refused_by_name(read, text, message):
    with pytest.raises(ValueError, match=rf"flow\.bpmn: .*{message}"):
        read(text)
