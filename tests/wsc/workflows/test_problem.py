import functools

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
    random_workflow_problem,
)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("response_time<=2000", 2000),
        ("Response Time <= 2 s", 2000),
        ("ResponseTime (s) ≤ .5", 500),
        ("response_time<=1e3ms", 1000),
        ("response_time<=2 minutes", 120_000),
        ("availability>=95", 95),
        ("availability >= 95 %", 95),
        ("availability>=0.95 fraction", 95),
        ("availability>=0.95%", 0.95),
    ],
)
def test_bounds_are_converted_to_the_catalogs_unit(make_problem, text, limit):
    assert make_problem(text).sla[0].limit == pytest.approx(limit)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("availability>=0.95", r"ambiguous.*95% or 0\.95%"),
        ("availability>=101%", "above 100%"),
        ("availability<=95%", "bound it with >="),
        ("response_time<=2,000", "no comma"),
        ("response_time<2000", "<= or >="),
        ("response_time<=2000 availability>=95%", "one bound"),
        ("response_time<=5%", "cannot convert % to"),
        ("response_time<=1e999", "finite"),
        ("response_time (ms)<=2 s", "two units"),
        ("respons_time<=1", "Did you mean 'response_time'"),
    ],
)
def test_unclear_bounds_are_refused(make_problem, text, message):
    with pytest.raises(ValueError, match=message):
        make_problem(text)


def test_percent_and_fraction_catalogs_agree_and_are_never_guessed():
    percent, fraction = (Catalog({"availability": [90 * k, 99 * k]}, tasks="a a".split()) for k in (1, 0.01))
    with pytest.raises(ValueError, match="--unit availability=fraction"):
        WorkflowProblem(Sequence("a"), fraction)
    stated = functools.partial(WorkflowProblem, Sequence("a"), fraction, units={"availability": "fraction"})
    with pytest.raises(ValueError, match="above 100%"):
        stated("availability>=95")
    for problem in (
        WorkflowProblem(Sequence("a"), percent, "availability>=95%"),
        stated("availability>=95%"),
    ):
        assert [problem.assess([candidate]).sla_met for candidate in (0, 1)] == [False, True]


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"availability": [0, 99]}, {}, "service-0 is 0"),
        ({"availability": [50, 120]}, {}, "service-1 is 120"),
        ({"response_time": [-1, 2]}, {}, "at least 0"),
        ({"response_time": [1, 2]}, {"sla": "response_time<=2s"}, "states none"),
        ({"carbon": [1, 2]}, {}, "how does carbon aggregate"),
        ({"throughput": [1, 2]}, {"weights": {"throughput": -1}}, "at least 0"),
        ({"cost": [1, 2]}, {"weights": {"cost": 0}}, "above 0"),
        ({"cost": [1, 2]}, {"sla": "cost<=1", "tightness": 0.5}, "not both"),
        ({"cost": [1, 2]}, {"tightness": 1.5}, "at most 1"),
        ({"cost": [1, 2]}, {"n_services": 1}, "assigns its services"),
    ],
)
def test_bad_problems_are_refused(columns, settings, message):
    with pytest.raises(ValueError, match=message):
        WorkflowProblem(Sequence("a"), Catalog(columns, tasks=["a", "a"]), **settings)


@pytest.mark.filterwarnings("ignore:the workflow has no task")
def test_a_task_column_gives_the_candidates_whatever_its_order_or_case():
    catalog = Catalog({"carbon": [1, 2, 3, 4]}, tasks=["pay ", "Book  Flight", "PAY", "unused"])
    problem = WorkflowProblem(Sequence("Book flight", "Pay"), catalog, kinds={"carbon": "sum"})
    assert problem.counts.tolist() == [1, 2]
    assert problem.assess([0, 1]).qos == {"carbon": 5}
    with pytest.raises(ValueError, match="no service for 'Ship'"):
        WorkflowProblem(Sequence("Pay", "Ship"), catalog, kinds={"carbon": "sum"})


def test_seeded_assignment_deals_each_real_row_once():
    catalog = Catalog({"cost": range(12)})
    first, again, other = (random_workflow_problem(3, 4, catalog=catalog, seed=seed) for seed in (0, 0, 1))
    assert sorted(first.services["cost"]) == list(range(12))
    assert (
        first.services["cost"].tolist() == again.services["cost"].tolist() != other.services["cost"].tolist()
    )


@pytest.mark.parametrize("binding", [[0, 0], [0, 2, 0], [0, -1, 0], [0.5, 0, 0], {"a": 0}])
def test_a_binding_must_name_candidates(make_problem, binding):
    with pytest.raises(ValueError, match="binding"):
        make_problem().assess(binding)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Workflow(Parallel("a", "a")), "'a' appears 2 times"),
        (lambda: Workflow(Sequence()), "needs 1 to"),
        (lambda: Sequence(["a", "b"]), "task names and blocks"),
        (lambda: Choice("a", "b", probabilities=[0.5, 0.6]), "add up to 1.1"),
        (lambda: Choice("a", "b", probabilities=[0.5]), "list of 2"),
        (lambda: Loop("a", 0), "at least 1"),
        (lambda: Dag("ab", [("a", "b"), ("b", "a")]), "cycle"),
        (lambda: Dag("ab", [("a", "z")]), "'z'"),
        (lambda: functools.reduce(lambda inner, _: Sequence(inner), range(101), "a"), "limit of 100 levels"),
        (lambda: functools.reduce(lambda inner, _: Sequence(inner, inner), range(60), "a"), "100,000 blocks"),
        (lambda: Workflow(Loop(Loop(Loop("a", 10**6), 10**6), 2)), "nested loops"),
    ],
)
def test_bad_workflows_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_defaults_are_shown_and_can_be_set():
    workflow = Workflow(
        Sequence(Choice("a", "b", "c", name="Pick"), Loop("d"), Choice("e", "f", labels=["a", "z"]))
    )
    assert [(row.name, row.value, row.default) for row in workflow.settings()][2:5] == [
        ("Pick/c", 1 / 3, True),
        ("loop 1", 2, True),
        ("choice 2/a", 0.5, True),
    ]
    changed = workflow.with_settings({"pick/a": 0.5, "z": 0.1}, {"loop 1": 4})
    assert changed.runs == pytest.approx([0.5, 0.25, 0.25, 4, 0.9, 0.1])
    assert [row.default for row in changed.settings()] == [False, True, True, False, False, False]
    assert changed.with_settings({"b": 0.7}).runs[:3] == pytest.approx([0.2, 0.7, 0.1])
    for given, message in [
        ({"a": 0.5}, "any of"),
        ({"q": 0.5}, "unknown branch"),
        ({"b": 0.7, "c": 0.7}, "add up"),
    ]:
        with pytest.raises(ValueError, match=message):
            workflow.with_settings(given)


@pytest.mark.filterwarnings("error")
def test_a_range_too_small_to_divide_by_counts_as_constant():
    catalog = Catalog({"cost": [1e-320, 3e-320], "throughput": [1, 2]}, tasks=["a", "a"])
    assert WorkflowProblem(Sequence("a"), catalog, tightness=0.5).assess([1]).utility == 0.5


def test_a_probability_for_a_counted_loop_is_refused_with_the_way_to_one_by_chance():
    with pytest.raises(ValueError, match=r"loop 'paid\?' has a count.*probability="):
        Workflow(Loop("charge", name="paid?")).with_settings({"retry": 0.2})
