"""Other people's envs in a sweep, and a game that is defined outside the packages."""

import itertools
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import agents
from servicezoo_bench import load_results

COMMAND = [sys.executable, "-P", "-c", "from servicezoo_bench.cli import main; main()"]
GENERAL = {"use": "q-learning", "settings": {"preset": "general"}}
TICTACTOE = "classic/tictactoe-v3"


def test_two_workers_run_a_third_party_id_a_parallel_one_and_a_turn_based_one(sweep):
    import minigrid  # noqa: F401 - registers its ids in this process alone

    grid = {"id": "MiniGrid-Empty-5x5-v0", "settings": {"max_steps": 10}}
    envs = [grid, grid | {"id": "minigrid:MiniGrid-Empty-5x5-v0"}, "classic/rps-v2", TICTACTOE]
    results = sweep(
        {"workers": 2}, envs=envs, learners=["random-agent"], seeds=1, episodes=2, evaluations=1, samples=25
    )
    registered, by_module, rps, tictactoe = results.runs.iloc
    assert 0 < registered["greedy_return"] == by_module["greedy_return"] < 1
    assert rps["return.player_0"] == -rps["return.player_1"] != 0
    # Under random play, the first player wins 58.5% of games and loses 28.8%.
    assert tictactoe["return.player_1"] == -tictactoe["return.player_2"] == pytest.approx(0.297, abs=0.2)
    assert results.runs.loc[2:, ["greedy_return", "online_return"]].isna().all(axis=None)


def test_a_team_learns_against_a_random_opponent_and_is_played_from_its_checkpoint(sweep, tmp_path):
    import pettingzoo

    env = pettingzoo.make("aec", TICTACTOE)
    learner = agents.QLearning(env, seed=0, preset="general")
    agents.train(
        agents.Team({"player_1": learner, "player_2": agents.RandomAgent(env, 0).policy}), env, 1000, 0
    )
    learner.save(tmp_path / "first.npz")
    members = {"learning": GENERAL, "frozen": {"checkpoint": tmp_path / "first.npz"}}
    teams = [
        {"use": "team", "name": name, "settings": {"player_1": member, "others": "random-agent"}}
        for name, member in members.items()
    ]
    teams[1]["budget_share"] = 0.001
    runs = sweep(envs=[TICTACTOE], learners=teams, seeds=1, episodes=1000, evaluations=1, samples=20).runs
    assert (runs["return.player_1"] > 0.55).all()
    assert (runs["return.player_2"] == -runs["return.player_1"]).all()


def test_an_env_that_cannot_be_copied(sweep, monkeypatch):
    def make():
        env = gymnasium.make("FrozenLake-v1", desc=["SG"], is_slippery=False)
        env.unwrapped.lock = threading.Lock()
        return env

    spec = gymnasium.envs.registration.EnvSpec("Locked-v0", make)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert sweep(envs=[spec.id], seeds=1).runs["greedy_return"][0] == 1


def test_ppo_takes_cartpole(sweep):
    learners = [{"use": "ppo", "settings": {"n_steps": 64, "n_epochs": 1}}]
    row = sweep(
        envs=["CartPole-v1"], learners=learners, steps=200, seeds=1, evaluations=1, samples=1
    ).runs.iloc[0]
    assert row["steps"] == row["invocations"] == 200
    assert 2 <= row["episodes"] <= 200 / 8  # no episode is under 8 steps
    assert row["greedy_return"] >= 8


def test_a_game_of_ones_own_is_listed_scored_and_swept(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "examples" / "own_game", tmp_path / "mine")
    assert len((folder / "my_game.py").read_text().splitlines()) < 100

    def servicezoo(*arguments):
        done = subprocess.run([*COMMAND, *arguments, "--json"], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    listed = servicezoo("list", "--import", "my_game")["envs"]["mine/couriers-v0"]
    assert (listed["about"], listed["baselines"]) == ("Split up over the best-paid jobs", ["same-job"])
    for count in "12":  # one process compiles, and then two need not both
        servicezoo("bench", "spec.toml", "--workers", count, "--seeds", count)
    composed = servicezoo("compose", "--env", "my_game:mine/couriers-v0", "--episodes", "50")
    runs = load_results(folder / "results" / "spec").runs.set_index(["learner", "seed"])
    assert composed["optimum"] == pytest.approx(runs.loc[("same-job", 0), "optimum"])
    for seed in 0, 1:
        pay = np.random.default_rng(seed).random((3, 5))
        every = np.array(
            [pay[:, list({*jobs})].sum(axis=1) / 2 for jobs in itertools.product(range(5), repeat=2)]
        )
        optimum, random, rule = every.max(axis=0).sum(), every.mean(axis=0).sum(), pay[:, :2].sum() / 2
        row = runs.loc["same-job", seed]
        assert (row["optimum"], row["quality"]) == pytest.approx((optimum, rule))
        assert row["random"] == pytest.approx(random, abs=0.03)
        assert row["normalized"] == pytest.approx((rule - random) / (optimum - random), abs=0.05)
        assert row["best_rule"] == pytest.approx(row["normalized"])
        assert runs.loc[("q-learning", seed), "normalized"] > 0.6
