"""Probabilities: their unit, their expectation, and values past the range of floats."""

from pathlib import Path

import gymnasium
import pytest

from wsc_envs.catalogs import Catalog
from wsc_envs.workflows import (
    Choice,
    Loop,
    Sequence,
    WorkflowProblem,
    evaluate,
    load_workflow_problem,
    random_workflow_problem,
    solve,
)

DATA = Path(__file__).parent / "data"


def test_an_expected_probability_is_the_true_chance_even_in_a_stored_problem():
    # An even choice of 99% (or 90%) and 50% (or 40%), under "expected availability >= 73%".
    problem = load_workflow_problem(DATA / "problem-v1-expected.npz")
    best = solve(problem)
    assert (best.services, best.qos["availability"]) == ({"a": "A", "b": "C"}, pytest.approx(74.5))
    assert [check.row() for check in problem.assess([1, 0]).checks] == [
        ("expected availability >= 73%", "70%", "broken")
    ]
    env = gymnasium.make("wsc/Workflow-v0", problem=problem)
    assert evaluate(best.policy, env).qos["availability"] == pytest.approx(74.5)
    env.reset()
    info = [env.step(0) for _ in range(2)][-1][-1]
    assert (info["qos"][0], info["cost"][0]) == (pytest.approx(74.5), 0)


def test_a_bound_on_5000_tasks_does_not_underflow(tmp_path):
    tasks = [f"t{n}" for n in range(5000)]
    catalog = Catalog({"availability (%)": [50, 25] * 5000}, tasks=sorted(tasks * 2))
    problem = WorkflowProblem(Sequence(*tasks), catalog, tightness=1)
    problem.save(tmp_path / "long.npz")
    for one in (problem, load_workflow_problem(tmp_path / "long.npz")):
        assert str(one.sla[0]) == "availability >= 7.07981e-1504%"  # 100 / 2**5000
        assert (one.assess([0] * 5000).sla_met, one.assess([1] + [0] * 4999).sla_met) == (True, False)


def test_a_version_2_problem_opens():
    problem = load_workflow_problem(DATA / "problem-v2.npz")
    assert list(map(str, problem.sla)) == ["availability >= 1e-500%", "price <= 40000 $"]
    assert [problem.assess([first, 0]).sla_met for first in (0, 1)] == [True, False]


def test_an_env_refuses_an_expected_chance_that_floats_cannot_follow():
    problem = WorkflowProblem(Loop(Choice("a", "b"), 10**5), sla="expected availability>=1e-200%")
    with pytest.raises(ValueError, match="Drop 'expected'"):
        gymnasium.make("wsc/Workflow-v0", problem=problem)


@pytest.mark.parametrize("n_services", [1, 2, 50])
def test_one_value_above_1_makes_no_percentages_whichever_rows_are_dealt(n_services):
    with pytest.raises(ValueError, match="--unit reliability=fraction"):
        random_workflow_problem(
            1, n_services, catalog=DATA.parents[1] / "data/catalogs/fractions-and-one-above.csv", seed=2
        )
