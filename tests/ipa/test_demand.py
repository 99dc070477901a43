"""Demand functions: reading them from policies, their trends, and their files."""

import json
import math
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest

import ipa_envs
from ipa_envs import DemandFunction, Market, demand_functions, evaluate, load_demands, save_demands

PRICES = np.arange(101) / 10
SAMPLE = Path(__file__).with_name("demands-v1.json")


def falling(observations, infos):
    return {"client_0": 100 - observations["client_0"], "client_1": 30}


def test_reading_a_policy_leaves_the_env_alone():
    env = ipa_envs.parallel_env()
    env.reset(seed=5)
    before = env.state()
    first, second = demand_functions(falling, env)
    assert first.prices.tolist() == PRICES.tolist()
    assert first.demands == pytest.approx(10 - PRICES)
    assert (second.name, set(second.demands)) == ("client_1", {3.0})
    assert (first(2.04), first(2.06), first(99), first([1, 2]).tolist()) == (8, 7.9, 0, [9, 8])
    assert (env.state().tolist(), env.episode) == (before.tolist(), 0)


def test_wrappers_count_when_reading_and_scoring():
    env = ipa_envs.single_env(continuous=True, fixed={0: 7.5})
    env = gymnasium.wrappers.RescaleAction(env, np.float32(0), np.float32(1))

    def quarter(observations, infos):
        return {"agent_0": np.array([0.25], np.float32)}

    (function,) = demand_functions(quarter, env)
    assert (function.name, set(function.demands)) == ("client_1", {2.5})
    assert evaluate(quarter, env, prices=[1.0]).utilities == pytest.approx(0.5 * np.log([6.5, 1.5]))


def test_a_random_policy_is_averaged():
    random = np.random.default_rng(0)
    env = ipa_envs.single_env(price_resolution=5)
    (function,) = demand_functions(lambda *_: {"agent_0": random.choice([0, 100])}, env, samples=400)
    assert function.demands == pytest.approx([5] * 3, abs=0.8)


def test_a_learnt_function_can_take_its_agents_seat(play):
    learnt = demand_functions(falling, ipa_envs.parallel_env())[0]
    env = ipa_envs.parallel_env(fixed={0: learnt})
    assert all(play(env, index / 10, index)[2] for index in range(101))


def test_evaluate_scores_uncleared_episodes_as_zero(paper_utility):
    env = ipa_envs.parallel_env(max_cycles=2, reward="nash")
    score = evaluate(falling, env, prices=[3.0, 9.0])
    first, second = paper_utility(3, 7), paper_utility(3, 3)
    assert (score.cleared, score.rounds) == (0.5, 1.5)
    assert score.welfare == pytest.approx(((first + second) / 2, second / 2, first * second / 2))
    assert score.optimum == score.optimal_welfare.usw == pytest.approx(2 * math.log(2))


@pytest.mark.parametrize("degree", [0, 1, 3, 5])
def test_a_trend_is_the_clipped_fit_with_a_running_maximum(degree):
    noise = np.random.default_rng(degree).uniform(0, 1, 101)
    demands = np.where(PRICES < 4, 4 + PRICES, 0) + noise
    trend = DemandFunction(PRICES, demands, max_demand=10).trend(degree)
    fine = np.linspace(0, 10, 2001)
    fit = np.clip(np.polyval(np.polyfit(PRICES, demands, degree), fine), 0, 10)
    assert trend(fine) == pytest.approx([fit[place:].max() for place in range(len(fine))], abs=5e-3)
    assert (np.diff(trend(fine)) <= 0).all()


def test_a_trend_over_two_prices():
    def policy(observations, infos):
        return {agent: 11 * (10 - a) + a for agent, (a, _) in observations.items()}

    function = demand_functions(policy, pettingzoo.make("parallel", "ipa/multi_resource-v0"))[0]
    assert function((2.2, 7)).tolist() == [8, 2]
    assert function.trend()((2.2, 7)) == pytest.approx([7.8, 2.2])


def test_functions_survive_a_file(tmp_path):
    one = demand_functions(falling, ipa_envs.parallel_env())[0]
    bundle = DemandFunction.sample("thrifty", Market(supply=[10, 10], price_resolution=[1, 2]))
    saved = [one, one.trend(), bundle]
    save_demands(saved, tmp_path / "d.json")
    for before, after in zip(saved, load_demands(tmp_path / "d.json"), strict=True):
        assert (before.name, before.max_demand, before.interpolate) == (
            after.name,
            after.max_demand,
            after.interpolate,
        )
        assert np.array_equal(before.demands, after.demands)
    with pytest.raises(FileExistsError):
        save_demands(one, tmp_path / "d.json")


def test_a_version_1_file_opens(tmp_path):
    windows = tmp_path / "windows.json"
    windows.write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    for path in (SAMPLE, windows):
        steps, bundle = load_demands(path)
        assert (steps.name, steps(4.0), steps.max_demand) == ("steps", 2.5, 10)
        assert bundle((5, 0)).tolist() == [4, 6]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"demands": [1, 2]}, "do not fit prices"),
        ({"demands": [1, math.nan, 2]}, "finite numbers"),
        ({"demands": [1, "2", 3]}, "finite numbers"),
        ({"demands": [1, [2], 3]}, "equal lengths"),
        ({"demands": [1, 11, 3]}, "from 0 to max_demand"),
        ({"demands": 4}, "do not fit prices"),
        ({"prices": [0, 5, 5]}, "rising list"),
        ({"prices": None}, "finite numbers"),
        ({"interpolate": "no"}, "true or false"),
        ({"max_demand": [10, 10]}, "needs one value"),
        ({"demand": []}, "Did you mean 'demands'"),
    ],
)
def test_a_damaged_file_names_the_cause(change, message, tmp_path):
    document = json.loads(SAMPLE.read_text())
    document["functions"][0] |= change
    (tmp_path / "bad.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"bad.json, function 1: .*{message}"):
        load_demands(tmp_path / "bad.json")
