"""Running, resuming and storing a sweep."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas
import psutil
import pytest

from servicezoo_bench import bench, load_results, write_report
from servicezoo_bench.jobs import sources
from servicezoo_bench.sweep import runner

COMMAND = [sys.executable, "-P", "-c", "from servicezoo_bench.cli import main; main()", "bench"]
ROOT = Path(__file__).parents[2]


def run(spec="spec.toml", out="out", workers=1, **options):
    return bench(spec, out, workers=workers, report=False, **options)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


def test_one_worker_two_workers_and_a_killed_sweep_agree(project, comparable):
    edit("spec.toml", "seeds = 3", "seeds = 12")
    unbroken = run(out="one")
    assert len(unbroken.runs) == 36
    assert unbroken.failed.empty
    assert comparable(run(out="two", workers=2)) == comparable(unbroken)

    moment = random.randrange(1, 18)
    sweep = subprocess.Popen([*COMMAND, "spec.toml", "--out", "killed", "--workers", "1"])
    while len(list(project.glob("killed/runs/*.json"))) < moment and sweep.poll() is None:
        time.sleep(0.001)
    time.sleep(random.uniform(0, 0.01))
    sweep.kill()
    assert sweep.wait() == -signal.SIGKILL
    assert comparable(run(out="killed")) == comparable(unbroken), f"killed after {moment} runs"


def test_only_what_changed_runs_again(project, started, monkeypatch):
    def again():
        started.clear()
        results = run()
        assert results.failed.empty
        return results

    first = again()
    edit("spec.toml", "seeds = 3", 'title = "Renamed"\nseeds = 3')
    assert again().runs.equals(first.runs)
    assert not started

    edit("helper.py", "0", "1")
    changed = again()
    assert started == ["my_agent:Agent"] * 3
    assert (changed.runs["quality"] != first.runs["quality"]).tolist() == [False] * 3 + [True] * 3 + [
        False
    ] * 3

    edit("spec.toml", '"q-learning"', '{ use = "q-learning", settings = { alpha = 0.5 } }')
    again()
    assert started == ["q-learning"] * 3

    (project / "out" / "runs" / f"{changed.runs['key'].iloc[-1]}.json").write_text('{"format": "servi')
    again()
    assert started == ["greedy"]

    edit("services.csv", ".", "1.")
    assert set(again().runs["fingerprint"]) != set(first.runs["fingerprint"])
    assert len(started) == 9

    monkeypatch.setattr(sources, "our_code", lambda: "edited")
    again()
    assert len(started) == 9


def test_a_file_that_an_agent_is_given_counts_as_data(project, small_spec):
    (project / "reader.py").write_text(
        "import my_agent\ndef make(env, seed, path): return my_agent.Agent(env, seed, int(open(path).read()))"
    )
    spec, qualities = small_spec(learners=[{"use": "reader:make", "settings": {"path": "action.txt"}}]), set()
    for action in "01":
        (project / "action.txt").write_text(action)
        qualities.add(run(spec).runs["quality"][0])
    assert len(qualities) == 2


def test_a_failed_run_is_recorded_and_retried_and_the_rest_go_on(project, started):
    edit("spec.toml", '"my_agent:Agent"', '{ use = "my_agent:Agent", settings = { fails_on = 1 } }')
    done = subprocess.run(
        [*COMMAND, "spec.toml", "--out", "out", "--workers", "1", "--json"], capture_output=True
    )
    assert done.returncode == 1
    assert b"Traceback" not in done.stderr
    assert [(one["seed"], one["error"]) for one in json.loads(done.stdout)["failed"]] == [
        (1, "RuntimeError: no luck (my_agent.py:13, in __init__)")
    ]
    assert "2 of 3" in (project / "out" / "report.html").read_text()
    assert run().runs["status"].value_counts().to_dict() == {"ok": 8, "failed": 1}
    assert started == ["my_agent:Agent"]


def test_a_run_that_kills_its_worker_fails_alone(project):
    edit(
        "spec.toml",
        '"q-learning", "my_agent:Agent", "greedy"',
        '{ use = "my_agent:Agent", settings = { dies_on = 0 } }',
    )
    results = run(workers=2, seeds=2)
    assert results.runs["status"].tolist() == ["failed", "ok"]
    assert "died" in results.runs["error"][0]


def test_results_say_how_they_were_made(project):
    run()
    row = pandas.read_csv("out/results.csv").iloc[1]
    assert (row["learner"], row["seed"], row["env.catalog"], row["format_version"]) == (
        "q-learning",
        1,
        "services.csv",
        2,
    )
    assert (row["form"], row["reward"], len(row["fingerprint"])) == ("shared", "own_reward", 16)
    assert json.loads(row["config"])["budget"] == {"episodes": 40}
    assert json.loads(row["described"])["settings"]["alpha"] == 0.6
    assert {"python", "numpy", "numba", "servicezoo"} <= json.loads(row["versions"]).keys()


def test_files_that_no_sweep_wrote_are_kept(project):
    (project / "results.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"results\.csv"):
        run(out=".")
    assert (project / "results.csv").read_text() == "mine"


def test_a_learner_with_no_module_and_a_users_env(project, small_spec):
    class Idle:
        def __init__(self, env, seed):
            self.act = self.policy = lambda observations, infos: dict.fromkeys(observations, 0)
            self.observe = lambda *outcome: None

    (project / "my_env.py").write_text(
        "import wsc_envs\n"
        "def make(problem_seed):\n"
        "    return wsc_envs.parallel_env(wsc_envs.random_problem(6, 4, seed=problem_seed))"
    )
    spec = small_spec(learners=[Idle, "my_agent:Agent"])
    qualities = run(spec | {"envs": [*spec["envs"], "my_env:make"]}).runs["quality"].tolist()
    assert qualities == qualities[:2] * 4
    assert qualities[0] != qualities[1]
    assert "my_agent" not in sys.modules


def test_a_users_learner_sees_a_gymnasium_env_as_a_parallel_one(project, small_spec):
    (project / "solo.py").write_text(
        "import my_agent\ndef make(env, seed): return my_agent.Agent(env, seed, len(env.possible_agents))"
    )
    envs = [{"id": "wsc/Composition-v0", "settings": {"n_states": 6, "n_services": 4}}]
    assert run(small_spec(envs=envs, learners=["solo:make"])).failed.empty


def test_a_catalog_for_every_env_cannot_replace_a_grid_of_them(project, small_spec):
    spec = small_spec(envs=[{"id": "wsc/team-v0", "grid": {"catalog": ["a.csv", "b.csv"]}}])
    with pytest.raises(ValueError, match="the spec varies catalog"):
        run(spec, catalog="services.csv")


def test_a_stored_version_1_sweep_opens(tmp_path):
    results = load_results(shutil.copytree(Path(__file__).parent / "data" / "sweep-v1", tmp_path / "sweep"))
    assert results.runs["status"].tolist() == ["ok", "ok"]
    assert (
        results.runs["episodes_to_converge"].isna().all()
    )  # stored as their length, though neither converged
    write_report(results, page=False)
    assert pandas.read_csv(tmp_path / "sweep" / "curves.csv")["episodes"].tolist() == [20, 40, 20, 40]
    edit(tmp_path / "sweep" / "sweep.json", '"version": 1', '"version": 3')
    with pytest.raises(ValueError, match="Upgrade"):
        load_results(tmp_path / "sweep")


def test_a_stored_version_2_sweep_opens():
    results = load_results(Path(__file__).parent / "data" / "sweep-v2")
    assert results.runs["status"].tolist() == ["ok", "unsupported"]
    assert results.tuning["chosen"].sum() == 1
    assert results.runs["normalized"][0] == pytest.approx(results.curves["normalized"].iloc[-1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"panels": "env"', '"panels": 3', "experiments 1, panels: should be"),
        ("270a857022ba4bd83f17", "../elsewhere", "cells 1, runs 1 2: String should match"),
        ('"experiment": "results"', '"experiment": "other"', "the cells are not those of the experiments"),
    ],
)
def test_a_damaged_index_is_refused_by_place(tmp_path, old, new, message):
    folder = shutil.copytree(Path(__file__).parent / "data" / "sweep-v1", tmp_path / "sweep")
    edit(folder / "sweep.json", old, new)
    with pytest.raises(ValueError, match=message):
        load_results(folder)


def test_a_damaged_run_counts_as_missing(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "data" / "sweep-v1", tmp_path / "sweep")
    edit(folder / "runs" / "270a857022ba4bd83f17.json", '"deviation": 0.0', '"deviation": "0.0"')
    assert load_results(folder).runs["status"].tolist() == ["missing", "ok"]


def test_two_specs_of_one_name_do_not_share_a_folder(project):
    for name, episodes in ("big", 40), ("small", 4):
        (project / name).mkdir()
        (project / name / "spec.toml").write_text(
            f'seeds = 1\nepisodes = {episodes}\nenvs = ["wsc/vacation-v0"]\nlearners = ["q-learning"]'
        )
    run("big/spec.toml", None)
    with pytest.raises(FileExistsError, match=r"holds the sweep of big.spec\.toml.*--out"):
        run("small/spec.toml", None)
    assert run("big/spec.toml", None).runs["episodes"].tolist() == [40]
    (project / "big").rename(project / "moved")
    assert run("moved/spec.toml", None).runs["episodes"].tolist() == [40]
    assert run("small/spec.toml", "results/spec").runs["episodes"].tolist() == [4]  # as it was asked to


def test_a_second_call_keeps_the_last_report_until_it_has_its_own(project, monkeypatch):
    def contents():
        return {path.name: path.read_bytes() for path in Path("out").iterdir() if path.is_file()}

    def interrupt(*_):
        raise KeyboardInterrupt

    run(seeds=1)
    before = contents()
    assert "results.csv" in before
    monkeypatch.setattr(runner.Runner, "run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(seeds=2)
    assert contents() == before


def test_a_running_sweep_holds_its_folder_and_its_workers_end_with_it(project):
    (project / "sleeper.py").write_text(
        "import os, time\ndef make(env, seed): open(f'{os.getpid()}.pid', 'w').close(); time.sleep(120)"
    )
    edit("spec.toml", '"q-learning", "my_agent:Agent", "greedy"', '"sleeper:make"')
    sweep = subprocess.Popen([*COMMAND, "spec.toml", "--out", "out", "--workers", "2", "--seeds", "1"])
    try:
        while not (pids := list(project.glob("*.pid"))):
            assert sweep.poll() is None
            time.sleep(0.1)
        with pytest.raises(FileExistsError, match="another sweep is running"):
            run({"envs": ["wsc/vacation-v0"], "learners": ["greedy"], "episodes": 1})
        worker = psutil.Process(int(pids[0].stem))
    finally:
        sweep.kill()
        sweep.wait()
    with contextlib.suppress(psutil.TimeoutExpired):
        worker.wait(10)
    if worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
        worker.kill()
        pytest.fail("the worker outlived its sweep")


def test_the_example_runs_from_outside_the_checkout(tmp_path):
    folder = shutil.copytree(ROOT / "examples" / "bench_own_agent", tmp_path / "mine")
    done = subprocess.run(
        [*COMMAND, "spec.toml", "--quick", "--workers", "1"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    deviation = load_results(folder / "results" / "spec-quick").runs.groupby("learner")["deviation"].mean()
    assert deviation["UCB, bonus=1.0"] < deviation["best immediate reward"]
    assert os.path.join("results", "spec-quick", "report.html") in done.stdout
