"""The suite: its statistics by hand, its yardsticks on every task, its report, and its stored baselines."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from servicezoo_bench import TASKS, bench, suite
from servicezoo_bench.cli import app
from servicezoo_bench.task_suite import aggregates, protocol, reference, report
from servicezoo_bench.task_suite.comparison import Comparison
from servicezoo_bench.task_suite.outcomes import Outcome, outcomes_of
from servicezoo_core.family import family_of

ROOT = Path(__file__).parents[2]
QUICKLY = {"quick": True, "workers": 1, "report": False}


def ok(*scores):
    return Outcome(status="ok", seeds=list(range(len(scores))), scores=list(scores))


def test_the_aggregates_equal_values_worked_by_hand():
    ours = np.array([[0.0, 0.9], [0.2, 0.5], [0.4, 0.7], [9.0, -5.0]])  # [seed, task]
    assert aggregates.iqm(ours) == pytest.approx((0.2 + 0.4 + 0.5 + 0.7) / 4)
    assert aggregates.profile(ours, np.array([0.0, 0.5])).tolist() == [6 / 8, 3 / 8]
    # Against 0.2: a loss, a tie and two wins. Against 0.6: two wins and two losses.
    assert aggregates.improvement(ours, np.array([[0.2, 0.6]])) == pytest.approx((2.5 / 4 + 2 / 4) / 2)


def test_the_bootstrap_resamples_seeds_and_never_tasks():
    steady = np.tile([0.0, 0.1, 0.7, 1.0], (5, 1))
    assert aggregates.aggregate(aggregates.iqm, steady)[:3] == pytest.approx((0.4,) * 3)
    noisy = np.random.default_rng(0).normal(size=(50, 4))
    low, high = aggregates.interval(lambda scores: scores.mean(axis=(-2, -1)), noisy)
    assert high - low == pytest.approx(2 * 1.96 * noisy.std() / 200**0.5, rel=0.1)


def test_a_task_without_a_score_leaves_every_entrants_aggregate_and_is_named():
    baselines = {"ippo": {"search": ok(0.0, 0.0), "drift": ok(0.8, 0.8)}}
    outcomes = {"search": Outcome(status="unsupported", reason="too wide"), "drift": ok(0.5, 0.5)}
    comparison = Comparison("mine", outcomes, baselines, ["search", "drift"])
    (group,) = comparison.groups
    assert (group.iqm("mine").value, group.iqm("ippo").value) == (0.5, 0.8)
    table = report.score_table(comparison, group)
    assert "leaves out search" in table.note
    assert "only 1 of 6" in group.title
    assert "| mine | n/a | 0.50 |" in table.markdown()
    assert "| ippo | **0.00** | **0.80** |" in table.markdown()
    assert r"{ippo} & \textbf{0.00} & \textbf{0.80}" in table.latex()


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_the_solvers_policy_scores_1_and_stored_random_play_0(task, make_env):
    entry = task.env_entry(quick=True)
    few = {"pool_size": 1} if "test" in entry else {}  # a solution is of one problem
    env = make_env(task.env, **entry["settings"] | entry.get("test", {}) | few)
    family, game = family_of(env), env.unwrapped.game
    score = family.evaluate(family.optimal_policy(game, 700), env, episode=700, samples=8, seed=0)
    noise = 4 * np.nan_to_num(score.stderr) / (score.optimum - score.random)
    assert score.exact
    assert score.metrics()[task.curve_metric] == pytest.approx(1, abs=1e-6 + noise)
    random = reference.load_reference()[reference.RANDOM][task.name].scores
    assert abs(np.mean(random)) <= 1e-3 + 4.6 * np.std(random, ddof=1) / 5**0.5  # Student's t at 99%


def test_every_baseline_has_a_result_on_every_task_that_it_can_take():
    stored = reference.load_reference()
    assert list(stored) == list(reference.BASELINES)
    for name, outcomes in stored.items():
        takes_both = name in (reference.RANDOM, reference.RULE, *reference.DEEP)
        assert list(outcomes) == [
            task.name for task in protocol.chosen_tasks(None if takes_both else "fixed")
        ]
        assert all(one.seeds == [0, 1, 2, 3, 4] and one.code and one.versions for one in outcomes.values())


@pytest.mark.parametrize(
    ("baseline", "task"),
    [
        ("q-learning", "search"),
        ("multi-sarsa (paper)", "drift"),
        ("sarsa", "failure"),
        ("q-learning", "congestion"),
        ("q-learning", "bargain"),
        ("best-rule", "credit"),
        ("best-rule", "deception"),
        ("best-rule", "network"),
        ("best-rule", "hidden"),
    ],
)
def test_a_stored_result_has_not_drifted(baseline, task, tmp_path):
    """If this fails for a good reason, raise the protocol's version and run `servicezoo suite-reference`."""
    stored = reference.load_reference()[baseline][task]
    experiment = TASKS[task].experiment([{"use": stored.use, "name": "again", "settings": stored.settings}])
    results = bench({"experiments": [experiment]}, tmp_path, seeds=[1], workers=1, report=False)
    assert outcomes_of(results)["again"][task].scores == pytest.approx([stored.scores[1]], abs=1e-6)


def test_the_readme_and_the_manual_show_what_the_package_holds():
    shown = CliRunner().invoke(app, ["suite-reference", "--show"]).stdout
    assert shown.strip() in (ROOT / "README.md").read_text()
    rows = [
        line.split("|") for line in (ROOT / "docs" / "suite.md").read_text().splitlines() if "000 |" in line
    ]
    listed = [(row[1].strip(" `"), row[2].strip(), int(row[-2].replace(",", ""))) for row in rows]
    assert listed == [(task.name, task.capability, task.steps) for task in TASKS.values()]


def test_one_command_gives_a_users_agent_the_whole_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "my_agent.py", tmp_path)
    options = "--quick --tasks drift,deception --tune alpha=0.1,0.5 --workers 1 --out here --json"
    result = CliRunner().invoke(app, ["suite", "my_agent:MyAgent", *options.split()])
    assert result.exit_code == 0, result.output
    printed = json.loads(result.stdout)
    drift = printed["tasks"]["drift"]
    assert drift["score"] == pytest.approx(np.mean(drift["scores"]))
    assert drift["settings"]["alpha"] in (0.1, 0.5)
    assert list(drift["reference"]) == list(reference.BASELINES)
    every = sorted(drift["scores"] + printed["tasks"]["deception"]["scores"])
    assert printed["iqm"] == pytest.approx(np.mean(every[1:3]))
    page = Path("here/report.html").read_text()
    assert "0.02x budget" in page
    assert page.count("<img") == 5
    runs = json.loads(Path("here/tables/marl-eval.json").read_text())["servicezoo_fixed"]["drift"]
    assert [
        one["absolute_metrics"]["normalized_score"][0] for one in runs[printed["agent"]].values()
    ] == drift["scores"]


def test_a_refused_task_and_a_failed_one_are_marked_and_never_count_as_0(tmp_path):
    results = suite("q-learning", tmp_path / "a", tasks="drift,deception", **QUICKLY)
    assert (list(results.scores), list(results.missing), results.failed) == (["drift"], ["deception"], [])
    assert results.iqm == pytest.approx(results.scores["drift"])
    assert any("no score on deception" in text for text in results.departures)

    def train(envs, budget, report):
        raise RuntimeError("no luck")

    results = suite(train, tmp_path / "b", tasks="drift", **QUICKLY)
    assert (results.scores, results.failed) == ({}, ["drift"])
    assert "no luck" in results.missing["drift"]
    assert np.isnan(results.iqm)


def test_a_last_policy_does_not_stand_for_the_earlier_ones(tmp_path):
    def train(envs, budget, report):
        envs.reset()
        for _ in range(budget // envs.num_envs):
            envs.step(envs.action_masks().argmax(axis=-1))
        report(family_of(envs).solution(envs.game).policy)

    results = suite(train, tmp_path, tasks="drift,search", **QUICKLY)
    assert "each tenth of its budget" in results.missing["drift"]
    assert results.scores == pytest.approx({"search": 1})
    np.testing.assert_allclose(results.comparison.outcomes["search"].curves, [[0] * 8 + [1] * 2] * 2)


def test_tuning_never_meets_a_reported_seed_or_a_test_problem():
    assert not set(protocol.TUNING_SEEDS) & set(range(protocol.SEEDS))
    for task in protocol.chosen_tasks("unseen"):
        entry = task.env_entry()
        assert entry["validation"]["problem_seed"] != entry["test"]["problem_seed"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tasks": "drfit"}, "drift"), ({"tasks": []}, "at least one"), ({"scale": 0}, "scale")],
)
def test_a_bad_request_names_its_cause(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        suite("q-learning", tmp_path, **options)
