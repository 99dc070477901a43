"""A sweep's numbers, against the same things computed directly."""

import math

import numpy as np
import pettingzoo
import pytest

import agents
import wsc_envs
from servicezoo_bench import bench
from servicezoo_bench.sweep.statistics import estimate, interquartile_mean, interval
from wsc_envs import workflows


def make(name="wsc/team-v0", **settings):
    return pettingzoo.make("parallel", name, **settings)


@pytest.mark.parametrize("budget", [{"episodes": 1000}, {"invocations": 3001}, {"steps": 2001}])
def test_a_run_equals_one_call_of_train(sweep, budget):
    row = sweep(**budget, seeds=[7], evaluations=7).runs.iloc[0]
    env = make(n_states=6, n_services=4, problem_seed=7)
    learner = agents.QLearning(env, seed=7)
    history = agents.train(learner, env, **{"episodes": 10**6, **budget}, seed=7)
    for unit in "episodes", "invocations", "steps":
        assert row[unit] == getattr(history, unit)
    score = wsc_envs.evaluate(learner.policy, env)
    assert (row["deviation"], row["normalized"], row["random"]) == (
        score.deviation,
        score.normalized,
        score.random,
    )
    assert row["best_rule"] == score.best_rule.normalized
    assert row["online_return"] == history.discounted_returns[-(history.episodes // 10) :].mean()
    settled = agents.convergence_episode(history.discounted_returns)
    assert row["episodes_to_converge"] == pytest.approx(settled or math.nan, nan_ok=True)
    assert row["fingerprint"] == env.game.fingerprint()


def test_regret_and_recovery_follow_a_moving_optimum(sweep):
    settings = {"n_states": 8, "n_services": 6, "n_agents": 1, "period": 50, "shifts": 1.0}
    spec = {"envs": [{"id": "wsc/dynamic-v0", "settings": settings}], "seeds": 1, "episodes": 200}
    learnt, greedy = sweep(**spec, learners=["q-learning", "greedy"], evaluations=200, samples=1).runs.iloc
    env = make("wsc/dynamic-v0", **settings)
    history = agents.train(
        agents.QLearning(env, seed=0),
        env,
        200,
        0,
        lambda policy: wsc_envs.evaluate(policy, env, samples=1),
        1,
    )
    scores = [one.result for one in history.evaluations]
    times = wsc_envs.recovery_times(scores, env.game.problem).values()
    assert learnt["regret"] == pytest.approx(sum(one.optimum - one.quality for one in scores))
    assert learnt["online_regret"] == pytest.approx(
        sum(one.optimum for one in scores) - history.returns.sum()
    )
    assert learnt["late_deviation"] == pytest.approx(np.mean([one.deviation for one in scores[100:]]))
    assert learnt["recovery_time"] == pytest.approx(np.mean([min(time, 50) for time in times]))
    assert learnt["recovered"] == pytest.approx(np.mean([time < math.inf for time in times]))
    assert greedy["regret"] == pytest.approx(sum(one.optimum - one.greedy for one in scores))
    assert "regret" not in sweep(invocations=100).runs


def test_regret_does_not_depend_on_how_often_a_run_is_scored(sweep):
    """Scores at the end of each period would see only a learner that has recovered."""
    settings = {"n_states": 8, "n_services": 6, "n_agents": 1, "period": 100, "shifts": 1.0}
    spec = {
        "envs": [{"id": "wsc/dynamic-v0", "settings": settings}],
        "seeds": 20,
        "episodes": 1000,
        "samples": 1,
    }
    rarely, often = (sweep(**spec, evaluations=count).runs["regret"].mean() for count in (10, 60))
    assert rarely == pytest.approx(often, rel=0.3)


def test_an_infeasible_sla_fails_its_run(tmp_path, small_spec):
    envs = [{"id": "wsc/sla-v0", "settings": {"sla": ["response_time<=0.001"]}}]
    results = bench(small_spec(envs=envs, learners=["greedy"], seeds=1), tmp_path, workers=1, report=False)
    assert "cannot be met" in results.failed["error"][0]


def test_waiting_agents_invoke_nothing(sweep):
    learners = ["sarsa", {"use": "ppo", "settings": {"num_envs": 1}}]
    runs = sweep(envs=["wsc/sla-v0"], learners=learners, seeds=1, episodes=5).runs
    assert runs["invocations"].tolist() == [5 * 8] * 2  # one for each task


def test_test_settings_choose_the_problems_that_are_scored(sweep):
    settings = {"n_states": 8, "n_services": 4, "view": "candidates", "pool": "train", "pool_size": 3}
    envs = [{"id": "wsc/deceptive-v0", "settings": settings, "test": {"pool": "test"}}]
    unseen = make("wsc/deceptive-v0", **settings | {"pool": "test"}).game.problems
    optimum = sweep(envs=envs, learners=["greedy"], seeds=1).runs["optimum"][0]
    assert optimum == pytest.approx(np.mean([wsc_envs.solve(problem).quality for problem in unseen]))


def test_a_broken_sla_has_no_optimality(sweep):
    envs = [{"id": "wsc/sla-v0", "settings": {"tightness": "tight"}}]
    genetic = {"use": "genetic", "settings": {"generations": 20}}
    results = sweep(envs=envs, learners=["greedy", genetic], seeds=3)
    assert set(results.runs["sla_met"]) == {0, 1}
    for _, row in results.runs.iterrows():
        problem = make("wsc/sla-v0", tightness="tight", problem_seed=row["seed"]).game.problem
        found = (
            workflows.greedy(problem)
            if row["learner"] == "greedy"
            else workflows.genetic(problem, seed=row["seed"], generations=20)
        )
        assert row["optimality"] == pytest.approx(
            found.sla_met * found.utility / workflows.solve(problem).quality
        )


def test_the_market_and_an_env_that_is_not_ours(sweep):
    market = sweep(envs=["ipa/market-v0"], learners=["joint-q-learning"], seeds=1).runs.iloc[0]
    assert market["optimum"] == pytest.approx(2 * 0.5 * math.log(4))
    assert market["deviation"] == pytest.approx(1 - market["quality"] / market["optimum"])
    assert market["exact"]
    assert not sweep(envs=["ipa/Bidder-v0"], seeds=1, episodes=2).runs["exact"][0]
    learner = {"use": "q-learning", "settings": {"epsilon": 0.1, "gamma": 1.0}}
    cliff = sweep(
        envs=["CliffWalking-v1"], learners=[learner], seeds=1, episodes=300, evaluations=1, samples=1
    )
    assert cliff.runs["greedy_return"][0] == -13


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_sb3_is_counted_as_train_counts_and_repeats(sweep, name, comparable):
    """With one service at each node of a chain, any learner plays the same episodes."""
    envs = [{"id": "wsc/congestion-v0", "settings": {"n_states": 4, "n_services": 1, "n_agents": 2}}]
    settings = {"num_envs": 1} | ({"n_steps": 32, "batch_size": 32} if name == "ppo" else {})
    spec = {
        "envs": envs,
        "learners": ["sarsa", {"use": name, "settings": settings}],
        "invocations": 180,
        "seeds": 1,
    }
    tabular, deep = sweep(**spec).runs[["episodes", "invocations", "online_return", "quality"]].to_numpy()
    assert deep == pytest.approx(tabular)

    spec = {"learners": [{"use": name, "settings": settings}], "invocations": 300, "seeds": 1}
    first = sweep(**spec)
    expected = comparable(first)
    assert 300 <= first.runs["invocations"][0] < 304
    (first.folder / "runs" / f"{first.runs['key'][0]}.json").unlink()
    assert comparable(sweep(**spec)) == expected


def test_statistics():
    assert estimate([1, 2, 3, 4, 5, 6, 7, 1000], interquartile_mean).value == 4.5
    assert estimate([3.0, math.nan]).text(".1f") == "3.0"
    assert estimate([]).text(".1f") == "n/a"
    values = np.random.default_rng(0).normal(size=400)
    found, half = estimate(values), 1.96 * values.std() / 20
    assert (found.low, found.high) == pytest.approx(
        (values.mean() - half, values.mean() + half), abs=half / 15
    )
    assert found == estimate(values)


@pytest.mark.parametrize(("n", "least"), [(5, 0.88), (10, 0.92)])
def test_intervals_cover_the_mean_with_few_seeds(n, least):
    low, high = interval(np.random.default_rng(0).normal(size=(n, 1000)), resamples=1000)
    assert least < np.mean((low < 0) & (high > 0)) < 0.97
