"""What is timed, and beside which peers."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple


class Case(NamedTuple):
    module: str
    function: str
    arguments: str  # JSON


class Row(NamedTuple):
    name: str
    ours: Case
    peers: dict[str, Case]  # the ratio is to the fastest
    agents: int = 0  # agent steps to an env step; 0 where the unit is a call


def case(name: str, /, **arguments: Any) -> Case:
    return Case(*name.split("."), json.dumps(arguments, sort_keys=True))  # type: ignore[call-arg]


TEAM, MARKET, SLA = "wsc/team-v0", "ipa/market-v0", "wsc/sla-v0"
MARKETPLACE, NETWORK = "wsc/marketplace-v0", "wsc/network-v0"
GRAPHS: dict[str, Any] = {
    "10 x 10": {"n_states": 10, "n_services": 10},
    "100 x 1,000": {"n_states": 100, "n_services": 1000},
    "1,000 x 1,000": {"n_states": 1000, "n_services": 1000},
}
PRESETS = [f"wsc/{name}-v0" for name in ("vacation", "dynamic", "unreliable", "deceptive", "congestion")]
SCALED: list[tuple[str, str, Any, int]] = [
    (MARKETPLACE, "24 clients", {"n_agents": 24}, 24),
    (MARKETPLACE, "240 clients", {"n_agents": 240, "n_services": 100}, 240),
    (NETWORK, "24 tasks", {"n_tasks": 24}, 24),
    (NETWORK, "240 tasks", {"n_tasks": 240}, 240),
]
# (label, id, settings, agents); the sizes are small, the paper's or the default, and 10x.
TEAMS: list[tuple[str, str, Any, int]] = [
    *((f"{TEAM} {label}", TEAM, size, 4) for label, size in GRAPHS.items()),
    *((name, name, {}, 4) for name in PRESETS),
    *((name, name, {}, 2) for name in (SLA, MARKET, "ipa/asymmetric-v0", "ipa/multi_resource-v0")),
    (f"{SLA} 80 tasks", SLA, {"n_tasks": 80}, 2),
    (f"{MARKET} 20 clients", MARKET, {"n_clients": 20}, 20),
    *((f"{name}, {size}", name, settings, agents) for name, size, settings, agents in SCALED),
]
SINGLES: list[tuple[str, str, Any, int]] = [
    *((f"wsc/Composition-v0 {label}", "wsc/Composition-v0", size, 1) for label, size in GRAPHS.items()),
    ("wsc/Workflow-v0", "wsc/Workflow-v0", {}, 1),
    ("wsc/Workflow-v0 80 tasks", "wsc/Workflow-v0", {"n_tasks": 80}, 1),
    ("ipa/Bidder-v0", "ipa/Bidder-v0", {}, 1),
    ("ipa/Bidder-v0 20 clients", "ipa/Bidder-v0", {"n_clients": 20}, 1),
]
LEARNERS = ("multi-sarsa", "multi-q", "sarsa", "q-learning", "prioritized-sweeping", "random-agent")


def dicts() -> Iterator[Row]:
    bare = {"only the dicts": case("env_cases.only_dicts")}
    yield Row(TEAM, case("env_cases.one_env", env_id=TEAM, **GRAPHS["100 x 1,000"]), bare, 4)
    for function, kind in (("one_env", ""), ("aec", ", AEC")):
        rps = {"PettingZoo rps": case(f"env_cases.{function}", env_id="classic/rps-v2")}
        for label, env_id, settings, agents in TEAMS:
            ours = case(f"env_cases.{function}", env_id=env_id, **settings)
            yield Row(label + kind, ours, rps, agents)


def single() -> Iterator[Row]:
    lake = {"FrozenLake": case("env_cases.one_env", env_id="FrozenLake-v1")}
    for label, env_id, settings, agents in SINGLES:
        yield Row(label, case("env_cases.one_env", env_id=env_id, **settings), lake, agents)


def vector() -> Iterator[Row]:
    for n_envs in (64, 1024, 16384):
        peers = {
            "EnvPool FrozenLake": case("peers.envpool_frozen_lake", n_envs=n_envs),
            "gymnax FourRooms": case("peers.gymnax_four_rooms", n_envs=n_envs, scan=False),
            "gymnax FourRooms, scanned": case("peers.gymnax_four_rooms", n_envs=n_envs, scan=True),
            "NumPy CartPole": case("env_cases.vector", env_id="CartPole-v1", n_envs=n_envs),
        }
        for label, env_id, settings, agents in SINGLES + (TEAMS if n_envs == 1024 else []):
            ours = case("env_cases.vector", env_id=env_id, n_envs=n_envs, **settings)
            yield Row(f"{label}, {n_envs:,} envs", ours, peers, agents)


def whole_step() -> Iterator[Row]:
    ids = [
        TEAM,
        *PRESETS,
        SLA,
        MARKETPLACE,
        "wsc/hidden_qos-v0",
        NETWORK,
        "wsc/Composition-v0",
        "wsc/Workflow-v0",
    ]
    views = dict.fromkeys(ids, ("index", "flat", "candidates"))
    markets = MARKET, "ipa/asymmetric-v0", "ipa/multi_resource-v0", "ipa/Bidder-v0"
    views |= dict.fromkeys(markets, ("index", "flat", "price", "normalized"))
    for n_envs in (64, 1024, 16384):
        cart_pole = {"NumPy CartPole": case("env_cases.vector", env_id="CartPole-v1", n_envs=n_envs)}
        spread, coins, riddle = (
            case("peers.jaxmarl_scanned", name=name, n_envs=n_envs)
            for name in ("MPE_simple_spread_v3", "coin_game", "switch_riddle")
        )
        for name, peer in {"MPE spread": spread, "coin game": coins, "switch riddle": riddle}.items():
            yield Row(f"JaxMARL's {name}, {n_envs:,} envs", peer, {}, 1)
        jaxmarl = {"JaxMARL's MPE spread": spread, "JaxMARL's coin game": coins}
        for env_id, offered in views.items():
            for view in offered:
                ours = case("env_cases.whole_step", env_id=env_id, n_envs=n_envs, view=view)
                yield Row(
                    f"{env_id}, {view}, {n_envs:,} envs", ours, cart_pole if view == "index" else jaxmarl, 1
                )


def sb3() -> Iterator[Row]:
    for env_id, agents in ((TEAM, 4), ("wsc/deceptive-v0", 4), (SLA, 2), (MARKET, 2)):
        ours, peer = (case(f"env_cases.{route}", env_id=env_id, n_envs=64) for route in ("sb3", "supersuit"))
        yield Row(f"{env_id}, 64 envs", ours, {"SuperSuit": peer}, agents)


def training() -> Iterator[Row]:
    def ours(learner: str, env_id: str, episodes: int, **settings: Any) -> Case:
        return case("learner_cases.train", learner=learner, env_id=env_id, episodes=episodes, **settings)

    variants: dict[str, Any] = {
        "100 x 1,000": {},
        "4,000 services": {"n_services": 4000},
        "16 agents": {"n_agents": 16},
    }
    for label, settings in variants.items():
        plain = {"plain NumPy": case("learner_cases.plain_multi_sarsa", episodes=5000, **settings)}
        agents = settings.get("n_agents", 4)
        yield Row(f"multi-sarsa, {label}", ours("multi-sarsa", TEAM, 5000, **settings), plain, agents)
    market, spiel = (
        ours("joint-q-learning", MARKET, 1_000_000),
        {"OpenSpiel": case("peers.open_spiel_q_learners")},
    )
    plain = {"plain NumPy": case("learner_cases.plain_market", episodes=50_000)}
    yield Row("joint-q-learning, market", market, plain, 2)
    yield Row("joint-q-learning, market", market, spiel, 2)
    yield Row(
        "q-learning, someone else's matrix game",
        case("learner_cases.foreign_matrix_game", episodes=20_000),
        spiel,
        2,
    )
    yield Row("multi-sarsa, wrapped env", ours("multi-sarsa", TEAM, 500, wrapped=True), {}, 4)
    for learner in LEARNERS:
        for label, size in GRAPHS.items():
            if (learner, label) != ("multi-sarsa", "100 x 1,000"):
                yield Row(f"{learner}, {label}", ours(learner, TEAM, 1000, **size), {}, 4)
    large = {"n_services": 4000, "n_agents": 16}
    smaller = ours("multi-sarsa", TEAM, 5000, n_states=400, **large)
    yield Row("multi-sarsa, 400 x 4,000, 16 agents", smaller, {}, 16)
    larger = ours("multi-sarsa", TEAM, 5000, n_states=4000, **large)
    yield Row("multi-sarsa, 4,000 x 4,000, 16 agents", larger, {"a tenth of the nodes": smaller}, 16)


def solvers() -> Iterator[Row]:
    for label, size in GRAPHS.items():
        yield Row(f"make an env, {label}", case("tool_cases.generate", **size), {})
        yield Row(f"evaluate, {label}", case("tool_cases.evaluate_graph", **size), {})
        for env_id in (TEAM, "wsc/dynamic-v0", "wsc/unreliable-v0", "wsc/congestion-v0"):
            yield Row(f"solve {env_id}, {label}", case("tool_cases.solve_graph", env_id=env_id, **size), {})
    for n_tasks, n_services in ((10, 100), (100, 1000)):
        size = {"n_tasks": n_tasks, "n_services": n_services}
        ours, peer = (case("tool_cases.solve_workflow", prune=prune, **size) for prune in (True, False))
        yield Row(f"solve an SLA, {n_tasks} x {n_services:,}", ours, {"without pruning": peer})
    for n_tasks in (24, 100, 1000):
        yield Row(
            f"solve {NETWORK}, {n_tasks:,} tasks",
            case("tool_cases.solve_id", env_id=NETWORK, n_tasks=n_tasks),
            {},
        )
    for n_agents, n_services in ((24, 10), (1000, 400)):
        ours = case("tool_cases.solve_id", env_id=MARKETPLACE, n_agents=n_agents, n_services=n_services)
        yield Row(f"solve {MARKETPLACE}, {n_agents:,} clients", ours, {})
    for n_clients in (2, 20):
        yield Row(
            f"welfare optimum, {n_clients} clients",
            case("tool_cases.market_optimum", n_clients=n_clients),
            {},
        )
        yield Row(f"negotiate, {n_clients} clients", case("tool_cases.negotiate", n_clients=n_clients), {})


def readers() -> Iterator[Row]:
    def row(name: str, function: str, peer: str, flag: str, **size: int) -> Row:
        ours, theirs = (case(f"tool_cases.{function}", **{flag: value}, **size) for value in (False, True))
        return Row(name, ours, {peer: theirs})

    for rows in (40, 2507, 25_070):
        yield row(f"catalog, {rows:,} rows", "read_catalog", "pandas.read_csv", "pandas", rows=rows)
    for users, services in ((15, 50), (339, 5825), (3390, 5825)):
        name = f"WS-DREAM matrix, {users:,} x {services:,}"
        yield row(name, "read_measurements", "numpy.loadtxt", "numpy", users=users, services=services)
    for label, size in GRAPHS.items():
        yield row(f"problem file, {label}", "read_problem", "json.loads", "plain_json", **size)
    for n_tasks in (10, 100, 1000):
        yield row(f"BPMN, {n_tasks:,} tasks", "read_bpmn", "parsing the XML", "plain_xml", n_tasks=n_tasks)


def commands() -> Iterator[Row]:
    for words in ("--help", "compose", "market"):
        yield Row(f"servicezoo {words}", case("tool_cases.command", words=words), {})


GROUPS = {
    group.__name__: group
    for group in (dicts, single, vector, whole_step, sb3, training, solvers, readers, commands)
}
