import csv
import json
import pathlib

import pytest
from typer.testing import CliRunner

from servicezoo_bench.cli import app

FLOW = ["pay", {"choice": ["post", {"loop": "van"}], "labels": ["kg=1", "heavy"], "name": "Size"}]
CATALOG = """Name,Task,Response Time,Availability
=quick(),pay,100,0.9
safe,pay,400,1
[bold]post,post,200,1
van,van,150,1
"""
MODELS = pathlib.Path(__file__).parents[1] / "wsc" / "workflows" / "data" / "models"


def run(*arguments):
    return CliRunner().invoke(app, ["compose", *map(str, arguments)], catch_exceptions=False).stdout


@pytest.fixture
def files(tmp_path):
    (tmp_path / "flow.json").write_text(
        json.dumps({"format": "servicezoo.workflow", "version": 1, "workflow": FLOW})
    )
    (tmp_path / "mine.csv").write_text(CATALOG)
    paths = "--workflow", tmp_path / "flow.json", "--catalog", tmp_path / "mine.csv"
    return *paths, "--unit", "availability=fraction", "--unit", "response_time=ms", "--episodes", 300


def test_a_users_files_settings_and_sla(files):
    options = "--sla", "availability>=95%", "--probability", "kg=1=0.8", "--loop", "loop 1=4"
    result = json.loads(run(*files, *options, "--json"))
    assert result["composition"] == {"pay": "safe", "post": "[bold]post", "van": "van"}
    assert result["qos"] == pytest.approx({"response_time": 400 + 0.8 * 200 + 0.2 * 600, "availability": 1})
    assert [result[key] for key in ("quality", "optimum", "deviation")] == pytest.approx([0.5, 0.5, 0])
    assert (result["episodes"], result["invocations"], result["sla_met"]) == (300, 900, True)
    assert result["sla"] == [
        {"bound": "availability >= 0.95 fraction", "limit": 0.95, "value": 1, "kept": True}
    ]


def test_the_text_shows_defaults_and_bounds_and_out_writes_once(files, tmp_path):
    arguments = *files, "--sla", "response_time<=0.5s", "--out", tmp_path / "out"
    text = run(*arguments)
    assert all(
        part in text for part in ("Size/heavy", "assumed", "[bold]post", "400 ms", "kept", "deviation")
    )
    assert (tmp_path / "out" / "workflow.png").read_bytes()[1:4] == b"PNG"
    rows = csv.DictReader((tmp_path / "out" / "composition.csv").read_text().splitlines())
    assert next(rows)["service"] == "'=quick()"
    assert json.loads((tmp_path / "out" / "result.json").read_text())["sla_met"]
    with pytest.raises(FileExistsError, match="--overwrite"):
        run(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sla", "response_time<=300"], "infeasible.*the best is 400 ms"),
        (["--probability", "heavy"], "NAME=P"),
        (["--loop", "loop 1=2.5"], "whole number"),
        (["--probability", "heavvy=0.5"], "Did you mean 'Size/heavy'"),
    ],
)
def test_mistakes_are_named(files, options, message):
    with pytest.raises(ValueError, match=message):
        run(*files, *options)


def test_the_registered_env_needs_no_files():
    result = json.loads(run("--env", "wsc/sla-v0", "--episodes", 2000, "--json"))
    assert (result["agents"], result["problem"]["tasks"], result["solver"]["status"]) == (2, 8, "optimal")
    assert result["deviation"] == pytest.approx(1 - result["quality"] / result["optimum"])


def test_the_default_learner_keeps_a_tight_sla():
    options = "--env", "wsc/Workflow-v0", "--tasks", 10, "--services", 250, "--tightness", 0.9
    result = json.loads(run(*options, "--json"))
    assert result["sla_met"]
    assert not result["baselines"]["greedy"]["sla_met"]


def test_the_front_of_a_users_files(files, tmp_path):
    options = "--sla", "response_time<=2s", "--front", "response_time,availability"
    assert "Pareto front under the SLA: 2 points" in run(*files, *options, "--out", tmp_path)
    rows = list(csv.DictReader((tmp_path / "front.csv").read_text().splitlines()))
    assert [(float(row["response_time (ms)"]), row["pay"]) for row in rows] == [
        (350, "'=quick()"),
        (650, "safe"),
    ]
    points = json.loads((tmp_path / "result.json").read_text())["front"]["points"]
    assert [point["qos"]["availability"] for point in points] == pytest.approx([0.9, 1])
    assert (tmp_path / "front.png").read_bytes()[1:4] == b"PNG"


def test_an_unknown_attribute_needs_its_kind(tmp_path):
    options = "--env", "wsc/sla-v0", "--tasks", 2, "--services", 1, "--weight", "carbon=-1", "--episodes", 5
    (tmp_path / "mine.csv").write_text("name,carbon\na,100\nb,300\n")
    with pytest.raises(ValueError, match="how does carbon aggregate"):
        run("--catalog", tmp_path / "mine.csv", *options)
    more = "--kind", "carbon=sum", "--set", 'patterns=["sequence"]', "--json"
    assert json.loads(run("--catalog", tmp_path / "mine.csv", *options, *more))["qos"] == {"carbon": 400}


def test_a_loops_most_and_the_note_on_waiting():
    def most(*options):
        result = json.loads(run("--workflow", MODELS / "retry.bpmn", "--episodes", 5, *options, "--json"))
        return [
            (row["value"], row["default"]) for row in result["problem"]["settings"] if row["kind"] == "most"
        ]

    assert (most(), most("--loop", "paid=5")) == ([(3, True)], [(5, False)])
    assert run("--workflow", MODELS / "race.bpmn", "--episodes", 5).lower().count("waiting") == 1
