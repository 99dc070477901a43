import os

import numpy as np
import pytest

from wsc_envs.catalogs import Catalog
from wsc_envs.workflows import (
    Sequence,
    WorkflowProblem,
    genetic,
    greedy,
    random_workflow_problem,
    solve,
)
from wsc_envs.workflows.solvers import milp
from wsc_envs.workflows.solvers.pruning import skyline


@pytest.mark.parametrize("prune", [True, False])
@pytest.mark.parametrize("ladders", [True, False])
def test_the_solver_equals_brute_force(case, prune, ladders, monkeypatch):
    if ladders:
        monkeypatch.setattr(milp, "LADDER_FROM", 1)
    solution = solve(case.problem, prune=prune)
    feasible = [truth.utility for truth in case.truth.values() if all(truth.kept)]
    if feasible:
        assert (solution.status, solution.exact, solution.gap) == ("optimal", True, 0)
        assert solution.quality == pytest.approx(max(feasible), abs=1e-9)
        assert all(case.truth[solution.binding].kept)
    else:
        assert solution.status == "infeasible"
        kept = np.array([truth.kept for truth in case.truth.values()])
        named = [case.problem.sla.index(bound) for bound in solution.unmet]
        assert not kept[:, named].all(axis=1).any()
        assert all(kept[:, [other for other in named if other != one]].all(axis=1).any() for one in named)


@pytest.mark.parametrize("seed", range(3))
def test_pruning_keeps_the_optimum_of_larger_problems(seed):
    problem = random_workflow_problem(10, 40, tightness=0.8, patterns=["dag", "choice", "loop"], seed=seed)
    pruned, whole = solve(problem), solve(problem, prune=False)
    assert pruned.n_candidates < whole.n_candidates == 400
    assert pruned.quality == pytest.approx(whole.quality, abs=1e-9)


def test_the_skyline_keeps_one_of_each_undominated_point():
    points = np.random.default_rng(0).integers(5, size=(60, 3))
    points = points[points.sum(axis=1) > 4]
    undominated = {
        tuple(p) for p in points if not ((points <= p).all(axis=1) & (points < p).any(axis=1)).any()
    }
    assert sorted(map(tuple, points[skyline(points)])) == sorted(undominated)


def test_infeasible_names_the_bound_and_the_best_possible(make_problem):
    solution = solve(make_problem("response_time<=200", "availability>=50%"))
    assert str(solution) == "infeasible: response_time <= 200 ms cannot be met: the best is 250 ms"
    assert solution.quality is None
    with pytest.raises(ValueError, match="no composition"):
        _ = solution.policy


def test_infeasible_names_only_the_bounds_that_conflict(make_problem):
    solution = solve(make_problem("response_time<=400", "availability>=10%", "availability>=80%"))
    assert list(map(str, solution.unmet)) == ["response_time <= 400 ms", "availability >= 80%"]


def test_a_binding_within_the_solvers_tolerance_of_a_bound_is_not_accepted():
    catalog = Catalog({"cost": [1.0000000001, 1, 0] * 2, "throughput": [9, 5, 1] * 2}, tasks=list("aaabbb"))
    solution = solve(WorkflowProblem(Sequence("a", "b"), catalog, "cost<=2", weights={"throughput": 1}))
    assert solution.composition.sla_met
    assert solution.quality == pytest.approx(0.5)


def test_the_time_limit_gives_a_bound():
    problem = random_workflow_problem(30, 100, tightness="tight", patterns=["sequence"])
    stopped = solve(problem, time_limit=0)
    assert (stopped.status, stopped.exact) == ("time_limit", False)
    assert "time limit" in str(stopped)
    assert solve(problem).quality <= stopped.upper_bound <= 1 + 1e-12


def test_an_early_stop_reports_its_gap(make_problem, monkeypatch):
    monkeypatch.setattr(milp.Program, "run", lambda *_: ("time_limit", np.array([0, 0, 0]), 0.8))
    stopped = solve(make_problem())
    assert (stopped.quality, stopped.gap) == pytest.approx((0.5, 0.375))


def test_greedy_takes_each_tasks_local_best_and_ignores_the_sla(make_problem):
    found = greedy(make_problem("availability>=80%", weights={"response_time": -3, "availability": 1}))
    assert found.binding == (0, 0, 0)
    assert not found.sla_met


def test_the_genetic_algorithm_is_seeded_and_finds_a_good_binding():
    problem = random_workflow_problem(6, 6, tightness=0.7)
    first, again = (genetic(problem, seed=1, generations=30) for _ in range(2))
    assert first.binding == again.binding
    assert 0.95 * solve(problem).quality <= first.quality <= solve(problem).quality + 1e-12


@pytest.mark.parametrize("seed", range(3))
def test_the_genetic_algorithm_keeps_a_tight_sla_at_50_by_50(seed):
    assert genetic(
        random_workflow_problem(50, 50, tightness="tight", seed=seed), seed=seed, generations=40
    ).sla_met


def test_the_genetic_algorithm_copes_with_fewer_bindings_than_its_population(make_problem):
    problem = make_problem("response_time<=600")
    assert genetic(problem).quality == pytest.approx(solve(problem).quality)


def test_what_highs_prints_stays_off_standard_output(make_problem, monkeypatch, capfd):
    highs = milp.optimize.milp

    def noisy(*arguments, **options):
        os.write(1, b"debugging line")
        return highs(*arguments, **options)

    monkeypatch.setattr(milp.optimize, "milp", noisy)
    solve(make_problem())
    os.write(1, b"result")
    assert tuple(capfd.readouterr()) == ("result", "debugging line")
