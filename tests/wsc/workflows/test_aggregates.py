import math

import numpy as np
import pytest

from wsc_envs.catalogs import Catalog
from wsc_envs.workflows import (
    Choice,
    Dag,
    Loop,
    Parallel,
    Sequence,
    Workflow,
    WorkflowProblem,
    greedy,
    random_workflow,
    random_workflow_problem,
    solve,
)
from wsc_envs.workflows.aggregation import aggregate
from wsc_envs.workflows.aggregation.attributes import Attribute
from wsc_envs.workflows.aggregation.chance import success


def one_each(root, sla=(), **columns):
    """The only composition of a problem with one candidate for each task."""
    tasks = Workflow(root).tasks
    units = {"availability": "%"} if "availability" in columns else None
    problem = WorkflowProblem(root, Catalog(columns, tasks=tasks, units=units), sla)
    return problem.assess([0] * len(tasks))


def test_every_binding_scores_as_its_listed_paths_do(case):
    for binding, truth in case.truth.items():
        composition = case.problem.assess(binding)
        assert composition.utility == pytest.approx(truth.utility, abs=1e-12)
        assert composition.qos == pytest.approx(truth.qos)
        assert [check.kept for check in composition.checks] == truth.kept
        assert (
            composition.quality == composition.utility if all(truth.kept) else -1 <= composition.quality < 0
        )


def test_expectation_is_taken_outside_the_critical_path_and_the_bottleneck():
    root = Parallel(Choice("a", "b"), "c")
    found = one_each(root, response_time=[100, 300, 200], throughput=[10, 30, 20])
    assert found.qos == {
        "response_time": 250,
        "throughput": 15,
    }  # the means of the parts would give 200 and 20


def test_each_kind_by_hand():
    root = Sequence(Loop("a", 3), Parallel("b", "c"), Choice("d", Sequence(), probabilities=[0.25, 0.75]))
    sla = ["response_time<=100", "expected response_time<=100", "cost<=20", "availability>=30%"]
    found = one_each(
        root, sla, response_time=[10, 20, 50, 40], cost=[1, 2, 3, 8], availability=[90, 100, 50, 81]
    )
    assert found.qos == pytest.approx({"response_time": 90, "cost": 10, "availability": 36.45 * 0.9525})
    assert [check.value for check in found.checks] == pytest.approx([120, 90, 16, 36.45 * 0.81])
    assert [check.kept for check in found.checks] == [False, True, True, False]


def test_a_dag_that_does_not_nest():
    root = Dag("abcd", [("a", "c"), ("b", "c"), ("b", "d")])
    assert one_each(root, response_time=[5, 1, 2, 9]).qos["response_time"] == 10


def test_a_long_loop_draws_its_choice_afresh_each_time():
    found = one_each(Loop(Choice("a", "b", probabilities=[0.001, 0.999]), 1000), throughput=[1, 11])
    assert found.qos["throughput"] == pytest.approx(1 + 10 * 0.999**1000)


def test_utility_is_scaled_by_the_aggregate_bounds(make_problem):
    found = make_problem().assess({"a": 1, "b": 0, "c": 0})
    time = (950 - 350) / (950 - 250)
    availability = math.log(0.45 / 0.36) / math.log(0.9 / 0.36)
    assert found.utility == pytest.approx((time + availability) / 2)
    assert found.services == {"a": "a-safe", "b": "b-quick", "c": "c-quick"}


def test_too_many_paths_give_a_labelled_bound(monkeypatch):
    root = Parallel(*(Choice(f"a{n}", f"b{n}") for n in range(4)))
    true = WorkflowProblem(root, n_services=3, tightness=0.5)
    monkeypatch.setattr(aggregate, "MAX_OUTCOMES", 8)
    rough = WorkflowProblem(root, n_services=3, tightness=0.5)
    assert true.exact
    assert not rough.exact
    assert rough.sla == true.sla
    for binding in np.random.default_rng(0).integers(3, size=(50, 8)):
        assert rough.assess(binding).qos["response_time"] <= true.assess(binding).qos["response_time"] + 1e-9
        assert rough.assess(binding).qos["throughput"] >= true.assess(binding).qos["throughput"] - 1e-9
    assert not solve(rough).exact
    assert "upper bound" in str(solve(rough))
    with pytest.raises(ValueError, match="too many execution paths"):
        WorkflowProblem(root, sla="expected response_time<=900")


@pytest.mark.parametrize("seed", range(8))
def test_any_tightness_is_feasible_and_more_is_tighter(seed):
    problems = [random_workflow_problem(tightness=level, seed=seed) for level in (0, 0.5, 1)]
    ceilings = np.array([[one.ceiling for one in problem.constraints] for problem in problems])
    assert (np.diff(ceilings, axis=0) <= 0).all()
    assert all(one.measure.worst <= one.ceiling for one in problems[0].constraints)
    assert solve(problems[-1]).status == "optimal"


def test_greedy_breaks_most_tight_slas_and_few_loose_ones():
    def kept(level):
        return sum(greedy(random_workflow_problem(tightness=level, seed=seed)).sla_met for seed in range(30))

    assert kept("tight") < 15 < kept("loose")


def test_the_generator_is_seeded_and_uses_every_pattern():
    patterns = ["parallel", "choice", "loop", "dag"]
    first, again, other = (random_workflow(30, patterns=patterns, seed=seed) for seed in (1, 1, 2))
    assert repr(first.root) == repr(again.root) != repr(other.root)
    assert {Parallel, Choice, Loop, Dag, Sequence} <= set(map(type, first.root.walk()))
    assert len(first.tasks) == 30


def test_the_chance_of_success_is_the_mean_over_paths_and_not_the_geometric_mean():
    chance = success(Workflow(Sequence(Loop(Choice("a", "b"), 2), Parallel("c", "d"))))
    burdens = -np.log([[0.99, 1], [0.5, 1], [0.9, 1], [0.8, 0.5]])
    assert np.exp(-chance(burdens)) == pytest.approx([0.745**2 * 0.72, 0.5])
    assert chance(np.full(4, 1000.0)) == pytest.approx(4000)
    assert not success(Workflow(Sequence("a", "b"))).mixtures


def test_a_probability_too_small_for_a_float_keeps_its_digits():
    availability, burden = Attribute("availability", "product", "%", 100.0), 5000 * math.log(2)
    assert availability.show(availability.precise_value(burden)) == "7.07981e-1504%"
    assert availability.burden(availability.precise_value(burden)) == pytest.approx(burden, rel=1e-15)
