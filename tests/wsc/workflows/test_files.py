"""WfFormat, and our own files."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

from wsc_envs.workflows import WorkflowGame, WorkflowProblem, load_workflow, load_workflow_problem, solve

from .diagrams import read_as, shape

DATA = Path(__file__).parent / "data"


@pytest.fixture
def read(tmp_path):
    return functools.partial(read_as, tmp_path)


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


def test_wfformat_1_6():
    assert load_workflow(DATA / "models/wfformat-1.6.json").transfers() == {("fetch", "sort"): None}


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
        (own({"dag": ["a", "b"], "edges": [["a", "b", -1]]}), "bytes must be at least 0"),
        (own({"loop": "a", "count": "3"}), "count: should be a valid integer"),
        (own({"chart": ["a"], "flows": [{"source": "a"}]}), "flows 1, target: this key is required"),
        (own(["a", {"gateway": "g"}]), "must be a part of a Chart"),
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


def test_version_2_files_open_and_are_written_the_same(tmp_path):
    workflow = load_workflow(DATA / "workflow-v2.json")
    runs = {
        "fetch": 1,
        "sort": 1,
        "quote": 3,
        "charge": 1.25,
        "refund": 0.125,
        "mail": 0.4375,
        "text": 0.4375,
    }
    assert dict(zip(workflow.tasks, workflow.runs, strict=True)) == pytest.approx(runs)
    assert workflow.notes == ("Made up for the tests",)
    assert workflow.transfers()["fetch", "sort"] == 2048
    assert ("most", "paid?", 4, False) in workflow.settings()
    workflow.save(tmp_path / "again.json")
    again = load_workflow(tmp_path / "again.json")
    assert (again.settings(), again.runs, again.notes) == (workflow.settings(), workflow.runs, workflow.notes)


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
