import itertools

import numpy as np
import pettingzoo
import pytest

import wsc_envs
from servicezoo_core.family import family_of
from servicezoo_core.policies import RandomPolicy
from wsc_envs import network
from wsc_envs.network.baselines import BASELINES


def make(**settings):
    return pettingzoo.make("parallel", "wsc/network-v0", **settings)


def step(env, binding):
    return env.step(dict(zip(env.agents, binding, strict=True)))


@pytest.mark.parametrize("reward", ["team", "individual"])
@pytest.mark.parametrize("seed", range(4))
def test_rewards_add_up_to_the_last_bindings_worth(seed, reward, small_problem, by_hand, rng):
    problem = small_problem(seed)
    env, returns = make(problem=problem, reward=reward, rounds=3), 0
    for _ in range(2):
        env.reset(seed=0)
        returns = 0
        for played in (1, 2, 3):
            binding = rng.integers(problem.counts)
            _, rewards, terminated, truncated, _ = step(env, binding)
            returns += np.array(list(rewards.values()))
            value, own = by_hand(problem, binding)
            assert returns == pytest.approx(own if reward == "individual" else np.full(5, value))
            assert env.state() == pytest.approx([*binding, *own, value / 5, played / 3], abs=1e-5)
            assert (terminated["agent_0"], truncated["agent_0"]) == (played == 3, False)


@pytest.mark.parametrize("seed", range(4))
def test_the_candidates_view_shows_what_each_switch_would_earn(seed, small_problem, by_hand, rng):
    pool = [small_problem(seed), small_problem(seed + 10)]
    env = make(problem=pool, view="candidates", rounds=4)
    names, own_names = env.metadata["candidate_features"], env.metadata["agent_features"]
    seen, infos = env.reset(seed=seed)
    problem, mean_costs = pool[infos["agent_0"]["problem"]], {}
    for played in (1, 2, 3):
        turns, binding = [one[-2] for one in seen.values()], rng.integers(problem.counts)
        seen = step(env, binding)[0]
        for task, (agent, features) in enumerate(seen.items()):
            assert features in env.observation_space(agent)
            rows = features[: -len(own_names)].reshape(-1, len(names))
            assert not rows[problem.counts[task] :].any()
            for choice, row in enumerate(rows[: problem.counts[task]]):
                shown = dict(zip(names, row, strict=True))
                own = by_hand(problem, np.where(np.arange(5) == task, choice, binding))[1][task]
                assert shown["value"] - shown["edge_cost"] == pytest.approx(own, abs=1e-5)
                assert shown["value"] == pytest.approx(
                    0.3 * shown["throughput"] - 0.7 * shown["cost"], abs=1e-6
                )
                mean = (mean_costs.get((task, choice), shown["edge_cost"]) + shown["edge_cost"]) / 2
                mean_costs[task, choice] = mean
                assert shown["mean_edge_cost"] == pytest.approx(mean, abs=1e-5)
                assert shown["chosen"] == (choice == binding[task])
            expected = played / 4, by_hand(problem, binding)[1][task], 1 - turns[task]
            assert features[-4:-1] == pytest.approx(expected, abs=1e-5)


def test_a_masked_action_binds_a_real_candidate(small_problem):
    problem = small_problem(0)
    env = make(problem=problem)
    seen, _ = env.reset(seed=0)
    assert [one["action_mask"].sum() for one in seen.values()] == problem.counts.tolist()
    infos = step(env, [problem.counts.max() - 1] * 5)[4]
    assert [info["illegal"] for info in infos.values()] == (problem.counts < problem.counts.max()).tolist()
    assert any(info["illegal"] for info in infos.values())
    assert (env.state()[:5] < problem.counts).all()


@pytest.mark.parametrize("view", ["index", "flat", "candidates"])
def test_the_optimal_policy_scores_1_on_a_pool_in_a_batch_and_through_dicts(view):
    env = make(n_tasks=8, pool="test", pool_size=3, view=view, reward="individual")
    policy = family_of(env).optimal_policy(env.game)
    for form in (policy, lambda observations, infos: policy(observations, infos)):
        score = wsc_envs.evaluate(form, env, samples=6)
        assert (score.normalized, score.exact, score.unsettled) == (1, True, 0)
        assert score.service_value - score.transfer_cost == pytest.approx(score.optimum)
        assert score.composition.value == pytest.approx(wsc_envs.solve(env.game.problems[0]).quality)


@pytest.mark.parametrize("seed", range(6))
def test_random_play_is_exact_and_no_rule_beats_the_optimum(seed, small_problem, by_hand):
    problem = small_problem(seed)
    env = make(problem=problem, rounds=seed + 1)
    score = wsc_envs.evaluate(RandomPolicy(env.game.action_space), env, samples=2000)
    values = [by_hand(problem, binding)[0] for binding in itertools.product(*map(range, problem.counts))]
    assert score.random == pytest.approx(np.mean(values))
    assert score.quality == pytest.approx(score.random, abs=5 * score.stderr)
    assert score.rules.keys() == BASELINES.keys()
    assert score.best_rule.quality <= max(values) + 1e-9
    assert score.rules["greedy"].quality == pytest.approx(by_hand(problem, problem.values.argmax(axis=1))[0])


@pytest.mark.parametrize("n_tasks", [24, 100])
def test_every_teammate_matters(n_tasks):
    problem = network.random_network_problem(n_tasks)
    best = network.solve(problem)
    for task in range(n_tasks):
        others = [
            np.where(np.arange(n_tasks) == task, choice, best.composition.binding) for choice in range(10)
        ]
        assert np.mean(list(map(problem.value, others))) < best.quality - 0.01


def test_the_rules_fall_short_on_100_tasks():
    env = make(n_tasks=100, pool="test", pool_size=32)
    rules = wsc_envs.evaluate(RandomPolicy(env.game.action_space), env).rules
    ranked = "greedy", "single-site", "best-response", "fictitious-play", "take-turns"
    scores = [rules[name].normalized for name in ranked]
    assert scores == sorted(scores)
    assert 0.85 < max(rule.normalized for rule in rules.values()) <= 0.9


def test_the_pools_share_their_spaces_and_no_problem():
    train, test = (make(n_tasks=6, pool=pool, pool_size=4, view="candidates") for pool in ("train", "test"))
    assert train.observation_space("agent_0") == test.observation_space("agent_0")
    assert train.state_space == test.state_space
    assert len({one.values.tobytes() for one in train.game.problems + test.game.problems}) == 8
    assert {train.reset(seed=seed)[1]["agent_0"]["problem"] for seed in range(40)} == {0, 1, 2, 3}


def test_a_step_limit_scores_the_binding_that_it_stops_at():
    def later_each_round(observations, infos):
        return {agent: round(8 * seen[-4]) for agent, seen in observations.items()}

    env = make(n_tasks=4, view="candidates", max_cycles=3)
    score = wsc_envs.evaluate(later_each_round, env, samples=2)
    assert (score.quality, score.unsettled) == (pytest.approx(env.game.problem.value([2] * 4)), 1)
