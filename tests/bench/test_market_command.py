"""`servicezoo market`, and the experiment behind it."""

import dataclasses
import json
import math

import numpy as np
import pandas
import pettingzoo
import pytest
from typer.testing import CliRunner

import agents
import ipa_envs
from ipa_envs import STATIC_CLIENTS, DemandFunction, Market
from servicezoo_bench import market_experiment
from servicezoo_bench.cli import app
from servicezoo_bench.market_claims import CLAIMS
from servicezoo_bench.market_experiment import Run, run_experiment

PRICES = np.arange(101) / 10


def market(*arguments):
    return CliRunner().invoke(app, ["market", *map(str, arguments)], catch_exceptions=False).stdout


def test_the_papers_experiment_nears_the_optimum(tmp_path):
    result = json.loads(market("--json", "--out", tmp_path))
    welfare = result["welfare"]
    assert (result["runs"], result["episodes"], result["snapshot"], result["cleared"]) == (
        4,
        10**6,
        450_000,
        1,
    )
    assert welfare["optimum"] == pytest.approx({"usw": 1.3863, "esw": 0.6931, "nash": 0.4805}, abs=5e-5)
    assert 0.99 <= welfare["learners"]["usw"] / welfare["optimum"]["usw"] <= 1
    assert 0.95 <= welfare["learners"]["esw"] / welfare["optimum"]["esw"] <= 1

    assert len(list(tmp_path.glob("*.png"))) == 3
    assert json.loads((tmp_path / "result.json").read_text()) == {
        "format": "servicezoo.market-result",
        "version": 1,
        **result,
    }
    trends = {one.name: one.trend() for one in ipa_envs.load_demands(tmp_path / "demands.json")}
    replayed = ipa_envs.tournament(Market(), trends | STATIC_CLIENTS)
    assert len(replayed.matches) == 49
    assert replayed.welfare(trends)._asdict() == pytest.approx(welfare["learners"])
    matches = pandas.read_csv(tmp_path / "tournament.csv", index_col=["first", "second"])
    assert matches.loc[("L2", "eager"), "first_utility"] == pytest.approx(
        replayed["L2", "eager"].first_utility
    )
    with pytest.raises(FileExistsError, match="--overwrite"):
        market("--out", tmp_path)


def test_a_seed_fixes_the_result():
    results = [market("--json", "--episodes", 200, "--runs", 1, "--seed", seed) for seed in (1, 1, 2)]
    assert results[0] == results[1]
    assert json.loads(results[0])["utility"] != json.loads(results[2])["utility"]


@pytest.mark.parametrize("env_id", ["ipa/market-v0", "ipa/asymmetric-v0", "ipa/multi_resource-v0"])
def test_every_market_runs_with_three_clients(env_id):
    text = market("--env", env_id, "--clients", 3, "--episodes", 1, "--runs", 1, "--reward", "nash")
    assert f"{env_id}: 3 clients" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--supply", -1], "supply must be positive"),
        (["--supply", 10.05], "never be met"),
        (["--env", "ipa/asymetric-v0"], "Did you mean 'ipa/asymmetric-v0'"),
        (["--snapshot", 7], "multiple of 50,000"),
    ],
)
def test_bad_options_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        market(*arguments)


def test_a_snapshot_is_the_policy_of_that_episode():
    run = market_experiment.learn(Market(), 2010, seed=3)
    assert list(run.snapshots) == market_experiment.snapshot_episodes(2010) == [*range(100, 2001, 100), 2010]
    env = ipa_envs.parallel_env()
    clients = agents.JointQLearning(env, seed=3)
    agents.train(clients, env, 900, seed=3)
    assert np.array_equal(
        ipa_envs.demand_functions(clients.policy, env)[1].demands, run.snapshots[900][1].demands
    )


def test_eight_clients_learn_with_the_default_epsilon():
    assert market_experiment.team_epsilon(2) == 0.4
    assert (1 - market_experiment.team_epsilon(8)) ** 8 == pytest.approx(0.6**2, abs=1e-5)
    score = market_experiment.learn(Market(8), 100_000, seed=0).score
    assert score.cleared >= 0.9
    assert score.welfare.usw > 0.6 * score.optimum


def test_tabular_learners_learn_two_resources():
    two = pettingzoo.make("parallel", "ipa/multi_resource-v0").game.market
    score = market_experiment.learn(two, 200_000, seed=0).score
    assert score.cleared >= 0.9
    assert score.welfare.usw > 0.4 * score.optimum


def test_the_claims_measures_on_curves_made_by_hand():
    def curve(demands):
        return DemandFunction(PRICES, demands, max_demand=10)

    falling, rising, low = curve(10 - PRICES), curve(PRICES), curve(5 - PRICES / 2)
    snapshots = {1: [rising, rising], 2: [falling, falling], 4: [falling, low]}
    base = run_experiment(episodes=4, runs=1)
    made = dataclasses.replace(
        base,
        runs=[Run([rising, falling], snapshots, 0, base.runs[0].score, {})],
        static=["linear"],
        tournament=ipa_envs.tournament(Market(), {"L1": "thrifty", "linear": "linear", "constant": 5}),
    )
    found = {name: measure(made) for name, measure in CLAIMS.items()}
    assert {name: finding.value for name, finding in found.items()} == pytest.approx(
        {
            "consistent_curves": 1,
            "modest_demand": (8.6 + 4.3) / 2,  # prices 0 to 2.8
            "beaten_one_to_one": 1,
            "equal_mean_utility": (0.693 + 0.422) / (0.830 + 0.303),
            "higher_welfare": 1.386 / 1.252,
        },
        abs=2e-3,
    )
    assert all(finding.holds for finding in found.values())
    assert (found["consistent_curves"].untrained, found["modest_demand"].untrained) == pytest.approx((-1, 5))
    assert market_experiment.instability(made) == pytest.approx(1.25)
    unlike = dataclasses.replace(
        made, runs=[dataclasses.replace(made.runs[0], snapshots={4: [falling, rising]})]
    )
    assert not CLAIMS["consistent_curves"](unlike).holds
    assert math.isnan(market_experiment.instability(unlike))
    assert json.loads(json.dumps(base.details()))["snapshots"][-1]["episode"] == 4
