"""The marketplace's rounds and views, against values worked by hand and the definition in plain Python."""

import numpy as np
import pytest

import wsc_envs
from wsc_envs import marketplace

IDS = ("wsc/marketplace-v0", "wsc/hidden_qos-v0")


def step(env, *actions):
    return env.step(dict(zip(env.agents, actions, strict=True)))


def named(env, observation):
    """A candidates view as a dict: a list over the actions for each candidate feature, and the rest."""
    names, own = env.metadata["candidate_features"], env.metadata["agent_features"]
    rows = observation[: -len(own)].reshape(-1, len(names))
    return dict(zip(names + own, rows.T.tolist() + observation[-len(own) :].tolist(), strict=True))


def test_three_rounds_by_hand(stored, make_env):
    env = make_env(IDS[0], problem=stored, price_step=0.25, rounds=3, view="candidates")
    env.reset(seed=0)
    _, rewards, *_ = step(env, 0, 1, 0)  # clients 0 and 2 share "fast pay"
    assert list(rewards.values()) == [0.5, 0.375, 1.0]
    seen, rewards, _, _, infos = step(env, 3, 0, 2)  # one abstains, one pays 0.25, one is masked
    assert list(rewards.values()) == [0, 0.25, 0]
    assert (infos["client_1"]["value"], infos["client_1"]["payment"]) == (0.5, 0.25)
    assert infos["client_1"]["action_mask"].tolist() == [1, 1, 0, 1]
    assert named(env, seen["client_2"]) == {
        "value": [2, 1, 0.5, 0],  # as advertised
        "price": [0.25, 0, 0, 0],
        "capacity": [1, 1, 3, 0],
        "load": [1, 0, 0, 0],
        "share": [0.5, 0, 0, 0],
        "abstain": [0, 0, 0, 1],
        "qos_latency": [1, 0.5, 0.25, 0],
        "progress": pytest.approx(2 / 3),
        "task": 0,
        "last_shortfall": 0,
        "weight_latency": 2,
    }
    seen, rewards, terminated, truncated, _ = step(env, 0, 0, 1)  # "bank" delivers half
    assert list(rewards.values()) == [0.75, 0, 0.5]
    assert [named(env, one)["last_shortfall"] for one in seen.values()] == [0, 0, 0.5]
    assert (set(terminated.values()), set(truncated.values())) == ({True}, {False})


@pytest.mark.parametrize("seed", range(8))
def test_random_play_follows_the_definition(seed, make_env):
    rng = np.random.default_rng(seed)
    n, k, s, price_step = (
        int(rng.integers(2, 15)),
        int(rng.integers(1, 6)),
        int(rng.integers(1, 5)),
        rng.random(),
    )
    reward = ("individual", "team")[seed // 2 % 2]
    sizes = {"n_agents": n, "n_tasks": k, "n_services": s, "problem_seed": seed}
    env = make_env(IDS[seed % 2], **sizes, price_step=price_step, reward=reward, rounds=12, view="candidates")
    problem = env.game.problem
    qos, weights = problem.qos.reshape(k, s, -1), np.abs(problem.weights)
    capacity, delivery = problem.capacity.reshape(k, s), problem.delivery.reshape(k, s)
    price, last_share = np.zeros((k, s)), np.zeros((n, k, s))
    env.reset(seed=seed)
    for round_ in range(12):
        actions, tasks, load = rng.integers(s + 1, size=n), (np.arange(n) + round_) % k, np.zeros((k, s))
        seen, rewards, *_ = step(env, *actions)
        calls = [(client, tasks[client], a) for client, a in enumerate(actions) if a < s]
        for _, task, a in calls:
            load[task, a] += 1
        value, paid, shortfall = np.zeros((3, n))
        last_share[np.arange(n), tasks] = 0
        for client, task, a in calls:
            share = last_share[client, task, a] = min(1, capacity[task, a] / load[task, a])
            value[client] = share * delivery[task, a] * weights[client] @ qos[task, a]
            paid[client], shortfall[client] = share * price[task, a], 1 - delivery[task, a]
        price = np.maximum(price + price_step * (load - capacity), 0)
        assert list(rewards.values()) == pytest.approx(
            [value.sum()] * n if reward == "team" else value - paid
        )
        assert env.state() in env.state_space
        assert env.state()[2 : 2 + 2 * k * s] == pytest.approx(np.append(price, load), rel=1e-6, abs=1e-6)
        for client, agent in enumerate(seen):
            view, task = named(env, seen[agent]), (tasks[client] + 1) % k
            assert seen[agent] in env.observation_space(agent)
            expected = (
                qos[task] @ weights[client],
                price[task],
                capacity[task],
                load[task],
                last_share[client, task],
            )
            for name, column in zip(("value", "price", "capacity", "load", "share"), expected, strict=True):
                assert view[name] == pytest.approx([*column, 0], rel=1e-6, abs=1e-6)
            assert view["last_shortfall"] == pytest.approx(shortfall[client])


def test_a_herd_stays_within_the_spaces(make_env):
    env = make_env(IDS[0], view="candidates", n_tasks=1, price_step=0.7, capacity=1)
    env.reset(seed=0)
    while env.agents:
        seen, rewards, *_ = step(env, *[0] * 24)
        assert seen["client_0"] in env.observation_space("client_0")
        assert env.state() in env.state_space
        assert min(rewards.values()) >= env.game.reward_bounds[0]


def test_a_client_sees_neither_the_weights_of_others_nor_what_it_has_not_called(rng):
    problem = marketplace.random_marketplace_problem(6)
    weights = problem.weights * np.append(1, rng.uniform(2, 3, 5))[:, None]
    delivery = np.where(np.arange(30) % 10 < 5, 1, 0.3)
    other = marketplace.MarketplaceProblem(
        problem.services, dict(zip(problem.attributes, weights.T, strict=True)), problem.capacity, delivery
    )
    envs = [wsc_envs.parallel_env(one, view="candidates") for one in (problem, other)]
    assert np.array_equal(*(env.reset(seed=0)[0]["client_0"] for env in envs))
    for _ in range(9):
        actions = rng.integers(5), *rng.integers(11, size=5)
        assert np.array_equal(*(step(env, *actions)[0]["client_0"] for env in envs))


def test_the_state_tells_problems_and_calls_apart(stored, make_env):
    env = make_env(IDS[0], problem=stored, price_step=0.25, rounds=4)
    env.reset(seed=0)
    step(env, 0, 1, 0)
    parts = [0.25, 1], [0.25, 0, 0, 0, 0, 0], [2, 0, 0, 0, 1, 0], np.array([1, 0, 1, 0, 2, 0]) / 3
    parts += [0.5, 0, 0.5, 0, 1, 0], [1, 1, 3, 2, 1, 0], [1, 0.5, 1, 1, 1, 0], [1, 0.5, 0.25, 0, 0.75, 0]
    assert env.state() == pytest.approx(np.concatenate([*parts, [1, 0.5, 2]]))


@pytest.mark.parametrize(("view", "alike"), [("index", False), ("flat", False), ("candidates", True)])
def test_clients_are_interchangeable_only_where_they_see_their_weights(view, alike, make_env):
    for game in (make_env(IDS[0], view=view).game, make_env(IDS[0]).game.variant(view=view)):
        assert (game.interchangeable, game.needs_agent_ids) == (alike, not alike)


def test_a_pool_draws_its_problems_and_the_splits_share_none(make_env):
    train, test = (make_env(IDS[1], pool=split, pool_size=5) for split in ("train", "test"))
    assert len({one.weights.tobytes() for env in (train, test) for one in env.game.problems}) == 10
    batch = wsc_envs.vectorize(train, 64)
    batch.reset(seed=0)
    assert len(np.unique(batch.state(), axis=0)) == 5
