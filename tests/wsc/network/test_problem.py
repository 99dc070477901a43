import json
import pathlib

import numpy as np
import pandas as pd
import pettingzoo
import pytest

import wsc_envs
from wsc_envs import Catalog, network, workflows
from wsc_envs.network.sites import as_delays

CATALOG = """name,task,site,cost
a1,fetch,EU,1
a2,fetch,us,2
b1,$parse$,us,1
b2,$parse$,eu,5
c1,store,asia,3
"""
DELAYS = "site,eu,us,asia\neu,0,80,200\nus,80,0,150.5\nasia,200,150.5,0\n"
TABLE = [[0, 80, 200], [80, 0, 150.5], [200, 150.5, 0]]


def make(**settings):
    return pettingzoo.make("parallel", "wsc/network-v0", **settings)


@pytest.fixture
def own(tmp_path):
    names, sizes = ["fetch", "$parse$", "store"], {"raw": 2000, "index": 1000, "clean": 1000}
    reads, writes = [[], ["raw", "index"], ["clean"]], [["raw", "index"], ["clean"], []]
    tasks = [
        {"id": name, "parents": names[at - 1 : at] if at else [], "children": []}
        | {"inputFiles": reads[at], "outputFiles": writes[at]}
        for at, name in enumerate(names)
    ]
    files = [{"id": name, "sizeInBytes": size} for name, size in sizes.items()]
    flow = {
        "name": "etl",
        "schemaVersion": "1.5",
        "workflow": {"specification": {"tasks": tasks, "files": files}},
    }
    texts = {"workflow": json.dumps(flow), "catalog": CATALOG, "delays": DELAYS}
    paths = {key: tmp_path / f"{key}.{'json' if key == 'workflow' else 'csv'}" for key in texts}
    for key, path in paths.items():
        path.write_text(texts[key])
    return paths | {"weights": {"cost": -1}}


def test_a_users_workflow_catalog_and_delays(own):
    env = make(**own, render_mode="rgb_array")
    problem = env.game.problem
    assert (problem.data.tolist(), problem.delays.table.tolist(), problem.notes) == ([3000, 1000], TABLE, ())
    assert problem.transfer_weight == pytest.approx(1 / (2000 * 200))
    best = wsc_envs.solve(problem)
    assert best.composition.sites == {"fetch": "us", "$parse$": "us", "store": "asia"}
    assert best.quality == pytest.approx(-(1 + 0 + 2) / 4 - 1000 * 150.5 / (2000 * 200))
    assert wsc_envs.solve(make(**own, transfer_weight=0).game.problem).composition.services["fetch"] == "a1"
    env.reset(seed=0)
    assert env.render().shape == (400, 700, 3)


def test_the_units_of_delays_do_not_matter():
    values = [
        network.random_network_problem(6, delays=np.array(TABLE) * unit).value([0] * 6) for unit in (1, 1e-3)
    ]
    assert values[0] == pytest.approx(values[1])


def test_what_was_assumed_is_noted():
    flow = workflows.Sequence("a", workflows.Loop("b", 3))
    notes = " ".join(network.random_network_problem(workflow=flow, delays=TABLE).notes)
    assert all(part in notes for part in ("where each service runs", "no sizes", "counts once"))
    partly = workflows.Dag("abc", [("a", "b", 10), ("b", "c"), ("a", "c", 30)])
    problem = network.random_network_problem(workflow=partly)
    assert (sorted(problem.data), "1 edge" in problem.notes[0]) == ([10, 20, 30], True)


def test_a_generated_task_has_one_or_two_parents_among_the_six_before_it():
    problem = network.random_network_problem(500)
    assert set(np.bincount(problem.edges[:, 1])[1:]) == {1, 2}
    assert set(problem.edges[:, 1] - problem.edges[:, 0]) == {1, 2, 3, 4, 5, 6}
    assert len(np.unique(problem.edges, axis=0)) == len(problem.edges)
    assert problem.transfer_weight == pytest.approx(1)


@pytest.mark.parametrize(
    "text",
    [
        DELAYS,
        "Round trips\n\n;EU;US;Asia\neu;0;80;200\nus;80;0;150,5\nasia;200;150,5;0\n",
        ",eu,us,asia\neu,-,80 ms,200 ms\nus,,-,150.5 ms\nasia,,,-\n",
        "eu\tus\tasia\n0\t80\t200\n80\t0\t150.5\n200\t150.5\t0\n",
        "from,to,delay (ms)\neu,us,80\nasia,eu,200\nus,asia,150.5\nus,eu,80\n",
        "eu,us,80\neu,asia,200\nus,asia,150.5\n",
        ",0,1,2\n0,0,80,200\n1,80,0,150.5\n2,200,150.5,0\n",
        "from,to,ms\n0,1,80\n0,2,200\n1,2,150.5\n",
        "0,80,200\n80,0,150.5\n200,150.5,0\n",
    ],
)
def test_delays_as_people_save_them(text, tmp_path):
    (tmp_path / "delays.csv").write_text(text)
    sites, table = as_delays(tmp_path / "delays.csv")
    assert table.tolist() == TABLE
    assert [site.lower() for site in sites] == (["eu", "us", "asia"] if "us" in text else ["0", "1", "2"])


def test_delays_by_name_do_not_depend_on_their_order():
    frame = pd.DataFrame(TABLE, ["eu", "us", "asia"], ["eu", "us", "asia"])
    pairs = {("eu", "us"): 80, ("asia", "us"): 150.5, ("eu", "asia"): 200}
    for delays in map(as_delays, (frame[["asia", "eu", "us"]], pairs)):
        order = delays.numbers(["eu", "us", "asia"])
        assert delays.table[np.ix_(order, order)].tolist() == TABLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DELAYS.replace("us,80", "us,81"), "delays.csv: .*asymmetric: 80 from 'eu' to 'us', but 81"),
        (DELAYS.replace("80", "-80"), "from 'eu' to 'us' is negative"),
        (DELAYS.replace("us,80", "us,slow"), "line 3: the delay 'slow'"),
        ("eu,us,80\nus,asia,150\n", "no delay between 'eu' and 'asia'"),
        ("eu,us,80\neu,us,90\n", "given twice"),
        (DELAYS.replace("\nus,", "\nusa,"), "line 3 begins with 'usa', which heads no column"),
        ("", "not a table of delays"),
    ],
)
def test_a_bad_file_of_delays_is_named(text, message, tmp_path):
    (tmp_path / "delays.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        make(delays=tmp_path / "delays.csv")


def placed(*sites):
    catalog = Catalog({"cost": range(len(sites))}, sites=sites)
    return {"catalog": catalog, "weights": {"cost": -1}, "n_tasks": 2, "n_services": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_tasks": 1}, "n_tasks must be at least 2"),
        ({"n_tasks": 10**9}, "n_tasks must be at most 5,000"),
        ({"n_services": 10**9}, "n_services, for 24 tasks, must be at most"),
        ({"n_sites": 10**9}, "n_sites must be at most 1,000"),
        ({"n_tasks": 5000, "pool": "train", "pool_size": 10_000}, "Lower pool_size"),
        ({"rounds": 0}, "rounds must be at least 1"),
        ({"n_agents": 4}, "set n_tasks"),
        ({"pool_size": 4}, "needs pool"),
        ({"round": 1}, "Did you mean 'rounds'"),
        ({"delays": [[0, 1, 2], [1, 0, 2]]}, "square"),
        ({"delays": [[0, np.nan], [np.nan, 0]]}, "not a finite number"),
        ({"delays": TABLE, "sites": ["eu", "us"]}, "2 sites, but delays has 3 rows"),
        ({"delays": TABLE, "n_sites": 3}, "n_sites cannot be set"),
        ({"sites": ["eu", "EU"]}, "each once"),
        (placed("eu", "us", "usa") | {"sites": ["eu", "us"]}, "unknown site 'usa'. Did you mean 'us'"),
        (placed("eu", ""), "has no site"),
        (placed("eu", "us") | {"n_services": 2}, "made-up ones would have no site"),
        ({"transfer_weight": -1}, "transfer_weight must be at least 0"),
        ({"problem": network.random_network_problem(2), "n_tasks": 2}, "n_tasks cannot be set"),
    ],
)
def test_bad_input_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


def test_a_problem_saves_and_loads(own, tmp_path):
    stored = pathlib.Path(__file__).parent / "data" / "network-problem-v1.npz"
    for number, env in enumerate([make(n_tasks=7), make(**own)]):
        env.game.problem.save(tmp_path / f"{number}.npz")
        twin = make(problem=tmp_path / f"{number}.npz").game
        assert (twin.fingerprint(), twin.problem.summary()) == (
            env.game.fingerprint(),
            env.game.problem.summary(),
        )
    assert make(problem=stored).game.fingerprint() == env.game.fingerprint()
    assert wsc_envs.solve(network.load_network_problem(stored)).composition.services["$parse$"] == "b1"


@pytest.mark.parametrize("name", ["edges", "sites", "counts", "delays", "data", "values"])
def test_a_damaged_file_never_reaches_compiled_code(name, tmp_path):
    network.random_network_problem(4).save(tmp_path / "good.npz")
    arrays = dict(np.load(tmp_path / "good.npz"))
    for number, damaged in enumerate([arrays[name] * np.nan, arrays[name][:-1], arrays[name].sum()]):
        np.savez(tmp_path / f"{number}.npz", **arrays | {name: damaged})
        with pytest.raises(ValueError, match=f"{number}.npz"):
            network.load_network_problem(tmp_path / f"{number}.npz")
