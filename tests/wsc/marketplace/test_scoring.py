"""The marketplace's optimum, scores and rules."""

import itertools
import json

import numpy as np
import pytest

import wsc_envs
from servicezoo_core.family import family_of
from servicezoo_core.policies import RandomPolicy
from wsc_envs import marketplace

IDS = ("wsc/marketplace-v0", "wsc/hidden_qos-v0")


class Table(wsc_envs.BatchPolicy):
    """Plays actions [client, task], but for the clients in `erratic`."""

    def __init__(self, actions, erratic=(), n_actions=11):
        self.actions, self.erratic, self.n_actions = actions, list(erratic), n_actions
        self.rng = np.random.default_rng(0)

    def act(self, observed):
        actions = self.actions[np.arange(len(self.actions)), observed.observations]
        actions[:, self.erratic] = self.rng.integers(self.n_actions, size=(len(actions), len(self.erratic)))
        return actions


def every_welfare(env, rounds):
    """[round, joint action]: the env's welfare for each legal joint action."""
    game = env.game
    joint = np.array(list(itertools.product(range(game.action_space.n), repeat=len(game.agents))))
    batch, found = wsc_envs.vectorize(env, len(joint)), []
    batch.reset(seed=0)
    for _ in range(rounds):
        legal = np.take_along_axis(batch.action_masks(), joint[:, :, None], axis=2).all(axis=(1, 2))
        found.append(batch.step(joint)[1][legal, 0])
    return found


@pytest.mark.parametrize("seed", range(12))
def test_the_optimum_and_random_play_equal_brute_force(seed, stored, make_env):
    rng = np.random.default_rng(seed)
    sizes = {
        "n_agents": int(rng.integers(2, 7)),
        "n_tasks": seed % 4 + 1,
        "n_services": int(rng.integers(1, 4)),
    }
    rounds = int(rng.integers(1, 8))
    limit = {("rounds", "max_cycles")[seed // 4 % 2]: rounds}
    env = make_env(
        IDS[seed % 2], **(sizes if seed else {"problem": stored}), **limit, problem_seed=seed, reward="team"
    )
    welfare, solution = every_welfare(env, rounds), marketplace.solve(env.game.problem, rounds)
    assert solution.welfare == pytest.approx([one.max() for one in welfare])
    score = wsc_envs.evaluate(solution.policy, env)
    assert score.quality == score.optimum == pytest.approx(sum(one.max() for one in welfare))
    assert score.random == pytest.approx(sum(one.mean() for one in welfare))


@pytest.mark.parametrize("view", ["index", "flat", "candidates"])
@pytest.mark.parametrize("env_id", IDS)
def test_the_optimal_policy_scores_one_in_a_batch_and_through_dicts(env_id, view, make_env):
    env = make_env(env_id, view=view)
    policy = wsc_envs.solve(env.game.problem).policy
    for one in (policy, lambda observations, infos: policy(observations, infos)):
        score = wsc_envs.evaluate(one, env, samples=2)
        assert (score.normalized, score.deviation, score.stderr, score.exact, score.revenue) == (
            1,
            0,
            0,
            True,
            0,
        )
    env.max_cycles = 5
    shorter = wsc_envs.evaluate(policy, env)
    assert shorter.normalized == 1
    assert shorter.optimum == pytest.approx(marketplace.solve(env.game.problem).welfare[:5].sum())
    assert shorter.random < shorter.optimum < score.random


@pytest.mark.parametrize("env_id", IDS)
def test_every_teammate_matters(env_id, make_env):
    env = make_env(env_id)
    actions = marketplace.solve(env.game.problem).actions
    for client in range(24):
        score = wsc_envs.evaluate(Table(actions, [client]), env)
        assert score.quality < score.optimum - 10 * score.stderr


@pytest.mark.parametrize("seed", range(6))
def test_no_policy_beats_the_optimum(seed, make_env):
    rng = np.random.default_rng(seed)
    env = make_env(IDS[seed % 2], n_agents=5 + 9 * seed, n_services=4, rounds=7, problem_seed=seed)
    best = marketplace.solve(env.game.problem).actions
    for _ in range(20):
        near = np.where(rng.random(best.shape) < 0.05, rng.integers(5, size=best.shape), best)
        score = wsc_envs.evaluate(Table(near), env, samples=1)
        assert score.normalized <= 1
    assert score.best_rule.normalized <= 1 + 1e-9


def test_the_welfare_is_divided_as_worked_by_hand(stored, make_env):
    env = make_env(IDS[0], problem=stored, price_step=0.25, rounds=3)
    first = Table(np.array([[0, 3], [0, 1], [0, 1]]))
    for policy in (
        first,
        lambda observations, infos: first({a: o["observation"] for a, o in observations.items()}),
    ):
        score = wsc_envs.evaluate(policy, env, samples=3)
        # Client 0 gets 0.5 + 0 + 0.5, client 1 0.375 + 0.5 + 0.375, and client 2 1 + 1.5 + 1.
        assert (score.quality, score.revenue, score.surplus, score.worst_off) == (5.75, 0.5, 5.25, 0.875)
        assert score.tables()[0].rows[:2] == [
            ["client_0", "pay", "fast pay", 0.5, 0.5, 0.125],
            ["client_0", "ship", None, 0, 0, 0],
        ]
    assert score.metrics().keys() >= family_of(env).metrics.keys()
    assert len(json.loads(json.dumps(score.details()))["composition"]) == 6
    assert "knows every client's weights" in score.notes()[0]
    assert [len(draw().axes) for draw in score.figures().values()] == [2, 1]


def test_random_play_scores_zero_on_a_pool(make_env):
    env = make_env(IDS[1], pool="test", pool_size=4)
    score = wsc_envs.evaluate(RandomPolicy(env.game.action_space), env, samples=256)
    assert abs(score.quality - score.random) < 4 * score.stderr < 0.01 * score.random
    assert score.optimum == pytest.approx(
        np.mean([marketplace.solve(one).quality for one in env.game.problems])
    )


def rule_scores(env):
    score = wsc_envs.evaluate(RandomPolicy(env.game.action_space), env, samples=1)
    return {name: rule.normalized for name, rule in score.rules.items()}


def test_rules_fall_short_and_prices_help_the_simple_ones(make_env):
    priced, free = (
        rule_scores(make_env(IDS[0], pool="test", pool_size=64, **one)) for one in ({}, {"price_step": 0})
    )
    assert 0.78 < max(priced.values()) < 0.85
    assert priced["best-value"] == free["best-surplus"] < 0 < priced["best-surplus"]
    assert priced["win-stay"] > max(free["win-stay"], free["win-stay-no-prices"]) + 0.04


def test_memory_of_shortfalls_beats_every_other_rule(make_env):
    scores = rule_scores(make_env(IDS[1], pool="test", pool_size=64))
    assert scores.pop("remember") > max(scores.values()) + 0.15


def test_rules_keep_to_the_mask_and_play_through_dicts(stored, make_env):
    game = make_env(IDS[1], problem=stored, rounds=6).game
    for name in family_of(game).baselines_for(game):
        policy, env = family_of(game).baseline(name, game)
        for _ in range(2):
            seen, infos = env.reset(seed=0)
            while env.agents:
                actions = policy(seen, infos)
                assert all(infos[agent]["action_mask"][action] for agent, action in actions.items())
                seen, _, _, _, infos = env.step(actions)


@pytest.mark.parametrize("n_agents", [2, 24, 90])
def test_own_place_is_never_rationed(n_agents, make_env):
    game = make_env(IDS[0], n_agents=n_agents).game
    score = wsc_envs.evaluate(*family_of(game).baseline("own-place", game), samples=1)
    shares = [row[3] for row in score.tables()[0].rows]
    places = game.problem.capacity.reshape(3, 10).sum(axis=1)
    assert set(shares) <= {0, 1}
    assert sum(shares) == sum(
        min(size, room) for size in np.bincount(np.arange(n_agents) % 3) for room in places
    )
