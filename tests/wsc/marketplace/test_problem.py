"""Making, saving and loading marketplaces, and what is refused."""

import json

import numpy as np
import pytest

import wsc_envs
from wsc_envs import Catalog
from wsc_envs.marketplace import MarketplaceProblem, load_marketplace_problem, random_marketplace_problem

ID = "wsc/marketplace-v0"
PAY = Catalog({"latency": [20, 60, 100]}, tasks=["pay"] * 3)


def test_the_stored_file_opens_whole(stored):
    problem = load_marketplace_problem(stored)
    assert problem.tasks == ("pay", "ship")
    assert problem.services.names.tolist() == ["fast pay", "bank", "cash", "courier", "drone"]
    assert problem.services.real.tolist() == [True, True, True, False, True]
    assert (problem.capacity.tolist(), problem.services.units) == ([1, 1, 3, 2, 1], {"latency": "ms"})
    assert problem.values(0).tolist() == [[1, 0.25, 0.25], [0.5, 0.125, 0.125], [2, 0.5, 0.5]]
    assert json.loads(json.dumps(problem.summary()))["overstated_services"] == 1


def test_a_task_is_the_same_however_it_was_typed():
    services = Catalog({"latency": [1, 2, 3]}, tasks=["Caf\u00e9 bill", " cafe\u0301  BILL ", "ship"])
    assert MarketplaceProblem(services, {"latency": [-1, -2]}, 1).counts.tolist() == [2, 1]


def test_a_saved_problem_gives_the_same_game(tmp_path, make_env):
    game, path = make_env("wsc/hidden_qos-v0", problem_seed=3).game, tmp_path / "market.json"
    game.problem.save(path)
    assert make_env("wsc/hidden_qos-v0", problem=path).game.fingerprint() == game.fingerprint()
    assert np.array_equal(load_marketplace_problem(path).services.names, game.problem.services.names)
    with pytest.raises(FileExistsError):
        game.problem.save(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"capacity": 3', '"capacity": 0', "capacity must be from 1 .* not 0 at position 5"),
        ('"capacity": 3, ', "", "services 5, capacity: this key is required"),
        ('"delivery"', '"delivers"', "Did you mean 'delivery'"),
        ('{"latency": -0.5}', '{"cost": -0.5}', "client 1 lacks 'cost'"),
        ('{"latency": -0.5}', '{"latency": 0.5}', "differ in sign"),
        ('"version": 1', '"version": 2', "Upgrade"),
    ],
)
def test_a_faulty_file_is_refused_by_name(old, new, message, stored, tmp_path):
    path = tmp_path / "faulty.json"
    path.write_text(stored.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"faulty.json.*{message}"):
        load_marketplace_problem(path)


def test_the_generator_draws_what_the_manual_says():
    problem = random_marketplace_problem(1000, 3, 400, overstated=0.5)
    importance = np.abs(problem.weights).sum(axis=1)
    assert (importance.min(), importance.max()) == pytest.approx((0.5, 1.5), abs=0.01)
    # The variance of a Dirichlet's part.
    assert (np.abs(problem.weights).T / importance).var() == pytest.approx(
        0.25 * 0.75 / (4 * 0.7 + 1), rel=0.1
    )
    assert np.bincount(problem.capacity) == pytest.approx([0, 600, 600], abs=60)
    assert (problem.delivery.reshape(3, -1) < 1).sum(axis=1).tolist() == [200] * 3
    fastest = problem.qos[
        problem.services["response_time"].argmin(), problem.attributes.index("response_time")
    ]
    assert (fastest, problem.qos.min(axis=0).max(), problem.qos.max(axis=0).min()) == (1, 0, 1)


def test_weights_set_the_clients_mean_in_any_order():
    one = random_marketplace_problem(1000, weights={"throughput": 1, "Latency": -3, "compliance": 0})
    other = random_marketplace_problem(1000, weights={"latency": -3, "throughput": 1})
    assert one.weights.mean(axis=0) == pytest.approx([-0.75, 0.25], abs=0.03)
    assert np.array_equal(one.values(0), other.values(0))


def test_a_catalog_gives_its_rows_tasks_and_capacities(make_env):
    columns, weights = {"latency": [20, 60, 100, 30], "capacity": [4, 5, 6, 7]}, {"latency": -1}
    dealt = random_marketplace_problem(4, 2, 3, Catalog(columns, list("abcd")), weights=weights)
    assert {"a": 4, "b": 5, "c": 6, "d": 7}.items() <= dict(
        zip(dealt.services.names, dealt.capacity, strict=True)
    ).items()
    assigned = Catalog(columns, list("abcd"), ["pay", "ship", "pay", "pay"])
    problem = make_env(ID, catalog=assigned, weights=weights).game.problem
    assert (problem.counts.tolist(), problem.capacity.tolist()) == ([3, 1], [4, 6, 7, 5])
    assert set(make_env(ID, catalog=assigned, weights=weights, capacity=2).game.problem.capacity) == {2}


def test_hidden_qos_is_laid_over_a_problem_that_has_none(make_env):
    hidden = make_env("wsc/hidden_qos-v0", problem=random_marketplace_problem()).game
    assert hidden.fingerprint() == make_env("wsc/hidden_qos-v0").game.fingerprint()
    assert make_env("wsc/hidden_qos-v0", overstated=0).game.fingerprint() == make_env(ID).game.fingerprint()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_agents": 1}, "n_agents must be at least 2"),
        ({"n_agents": 1001}, "n_agents must be at most 1,000"),
        ({"n_tasks": 101}, "n_tasks must be at most 100"),
        ({"n_services": 10**9}, "n_services must be at most 10,000"),
        ({"capacity": 0}, "capacity must be from 1"),
        ({"capacity": []}, "capacity is an empty list"),
        ({"capacity": [1, 1.5]}, "whole number of clients, not 1.5"),
        ({"capacity": "many"}, "capacity must be numbers"),
        ({"price_step": -0.1}, "price_step must be at least 0"),
        ({"rounds": 0}, "rounds must be at least 1"),
        ({"overstated": 2}, "overstated must be at most 1"),
        ({"pool_size": 3}, "pool_size needs pool"),
        ({"pool": "test", "pool_size": 10_000, "n_services": 10_000}, "smaller pool"),
        ({"n_agents": 1000, "n_tasks": 1, "n_services": 5000, "capacity": 500}, "the optimum would take"),
        ({"catalog": PAY, "weights": {"latency": -1}, "n_tasks": 2}, "task column fixes"),
        ({"problem": random_marketplace_problem(4), "n_agents": 5}, "has 4 clients"),
        ({"problem": random_marketplace_problem(4), "n_tasks": 5}, "describes a generated problem"),
        ({"problem": [random_marketplace_problem(n) for n in (4, 5)]}, "problems of a pool"),
        ({"problem": 3}, "need a MarketplaceProblem"),
        ({"units": {"latency": "ms"}}, "need a catalog"),
        ({"n_clients": 3}, "unexpected keyword"),
    ],
)
def test_bad_settings_name_their_cause(settings, message, make_env):
    with pytest.raises(ValueError, match=message):
        make_env(ID, **settings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"services": Catalog({"latency": [1, 2]})}, "need a task column"),
        ({"weights": {"latency": -1}}, "a weight for every client"),
        ({"weights": {"latency": [-1]}}, "clients must be at least 2"),
        ({"weights": {"latency": [-1, np.nan]}}, "not nan at position 2"),
        ({"weights": {"latency": [0, 0]}}, "must differ from 0"),
        ({"weights": {"cost": [-1, -1]}}, "unknown attribute 'cost'"),
        ({"capacity": [1, 2]}, "capacity has 2 entries, but there are 3 services"),
        ({"delivery": 1.5}, "delivery must be from 0 to 1"),
    ],
)
def test_a_bad_problem_names_its_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        MarketplaceProblem(**{"services": PAY, "weights": {"latency": [-1, -2]}, "capacity": 1} | changes)


def test_a_thousand_clients_play_and_are_solved(make_env):
    env = make_env(ID, n_agents=1000, n_services=400, rounds=3)
    assert wsc_envs.evaluate(wsc_envs.solve(env.game.problem).policy, env, samples=1).normalized == 1
