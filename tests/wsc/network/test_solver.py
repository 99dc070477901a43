import itertools

import numpy as np
import pytest

from wsc_envs import network, workflows
from wsc_envs.network import solver


@pytest.mark.parametrize("method", ["elimination", "milp"])
@pytest.mark.parametrize("seed", range(16))
def test_the_optimum_equals_brute_force(seed, method, small_problem, by_hand, monkeypatch):
    monkeypatch.setattr(solver, "MAX_TABLE", 0 if method == "milp" else solver.MAX_TABLE)
    problem = small_problem(seed, 2 + seed % 5, density=(seed % 4) / 3)
    best = max(by_hand(problem, binding)[0] for binding in itertools.product(*map(range, problem.counts)))
    found = network.solve(problem)
    assert (found.method, found.exact) == (method, True)
    assert (found.quality, by_hand(problem, found.composition.binding)[0]) == pytest.approx((best, best))
    monkeypatch.setattr(solver, "MAX_VARIABLES", -1)
    monkeypatch.setattr(solver, "_MESSAGES", 10)
    assert network.solve(problem).quality >= best - 1e-9


def test_both_methods_agree_on_100_tasks_and_1000_are_exact(monkeypatch):
    assert network.solve(network.random_network_problem(1000)).method == "elimination"
    problem = network.random_network_problem(100)
    eliminated = network.solve(problem)
    monkeypatch.setattr(solver, "MAX_TABLE", 0)
    assert network.solve(problem, time_limit=600).quality == pytest.approx(eliminated.quality, abs=1e-7)


@pytest.mark.parametrize("variables", [solver.MAX_VARIABLES, 0])
def test_an_unfinished_search_gives_a_labelled_bound(variables, monkeypatch):
    problem = network.random_network_problem(60)
    optimum = network.solve(problem).quality
    monkeypatch.setattr(solver, "MAX_TABLE", 0)
    monkeypatch.setattr(solver, "MAX_VARIABLES", variables)
    found = network.solve(problem, time_limit=0)
    assert (found.exact, found.method) == (False, "message passing")
    assert "not proven" in str(found)
    span = optimum - problem.random_value()
    assert optimum - 0.15 * span < found.composition.value <= optimum + 1e-9
    assert optimum - 1e-9 <= found.quality < optimum + 0.05 * span


def test_a_wide_fork_is_eliminated_and_a_dense_graph_goes_to_the_milp():
    fork = workflows.Sequence("split", workflows.Parallel(*(f"part {n}" for n in range(200))), "merge")
    assert network.solve(network.random_network_problem(workflow=fork)).method == "elimination"
    stages = [workflows.Parallel(*(f"{stage}{n}" for n in range(33))) for stage in "ab"]
    problem = network.random_network_problem(n_services=2, n_sites=2, workflow=workflows.Sequence(*stages))
    found = network.solve(problem, time_limit=600)
    assert (found.method, found.exact) == ("milp", True)
    assert found.quality >= max(map(problem.value, np.random.default_rng(0).integers(2, size=(50, 66))))
