import csv
import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import wsc_envs
from servicezoo_bench.cli import app

SMALL = ["--states", "8", "--services", "5", "--episodes", "300"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_defaults_learn_at_the_papers_size():
    result = json.loads(run("compose", "--json"))
    assert (result["episodes"], result["agents"], result["compiled"]) == (5000, 4, True)
    assert (result["problem"]["states"], result["problem"]["services"]) == (100, 99_000)
    assert result["optimum"] == pytest.approx(wsc_envs.solve(wsc_envs.random_problem()).quality)
    assert result["deviation"] == pytest.approx(1 - result["quality"] / result["optimum"])
    assert result["deviation"] < 0.2 < 0.35 < result["baselines"]["random"]["deviation"]
    assert list(result["learners"]) == ["multi-sarsa", "prioritized-sweeping"]
    assert result["learners"]["multi-sarsa"]["deviation"] == result["deviation"]
    assert result["learners"][result["best_learner"]]["deviation"] < 0.005


def test_out_writes_its_files_once_and_does_not_change_the_result(tmp_path):
    plain = json.loads(run("compose", *SMALL, "--json"))
    text = run("compose", *SMALL, "--out", tmp_path)
    assert all(
        part in text for part in (f"from {plain['best_learner']}, the best", "End to end", "best rule")
    )
    stored = json.loads((tmp_path / "result.json").read_text())
    assert (stored["quality"], stored["composition"]) == (plain["quality"], plain["composition"])
    header, *_, last = (tmp_path / "learning_curve.csv").read_text().splitlines()
    assert (header, last[:4]) == ("episodes,quality,optimum,greedy,random,prioritized-sweeping", "300,")
    tables = {"composition": plain, "optimum": plain["baselines"]["solver"]}
    tables["composition-prioritized-sweeping"] = plain["learners"]["prioritized-sweeping"]
    for stem, whose in tables.items():
        rows = csv.DictReader((tmp_path / f"{stem}.csv").read_text().splitlines())
        assert [row["service"] for row in rows] == whose["composition"]
    assert all(
        (tmp_path / name).read_bytes()[1:4] == b"PNG" for name in ("learning_curve.png", "composition.png")
    )
    with pytest.raises(FileExistsError, match="--overwrite"):
        run("compose", *SMALL, "--out", tmp_path)


def test_a_users_catalog_weights_and_names(tmp_path):
    (tmp_path / "mine.csv").write_text(
        "Name,Task,Cost\n=cheap(),pay,1\ndear,pay,9\n[bold]post,ship,2\nvan,ship,5\n"
    )
    arguments = "--catalog", tmp_path / "mine.csv", "--weight", "cost=-1", "--learner", "q-learning"
    assert "[bold]post" in run("compose", *arguments, "--out", tmp_path / "out")
    rows = csv.DictReader((tmp_path / "out" / "composition.csv").read_text().splitlines())
    assert [row["service"] for row in rows] == ["'=cheap()", "[bold]post"]


def test_list_describes_every_env_and_learner():
    listed = json.loads(run("list", "--json"))
    assert {"wsc/team-v0", "wsc/network-v0", "ipa/market-v0"} < listed["envs"].keys()
    assert "multi-sarsa" in listed["learners"]
    assert all(entry["about"] for entry in listed["envs"].values())
    assert all(listed["learners"].values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--catalog", "missing.txt"], "missing.txt: No such file"),
        (["--set", "noize=0.1"], "Did you mean 'noise'"),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(arguments, message, tmp_path):
    command = [sys.executable, "-c", "from servicezoo_bench.cli import main; main()", "compose", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agents", "0"], "n_agents must be at least 1"),
        (["--learner", "multisarsa"], "Did you mean 'multi-sarsa'"),
        (["--weight", "speed=1"], "unknown attribute 'speed'"),
        (["--sla", "cost<=1"], "--sla does not apply to wsc/team-v0"),
        (["--env", "wsc/network-v0"], "--states does not apply to wsc/network-v0"),
        (["--front", "cost,throughput"], "--front does not apply"),
        (["--set", "n_states=9"], "repeats another option"),
        (["--learner-set", "alfa=1"], "Did you mean 'alpha'"),
        (["--learner-set", "sarsa.alpha=1"], "unknown learner of this run 'sarsa'"),
        (["--drop-incomplete"], "need --catalog"),
        (["--loop", "retry=2"], "need --workflow"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        run("compose", *SMALL, *arguments)


def test_learner_settings_reach_the_learners_that_have_them():
    settings = "multi-sarsa.gamma=0.5", "gamma=0.7", "temperature=2"
    result = json.loads(run("compose", *SMALL, *(f"--learner-set={one}" for one in settings), "--json"))
    used = {name: one["learner"]["settings"] for name, one in result["learners"].items()}
    assert (used["multi-sarsa"]["gamma"], used["multi-sarsa"]["temperature"]) == (0.5, 2)
    assert used["prioritized-sweeping"]["gamma"] == 0.7


@pytest.mark.parametrize(
    "options",
    [
        ["wsc/network-v0", "--tasks", 5],
        ["wsc/marketplace-v0", "--agents", 3],
        ["wsc/hidden_qos-v0", "--agents", 3],
        ["wsc/Workflow-v0", "--tasks", 3],
        ["wsc/dynamic-v0", "--states", 6],
    ],
    ids=lambda options: options[0],
)
def test_every_family_composes_without_the_extras(options, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "pymoo", None)
    arguments = "compose", "--env", *options, "--services", 3, "--episodes", 40, "--learner", "q-learning"
    result = json.loads(run(*arguments, "--json"))
    assert result["baselines"]["solver"]["normalized"] == pytest.approx(1)
    assert result["quality"] <= result["optimum"] + 1e-9
    assert f"best rule: {result['best_rule']['name']}" in run(*arguments)


def test_a_users_network(tmp_path):
    (tmp_path / "mine.csv").write_text(
        "name,task,site,cost\na1,get,eu,1\na2,get,us,2\nb1,put,us,1\nb2,put,eu,5\ngap,put,us,\n"
    )
    (tmp_path / "delays.csv").write_text("from,to,ms\neu,us,80\n")
    arguments = "--catalog", tmp_path / "mine.csv", "--delays", tmp_path / "delays.csv", "--weight", "cost=-1"
    with pytest.raises(ValueError, match="--drop-incomplete"):
        run("compose", *arguments)
    with pytest.warns(UserWarning, match="1"):
        result = json.loads(run("compose", *arguments, "--drop-incomplete", "--episodes", 500, "--json"))
    assert (result["composition"], result["sites"]) == (
        {"get": "a2", "put": "b1"},
        {"get": "us", "put": "us"},
    )
    assert (result["env"], result["quality"], result["dropped_rows"]) == ("wsc/network-v0", -0.25, 1)
    assert result["learner"]["settings"]["epsilon"]["episodes"] == 500


def test_help_loads_nothing_slow():
    code = "import sys, servicezoo_bench.cli; print(*{'numpy', 'numba', 'gymnasium'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_weights_and_the_team_size_reach_a_workflow():
    arguments = "--env", "wsc/sla-v0", "--weight", "response_time=-3", "--weight", "throughput=1"
    result = json.loads(run("compose", *arguments, "--episodes", "50", "--json"))
    weights = {name: one["weight"] for name, one in result["problem"]["attributes"].items()}
    assert (weights, result["agents"]) == ({"response_time": 0.75, "throughput": 0.25}, 2)
