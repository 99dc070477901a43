import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest

from wsc_envs.workflows import (
    Choice,
    Dag,
    Loop,
    Parallel,
    Task,
    WorkflowGame,
    WorkflowProblem,
    load_workflow,
    load_workflow_problem,
    random_workflow,
    solve,
)

DATA = Path(__file__).parent / "data"
NAMESPACE = "http://www.omg.org/spec/BPMN/20100524/MODEL"
KINDS = {"S": "startEvent", "E": "endEvent", "X": "exclusiveGateway", "P": "parallelGateway"}


def process(chains, extra=""):
    """A process's content from chains such as "S a X1 E, X1 b E". A capital gives a node's kind."""
    chains = [chain.split() for chain in chains.split(",")]
    nodes = [node for node in dict.fromkeys(itertools.chain(*chains)) if f' id="{node}"' not in extra]
    flows = [pair for chain in chains for pair in itertools.pairwise(chain)]
    return (
        "".join(f'<{KINDS.get(node[0], "task")} id="{node}"/>' for node in nodes)
        + "".join(
            f'<sequenceFlow id="f{n}" sourceRef="{a}" targetRef="{b}"/>' for n, (a, b) in enumerate(flows)
        )
        + extra
    )


def document(content, after=""):
    return f'<definitions xmlns="{NAMESPACE}"><process id="main">{content}</process>{after}</definitions>'


@pytest.fixture
def read(tmp_path):
    def read(content, suffix=".bpmn", **options):
        path = tmp_path / f"flow{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_workflow(path, **options)

    return read


def shape(block):
    """A block as text, with the order of branches and the grouping of sequences left out."""
    if isinstance(block, Task):
        return block.name
    parts = [shape(part) for part in block.parts]
    if isinstance(block, Parallel | Choice):
        return f"({(' + ' if isinstance(block, Parallel) else ' | ').join(sorted(parts))})"
    if isinstance(block, Dag):
        edges = [f"{parts[a]}>{parts[b]}" for b, parents in enumerate(block.parents) for a in parents]
        return f"dag({', '.join(sorted(edges))})"
    return f"[{' / '.join(parts)}]x{block.count}" if isinstance(block, Loop) else " ".join(parts)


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
    assert [tuple(row[1:]) for row in workflow.settings()] == [
        ("Charge", 3, False),
        ("Notify/by mail", 0.5, True),
        ("Notify/by text", 0.5, True),
    ]


def test_subprocesses_markers_and_repeated_names(read):
    inner = process("S1 a b E1", '<multiInstanceLoopCharacteristics isSequential="true"/>')
    extra = f'<subProcess id="sub">{inner}</subProcess><subProcess id="opaque" name="a"/>'
    assert shape(read(document(process("S sub opaque E", extra))).root) == "[a b]x2 a (2)"


def test_probabilities_in_the_file(read):
    content = process("S X1 a E, X1 b X2 d E, X1 c X2").replace('id="f1"', 'id="f1" probability="60%"')
    simulation = (
        '<ElementParameters xmlns="http://www.bpsim.org/schemas/1.0" elementRef="f3"><ControlParameters>'
        '<Probability><FloatingParameter value="0.1"/></Probability></ControlParameters></ElementParameters>'
    )
    workflow = read(document(content, simulation))
    assert dict(zip(workflow.tasks, workflow.runs, strict=True)) == pytest.approx(
        {"a": 0.6, "b": 0.1, "c": 0.3, "d": 0.4}
    )


def test_one_of_several_processes_must_be_picked(read):
    text = document(process("S a E"), f'<process id="other">{process("b c")}</process><process id="empty"/>')
    with pytest.raises(ValueError, match=r"2 processes \(main, other\)"):
        read(text)
    assert read(text, process="other").tasks == ("b", "c")


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
CONDITION = """<sequenceFlow id="c" sourceRef="a" targetRef="E">
<conditionExpression>x</conditionExpression></sequenceFlow>"""
REFUSED = [
    (document(process("S a E"))[:-20], "not well-formed XML.*line 1"),
    ("", "not well-formed"),
    ('<?xml version="1.0" encoding="nonsense"?><a/>', "not well-formed"),
    (f'<!DOCTYPE d [<!ENTITY e0 "ha">{LAUGHS}]>' + document('<task id="a" name="&e9;"/>'), "entities"),
    ("<a>" * 100_000, "nested past the limit of 200"),
    ("<definitions/>", "not BPMN 2.0"),
    (document(""), "no process"),
    (document(process("S E")), "needs 1 to"),
    (document(process("S a E").replace('targetRef="E"', 'targetRef="gone"')), "targetRef.*'gone'"),
    (document(process("S a E", '<task id="a"><outgoing>gone</outgoing></task>')), "the flow 'gone'"),
    (document(process("S a E", '<task id="f0"/>')), "two elements have the id 'f0'"),
    (document(process("S a E, b")), "'b' cannot be reached"),
    (document(process("S X1 a E, X1 b c b")), "'b' never leads to an end"),
    (document(process("S1 a E, S2 a")), "more than one startEvent"),
    (document(process("S X1 a P1 E, X1 b P1")), "'X1'.* is unstructured"),
    (document(process("S P1 a X1 c E, P1 b X1")), "'P1'.* is unstructured"),
    (document(process("S a X1 b X2 c E, X1 d E, X2 a")), "unstructured"),
    (document(process("S a X1 E, X1 a").replace('id="f3"', 'id="f3" probability="0.2"')), "has no bound"),
    (document(process("S X1 a E, X1 b E").replace('id="f1"', 'id="f1" probability="30"')), "from 0 to 1"),
    (document(process("S a b E", CONDITION)), "conditional flow out of task 'a'"),
    (document(process("S a E", '<endEvent id="E"><terminateEventDefinition/></endEvent>')), "terminateEvent"),
    (document(process("S a E", '<task id="a"><multiInstanceLoopCharacteristics/></task>')), "parallel multi"),
    (document(process("S a E", '<subProcess id="s" triggeredByEvent="true"/>')), "triggeredByEvent"),
    (document(process(",".join(f"t{n} X{n} t{n + 1}, X{n} E" for n in range(300)))), "limit of 100 levels"),
    *(
        (document(process("S a g E", f'<{kind} id="g" name="Odd"/>')), f"{kind} 'Odd' is not supported")
        for kind in "inclusiveGateway eventBasedGateway boundaryEvent callActivity".split()
    ),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_bad_bpmn_is_refused_by_name(read, text, message):
    with pytest.raises(ValueError, match=rf"flow\.bpmn: .*{message}"):
        read(text)


def wfformat(*tasks, version="1.5"):
    listed = [
        {"name": "job", "id": key, "parents": [*before], "children": [*after]} for key, before, after in tasks
    ]
    return json.dumps({"schemaVersion": version, "workflow": {"specification": {"tasks": listed}}})


def own(item, **header):
    return json.dumps({"format": "servicezoo.workflow", "version": 1, "workflow": item, **header})


def test_wfformat_with_several_roots_and_sinks(read):
    text = wfformat(("c", "ab", ""), ("a", "", "c"), ("b", "", "cd"), ("d", "", ""))
    workflow = read(b"\xef\xbb\xbf" + text.encode(), ".JSON")
    assert shape(workflow.root) == "dag(a>c, b>c, b>d)"
    assert workflow.tasks == ("a", "b", "c", "d")


def test_wfformat_edges_carry_the_files_that_the_parent_writes_and_the_child_reads(read, tmp_path):
    document = json.loads(
        wfformat(("a", "", "bcd"), ("b", "", "c"), ("c", "", ""), ("d", "", ""), version="1.6")
    )
    assert set(read(json.dumps(document), ".json").transfers().values()) == {None}
    specification = document["workflow"]["specification"]
    for task, inputs, outputs in zip(
        specification["tasks"], ["w", "xyw", "y", "z"], ["xyz", "", "", ""], strict=True
    ):
        task.update(inputFiles=[*inputs], outputFiles=[*outputs])
    specification["files"] = [
        {"id": key, "sizeInBytes": size} for key, size in {"w": 1, "x": 20, "y": 300}.items()
    ]
    read(json.dumps(document), ".json").save(tmp_path / "saved.json")
    expected = {("a", "b"): 320, ("a", "c"): 300, ("a", "d"): None, ("b", "c"): 0}
    assert load_workflow(tmp_path / "saved.json").transfers() == expected


def test_transfers_pass_over_skips_and_never_go_back():
    pairs = load_workflow(DATA / "workflow-v1.json").transfers()
    assert {f"{before}>{after}" for before, after in pairs} == set(
        """login>search login>price price>wait search>insure price>insure insure>book insure>pay
        search>book search>pay price>book price>pay book>mail pay>mail""".split()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (wfformat(("a", "z", "")), "parents of 'a' include 'z'"),
        (wfformat(("a", "b", ""), ("b", "a", "")), "cycle"),
        (wfformat(("a", "", ""), ("a", "", "")), "two tasks"),
        (wfformat(("a", "", ""), version="1.4"), "convert the file to 1.5"),
        (wfformat(), "tasks: List should have at least 1"),
        ("{", "not valid JSON"),
        ("[]", "not a workflow file"),
        (own("a", version=3), "Upgrade"),
        (own("a", sla=[]), "unknown key 'sla'"),
        (own({"loop": "a", "cuont": 3}), "Did you mean 'count'"),
        (own({"race": ["a"]}), "one of the keys"),
        (own({"parallel": "ab"}), "parallel: should be a valid list"),
        (own({"dag": ["a"], "edges": [["a", "z"]]}), "'z'"),
        (own("@").replace('"@"', "[" * 150 + "]" * 150), "limit of 100 levels"),
        (own("@").replace('"@"', "[" * 10**5 + "]" * 10**5), "nested too deeply"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_json_is_refused(read, text, message):
    with pytest.raises(ValueError, match=rf"flow\.json.*{message}"):
        read(text, ".json")


def test_saved_problems_and_workflows_come_back_the_same(case, tmp_path):
    problem = case.problem
    problem.save(tmp_path / "problem.npz")
    problem.workflow.save(tmp_path / "flow.json")
    loaded = load_workflow_problem(tmp_path / "problem.npz")
    assert WorkflowGame(loaded).fingerprint() == WorkflowGame(problem).fingerprint()
    assert loaded.services.names.tolist() == problem.services.names.tolist()
    assert load_workflow(tmp_path / "flow.json").settings() == problem.workflow.settings()
    with pytest.raises(FileExistsError):
        problem.save(tmp_path / "problem.npz")


def test_version_1_files_still_open():
    workflow = load_workflow(DATA / "workflow-v1.json")
    assert shape(workflow.root) == "login ([price / wait]x3 + search) ( | insure) dag(book>mail, pay>mail)"
    assert workflow.runs[workflow.index["insure"]] == 0.2
    solution = solve(load_workflow_problem(DATA / "problem-v1.npz"))
    assert solution.services == {"a": "a-safe", "b": "b-safe", "c": "c-quick"}
    assert solution.qos == pytest.approx({"response_time": 550, "availability": 81})


@pytest.mark.parametrize(
    "damage",
    [
        {"counts": [2, 2, 9]},
        {"counts": [8, -4, 3]},
        {"counts": [2.0, 2, 3]},
        {"values": np.full((7, 2), np.nan)},
        {"values": np.ones(7)},
        {"values": np.ones((7, 3))},
        {"real": [True]},
    ],
)
def test_a_damaged_problem_is_refused(tmp_path, damage):
    with np.load(DATA / "problem-v1.npz") as arrays:
        np.savez(tmp_path / "bad.npz", **{**arrays, **damage})
    with pytest.raises(ValueError, match=r"bad\.npz"):
        load_workflow_problem(tmp_path / "bad.npz")


def test_a_problem_reads_its_files_by_path(tmp_path):
    (tmp_path / "services.csv").write_text("task,name,cost\na,cheap,1\na,dear,2\n")
    (tmp_path / "flow.json").write_text(own({"loop": "a", "count": 4}))
    assert solve(WorkflowProblem(tmp_path / "flow.json", tmp_path / "services.csv")).qos == {"cost": 4}
