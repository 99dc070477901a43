import json
import pathlib

import numpy as np
import pettingzoo
import pytest

import wsc_envs
from wsc_envs import Problem, Scenario, Service
from wsc_envs.graphs.model.graph import Graph

SAMPLE = pathlib.Path(__file__).parent / "data" / "problem-v1.json"


@pytest.mark.parametrize("generator", [wsc_envs.random_problem, wsc_envs.deceptive_problem])
@pytest.mark.parametrize("seed", range(20))
def test_generated_graphs_are_layered(generator, seed):
    n_services = 1 + seed % 4 + 2 * (generator is wsc_envs.deceptive_problem)
    graph = generator(4 + seed, n_services, seed=seed, slip=seed % 3 / 4).graph
    assert graph.counts.tolist() == [n_services] * (3 + seed) + [0]
    assert (graph.depths[:, 0] == graph.depths[:, 1]).all()
    assert set(np.bincount(graph.depths[:, 0])) <= {1, 2, 3}
    assert [sum(route.values()) for route in graph.routes] == pytest.approx([1] * len(graph.routes))


def test_a_catalog_with_tasks_is_used_as_it_is():
    catalog = wsc_envs.Catalog(
        {"cost": [4, 1, 2, 3]}, names="w x y z".split(), tasks=["pay", "end", "pay", "end"]
    )
    problem = wsc_envs.random_problem(catalog=catalog, weights={"cost": -1})
    assert problem.graph.nodes == ("pay", "end", "end_")
    assert list(wsc_envs.solve(problem).services) == ["y", "x"]
    with pytest.raises(ValueError, match="task column fixes the graph"):
        wsc_envs.random_problem(10, catalog=catalog, weights={"cost": -1})


def test_a_version_1_file_opens():
    best = wsc_envs.solve(wsc_envs.load_problem(SAMPLE))
    time, cost = 100 + 0.25 * 300 + 100, 3 + 0.25 * 2 + 5
    assert best.quality == pytest.approx(-0.5 * time / 200 - 0.5 * cost / 4)
    assert list(best.services) == ["card", "courier"]


def test_saved_files_of_each_version_open_whole():
    old, new = (
        wsc_envs.load_problem(SAMPLE.with_name(f"problem-{name}.json")) for name in ("v1-saved", "v2")
    )
    assert wsc_envs.solve(old, episode=600).quality == pytest.approx(-2.6406498168404027)
    assert wsc_envs.parallel_env(old).game.fingerprint() == "5dcc8b8635565d26"  # which its checkpoints hold
    assert (new.shift, dict(new.kinds), new.scenario) == (
        1.5,
        {"availability": "min"},
        Scenario(churn=0.2, seed=5),
    )


def test_the_order_of_a_services_targets_does_not_matter(tmp_path):
    (tmp_path / "p.json").write_text(
        SAMPLE.read_text().replace('"ship": 0.75, "check": 0.25', '"check": 0.25, "ship": 0.75')
    )
    games = [wsc_envs.single_env(wsc_envs.load_problem(path)).game for path in (SAMPLE, tmp_path / "p.json")]
    assert games[0].fingerprint() == games[1].fingerprint()


@pytest.mark.parametrize(
    "problem",
    [
        lambda: wsc_envs.random_problem(12, 4, slip=0.3, scenario=Scenario(churn=0.2, failures=True, seed=3)),
        lambda: wsc_envs.deceptive_problem(
            9, 5, scenario=Scenario(replay=wsc_envs.Measurements([[1, 2], [3, -1]]))
        ),
        lambda: wsc_envs.vacation_problem(scenario=Scenario(fluctuation=0.5, fluctuation_window=(3, 9))),
    ],
)
def test_saving_and_loading_changes_nothing(problem, tmp_path):
    problem, path = problem(), tmp_path / "problem.json"
    problem.save(path)
    loaded = wsc_envs.load_problem(path)
    assert (
        wsc_envs.parallel_env(loaded).game.fingerprint() == wsc_envs.parallel_env(problem).game.fingerprint()
    )
    assert loaded.services.names.tolist() == problem.services.names.tolist()
    assert loaded.summary() == problem.summary()
    with pytest.raises(FileExistsError):
        problem.save(path)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d["services"][2].update(to="order"), "cycle (order|check) -> "),
        (lambda d: d["terminals"].append("lost"), "terminal node 'lost' is unreachable"),
        (lambda d: d["services"][3].update(to="dnoe"), "'courier' leads to 'dnoe'"),
        (lambda d: d["terminals"].append("ship"), "'ship' is terminal but has services"),
        (
            lambda d: d["services"][0]["qos"].update(cost=float("nan")),
            "services 1, qos, cost: should be a finite number",
        ),
        (
            lambda d: d["services"][0]["qos"].update(cost="3"),
            "services 1, qos, cost: should be a valid number",
        ),
        (lambda d: d["services"][0]["qos"].update(cost=10**400), "cost: should be a valid number"),
        (lambda d: d["services"][1]["qos"].pop("cost"), "'invoice' has"),
        (lambda d: d["services"][0]["to"].update(ship=0.5), "add up to 0.75"),
        (lambda d: d["services"][1].pop("node"), "services 2, node: this key is required"),
        (lambda d: d["weights"].update(cots=1), "unknown attribute 'cots'. Did you mean 'cost'"),
        (lambda d: d.pop("weights"), "default weights need"),
        (lambda d: d.update(terminal=[]), "Did you mean 'terminals'"),
        (lambda d: d.update(scenario={"noise": 5}), "noise must be at most 1"),
        (lambda d: d.update(scenario={"failures": True}), "failures needs availability"),
        (lambda d: d.update(scenario={"replay": "elsewhere.txt"}), "replay: should be a valid dictionary"),
        (lambda d: d.update(version=3), "format version 3"),
    ],
)
def test_a_bad_file_names_its_fault(edit, message, tmp_path):
    data = json.loads(SAMPLE.read_text())
    edit(data)
    (tmp_path / "bad.json").write_text(json.dumps(data))
    with pytest.raises(ValueError, match=f"bad.json.*{message}"):
        wsc_envs.load_problem(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_agents": 0}, "n_agents must be at least 1"),
        ({"n_state": 5}, "Did you mean 'n_states'"),
        ({"n_states": 10**5, "n_services": 10**6}, "past the limit"),
        ({"reward": "teem"}, "Did you mean 'team'"),
        ({"problem": SAMPLE, "n_states": 5}, "cannot go with a problem"),
        ({"pool": "train", "pool_size": 2}, "cannot have a scenario"),
    ],
)
def test_a_bad_setting_names_its_fault(settings, message):
    with pytest.raises(ValueError, match=message):
        pettingzoo.make("parallel", "wsc/dynamic-v0", **settings)


def test_names_stay_text_in_displays():
    name = "<b>$\\broken{$\x1b[2J"
    problem = Problem.from_services(
        [Service(name, name, "z", {"cost": 1})], name, ["z"], weights={"cost": -1}
    )
    best, env = wsc_envs.solve(problem), wsc_envs.single_env(problem, render_mode="ansi")
    env.reset()
    assert "\x1b" not in env.render()
    assert "&lt;b&gt;$" in best._repr_html_()
    best.services.plot(name[:-4]).canvas.draw()  # raises if the name is read as mathematics


def test_a_problem_cannot_be_edited_behind_its_tables(by_hand):
    workflow = wsc_envs.workflows.random_workflow_problem()
    with pytest.raises(TypeError):
        by_hand.weights["response_time"] = -5
    with pytest.raises(ValueError, match="read-only"):
        workflow.weights[0] = 5
    for problem, field in ((by_hand, "scenario"), (workflow, "sla")):
        with pytest.raises(AttributeError, match="never changes"):
            setattr(problem, field, None)


@pytest.mark.parametrize(
    ("counts", "routes", "route"),
    [
        ([5, 0], [{1: 1.0}], [0, 0]),
        ([1, 0], [{1: 1.0}], [1]),
        ([1, 0], [{2: 1.0}], [0]),
        ([1, 0], [{1: 0.5}], [0]),
    ],
)
def test_a_graph_that_does_not_add_up_is_refused(counts, routes, route):
    with pytest.raises(ValueError, match="route"):
        Graph(["a", "b"], 0, counts, routes, route)


def test_a_task_column_ignores_case_and_leaves_nothing_to_draw():
    catalog = wsc_envs.Catalog({"cost": [4, 1, 2, 3]}, tasks=["Pay", "pay", "ship", "Ship"])
    settings = {"catalog": catalog, "weights": {"cost": -1}}
    assert wsc_envs.random_problem(**settings).graph.counts.tolist() == [2, 2, 0]
    with pytest.raises(ValueError, match="cannot fill a pool"):
        wsc_envs.problem_pool(wsc_envs.random_problem, "test", **settings)
    with pytest.raises(ValueError, match="leave out their number"):
        wsc_envs.vacation_problem(50, **settings)
    with pytest.warns(UserWarning, match="no task 'ship'"):
        wsc_envs.workflows.WorkflowProblem(wsc_envs.workflows.Sequence("pay"), catalog)


def test_seeking_the_slowest_service_draws_a_warning():
    with pytest.warns(UserWarning, match="highest response_time"):
        wsc_envs.random_problem(3, 2, weights={"response_time": 1})


def test_problem_seed_decides_a_presets_changes_to_your_own_problem(by_hand):
    envs = [
        pettingzoo.make("parallel", "wsc/dynamic-v0", problem=by_hand, problem_seed=seed) for seed in (0, 1)
    ]
    assert not np.array_equal(envs[0].game.masks, envs[1].game.masks)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Name,Latency,Cost\na,1,free\nb,2,free\nc,3,4\n", "line 2.*free"),
        ("ID,Name,Cost\n1,a,1\n2,b,2\n,Total,3\n", "line 4.*summary"),
        ("Name,Cost\na,1\nb,2\n,3\n", "line 4.*no name"),
        ("Name,Availability (%)\na,99.5\nb,995\n", "line 3.*above 100%"),
    ],
)
def test_a_catalog_that_would_mislead_the_solver_is_refused(text, message, tmp_path):
    (tmp_path / "services.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        wsc_envs.load_catalog(tmp_path / "services.csv")
