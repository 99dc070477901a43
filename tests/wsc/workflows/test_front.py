import sys

import numpy as np
import pytest

from wsc_envs.workflows import nsga2, pareto_front, random_workflow_problem

PAIRS = [
    ("response_time", "availability"),
    ("availability", "cost"),
    ("throughput", "response_time"),
    ("compliance", "throughput"),
]


def test_the_front_equals_brute_force(case):
    names = PAIRS[case.seed // 2 % len(PAIRS)]
    signs = np.array([1 if name in ("response_time", "cost") else -1 for name in names])
    kept = [[truth.qos[name] for name in names] for truth in case.truth.values() if all(truth.kept)]
    if not kept:
        with pytest.raises(ValueError, match="no binding keeps the SLA"):
            pareto_front(case.problem, *names)
        return
    points = np.unique((signs * kept).round(9), axis=0)
    undominated = [point for point in points if (points <= point).all(axis=1).sum() == 1]
    front = pareto_front(case.problem, *names)
    assert signs * front.points == pytest.approx(np.array(undominated))
    assert front.hypervolume(case.truth) == pytest.approx(1)


def test_hypervolume_by_hand(make_problem):
    front = pareto_front(make_problem("response_time<=600"), "Response Time", "availability")
    assert front.points == pytest.approx(np.array([[250, 36], [350, 45], [550, 81]]))
    # Scaled, the points are (0, 1), (1/3, 0.8) and (1, 0).
    whole = 0.1 / 3 + 0.3 * 2 / 3 + 1.1 * 0.1
    assert front.hypervolume([[1, 0, 0]]) == pytest.approx((1.1 - 1 / 3) * 0.3 / whole)
    assert front.hypervolume([[1, 1, 1]]) == front.hypervolume([]) == 0  # it breaks the SLA
    legend = front.plot({"$one": [[1, 0, 0]]}).axes[0].get_legend()
    assert legend.get_texts()[1].get_text() == r"\$one: 67.0% of the hypervolume"


def test_what_has_no_front_is_refused(make_problem):
    with pytest.raises(ValueError, match="give it a weight"):
        pareto_front(make_problem(), "response_time", "cost")
    with pytest.raises(ValueError, match="two different"):
        pareto_front(make_problem(), "availability", "Availability")
    with pytest.raises(TimeoutError, match="raise time_limit"):
        pareto_front(random_workflow_problem(20, 20), "response_time", "throughput", time_limit=0)


def test_nsga2_is_seeded_and_nears_the_front():
    pytest.importorskip("pymoo")
    problem, names = random_workflow_problem(5, 8), ("response_time", "throughput")
    first, again = (nsga2(problem, *names, population=20, generations=15) for _ in range(2))
    assert first == again
    assert all(one.sla_met for one in first)
    assert pareto_front(problem, *names).hypervolume(first) > 0.95


def test_nsga2_names_its_extra(make_problem, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymoo.algorithms.moo.nsga2", None)
    with pytest.raises(ModuleNotFoundError, match=r"servicezoo\[pymoo\]"):
        nsga2(make_problem(), "response_time", "availability")
