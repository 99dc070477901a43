"""Reports, and the verdicts on the papers' claims."""

import csv
import html
import json
import re
import types

import pandas
import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from servicezoo_bench import bench, reproduce
from servicezoo_bench.cli import app
from servicezoo_bench.market_experiment import run_experiment
from servicezoo_bench.papers import verdicts, wsc
from servicezoo_bench.reporting import sections
from servicezoo_bench.sweep.spec import find_spec, read_spec

NAME = r"=1+1 <script>x</script> $\frac$ & 5% _a_ | [b](c) #{~^} ../"
STEADY, NOISY = [1.1, 1.2, 1.3, 1.2, 1.2], [0.5, 1.2, 1.9, 0.4, 2.0]


def test_names_stay_text_in_every_output(tmp_path, small_spec):
    learners = [{"use": "q-learning", "name": NAME}, {"use": "greedy", "name": "@other"}, "sarsa"]
    envs = [small_spec()["envs"][0] | {"name": name} for name in ("+" + NAME, "deviation")]
    spec = small_spec(title=NAME, name=NAME, about=NAME, envs=envs, learners=learners, compare=NAME)
    results = bench(spec, tmp_path, workers=1)
    for page in (tmp_path / "report.html").read_text(), results._repr_html_():
        assert "<script" not in page
        assert f"<td>{html.escape(NAME)}</td>" in page
        assert not re.search(r'(src|href)="(?!data:|#)', page)
    rendered = MarkdownIt().enable("table").render((tmp_path / "report.md").read_text())
    assert f"<td>{html.escape(NAME)}</td>" in rendered
    assert f"<h1>{html.escape(NAME)}</h1>" in rendered
    for path in tmp_path.rglob("*.csv"):
        for cell in (cell for row in csv.reader(path.read_text().splitlines()) for cell in row):
            assert not cell.startswith(("=", "+", "@")), path
    for path in tmp_path.glob("tables/*.tex"):
        for line in path.read_text().splitlines()[4:-2]:
            assert not re.search(r"[\\$%#_~^<>|]", re.sub(r"\\[&%$#_{}]|\\text[a-z]+\{\}|\\\\$", "", line))
    assert sorted(path.read_bytes()[:4] for path in tmp_path.glob("figures/*")) == [b"%PDF", b"\x89PNG"]


def test_tables_hold_the_runs_means_and_a_new_report_replaces_the_old(tmp_path, small_spec):
    spec = small_spec(learners=["q-learning", "greedy"], seeds=4, episodes=2, compare="greedy")
    runs = bench(spec, tmp_path, workers=1).runs.pivot(index="seed", columns="learner", values="deviation")
    table = pandas.read_csv(tmp_path / "tables" / "1-results.csv", index_col="learner")
    assert table["deviation"].to_dict() == pytest.approx(runs.mean().to_dict())
    assert table["deviation, IQM"].to_dict() == pytest.approx(runs.median().to_dict())  # of four values
    compared = pandas.read_csv(tmp_path / "tables" / "1-results-compared.csv")
    assert compared["difference in deviation"][0] == pytest.approx(
        (runs["q-learning"] - runs["greedy"]).mean()
    )
    (tmp_path / "tables" / "mine.txt").touch()
    bench(small_spec(), tmp_path, workers=1, report=False)
    assert [path.name for path in tmp_path.glob("[tf]*/*")] == ["mine.txt"]


def tables(results):
    return {table.name: table.frame() for part in sections(results) for table in part.tables}


def test_a_smaller_budget_is_named_and_has_no_regret(sweep):
    results = sweep(learners=["multi-sarsa", {"use": "random-agent", "budget_share": 0.1}], episodes=300)
    table = tables(results)["1-results"].set_index("learner")
    assert table.index.tolist() == ["multi-sarsa", "random-agent (30 episodes)"]
    assert table["regret"].isna().tolist() == [False, True]
    assert results.runs["budget"].tolist() == [300, 300, 30, 30]
    assert "Budget: 300 episodes, but for" in sections(results)[0].text


@pytest.mark.parametrize("metrics", [[], ["optimality", "deviation"]])
def test_an_env_of_another_family_changes_no_comparison(sweep, small_spec, metrics):
    spec = {
        "learners": ["q-learning", "random-agent"],
        "compare": "q-learning",
        "seeds": 5,
        "metrics": metrics,
    }
    alone = tables(sweep(**spec))["1-results-compared"]
    both = tables(sweep(**spec, envs=[*small_spec()["envs"], "wsc/sla-v0"]))
    assert alone["reading"].tolist() == ["higher"]
    assert both["1-results-compared"].iloc[:1].equals(alone)
    compared = pandas.concat(table for name, table in both.items() if name.endswith("compared"))
    assert compared["seeds"].tolist() == ["5", "5"]


def test_a_run_that_never_converged_has_no_time_to_converge(sweep):
    results = sweep(learners=["q-learning", "sarsa"], metrics=["episodes_to_converge"], compare="sarsa")
    assert results.runs["converged"].tolist() == [0] * 4
    assert results.runs["episodes_to_converge"].isna().all()
    main, compared = sections(results)[0].tables
    assert main.text_rows()[0][4:] == ["n/a (0% converged)", "n/a (0% converged)", "0%"]
    assert compared.rows[0][-1] == "not comparable"


def test_a_grid_that_changes_nothing_is_pointed_out(project, sweep, recwarn):
    sweep(learners=[{"use": "q-learning", "grid": {"epsilon": [0.1, 0.9]}}])
    assert not [one for one in recwarn if "exactly the same" in str(one.message)]
    with pytest.warns(UserWarning, match="fails_on=8' and .*fails_on=9' on .* exactly the same"):
        results = sweep(learners=[{"use": "my_agent:Agent", "grid": {"fails_on": [8, 9]}}])
    assert sections(results)[0].title == "Points of a grid that do not differ"
    envs = [{"id": "wsc/vacation-v0", "grid": {"reward": ["team", "individual"]}}]
    with pytest.warns(UserWarning, match="reward=team' and .*reward=individual' scored exactly the same"):
        sweep(envs=envs, learners=[{"use": "multi-sarsa", "settings": {"own_reward": True}}])


@pytest.mark.parametrize(
    ("values", "rule", "verdict"),
    [
        (STEADY, verdicts.above(1), "holds"),
        (NOISY, verdicts.above(1), "does not hold"),
        (STEADY, verdicts.within(0.9, 1.4), "holds"),
        (NOISY, verdicts.within(0.9, 1.4), "does not hold"),
        (STEADY, verdicts.below(1.4), "holds"),
        (NOISY, verdicts.below(1.4), "does not hold"),
        (STEADY[:4], verdicts.above(1), "too few seeds"),
        ([], verdicts.above(1), "not comparable"),
        (STEADY, verdicts.incomparable("another measure"), "not comparable"),
    ],
)
def test_a_verdict_is_about_the_whole_interval(values, rule, verdict):
    assert verdicts.judge(values, rule, ".2f").verdict == verdict


def test_runs_that_never_converged_are_compared_only_where_that_is_a_bound():
    def runs(episodes, converged):
        return pandas.DataFrame({"episodes": [episodes] * 3, "converged": converged}).eval(
            "episodes_to_converge = episodes.where(converged == 1)", engine="python"
        )

    assert wsc.slower(runs(200, 0), runs(100, 1)).tolist() == [2, 2, 2]
    assert wsc.slower(runs(100, 1), runs(100, 1)).tolist() == [1, 1, 1]
    assert wsc.slower(runs(200, 0), runs(200, 0)).empty
    assert wsc.slower(runs(200, 1), runs(50, 0)).empty  # the second was only stopped sooner
    assert wsc.slower(runs(200, 0), runs(100, [1, 0, 0])).empty
    assert wsc.as_soon(runs(200, 0), runs(190, 1)).empty
    assert wsc.as_soon(runs(200, 1), runs(190, 1)).size == wsc.as_soon(runs(200, 0), runs(100, 1)).size == 3


def test_a_run_stopped_before_the_other_form_converged_is_no_evidence():
    rows = [
        (0, "short", 50, 50, 0),
        (0, "long", 200, 100, 1),
        (1, "short", 50, 50, 0),
        (1, "long", 200, 40, 1),
    ]
    runs = pandas.DataFrame(
        rows, columns=["seed", "learner", "episodes", "episodes_to_converge", "converged"]
    )
    results = types.SimpleNamespace(select=lambda _: runs.assign(env="one").set_index("seed"))
    assert wsc.Evidence(results, "short").share_converged("any").dropna().to_dict() == {1: 0}
    assert wsc.Evidence(results, "long").share_converged("any").to_dict() == {0: 1, 1: 1}


@pytest.mark.filterwarnings("ignore:.*scored exactly the same")  # the short form ends before the fluctuation
def test_every_composition_claim_finds_its_runs(tmp_path):
    spec = read_spec(find_spec("wsc"))
    spec["experiments"] = [one for one in spec["experiments"] if one["name"].startswith("Fig.")]
    spec["quick"] = {"episodes": 4, "evaluations": 1}
    for experiment in spec["experiments"]:  # small, in a size that it does not vary
        (env,) = experiment["envs"] = [
            {"id": one} if isinstance(one, str) else one for one in experiment["envs"]
        ]
        env["settings"] = {"n_states": 10} if "n_services" in env.get("grid", ()) else {"n_services": 20}
    results = bench(spec, tmp_path, workers=1, quick=True, report=False)
    assert results.failed.empty
    for learner in wsc.FORMS.values():
        for claim in wsc.CLAIMS:
            is_about_time = claim.measure.startswith("episodes to converge")
            assert len(claim.values(wsc.Evidence(results, learner))) == (0 if is_about_time else 2), (
                claim.claim
            )
    claims = sections(results)[-1].tables[0].frame().set_index("claim")
    assert claims.loc["12 agents earn more than 4", "joint"] > 2
    assert claims.loc["It converges under any fluctuation", "factored"] == 0
    assert set(claims["verdict, joint"]) == {"too few seeds", "not comparable", ""}


def test_the_market_reproduction(tmp_path):
    options = ["reproduce", "ipa", "--quick", "--workers", "1", "--out", str(tmp_path), "--json"]
    printed = json.loads(CliRunner().invoke(app, options, catch_exceptions=False).stdout)
    consistent, modest, *_ = printed["claims"]
    assert consistent["ours"] > 0.5 > abs(consistent["before training"])
    assert modest["before training"] == pytest.approx(5, abs=0.5)  # uniform demands, which pass its bar
    assert len(pandas.read_csv(tmp_path / "tables" / "pairs.csv")) == 49
    assert {path.stem for path in tmp_path.glob("figures/*.pdf")} == {
        "demand-functions",
        "utilities",
        "welfare",
    }
    runs = pandas.read_csv(tmp_path / "results.csv")
    direct = run_experiment(episodes=int(runs["episodes"][1]), seed=1)
    assert runs["quality"][1] == pytest.approx(direct.pairings()["learners"].usw)
    with pytest.raises(ValueError, match="no catalog"):
        reproduce("ipa", tmp_path, catalog="services.csv")
