"""Scores that must be right under default settings, and the rule baselines."""

import functools
import itertools
import math
import pickle
import tracemalloc

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TransformObservation

import wsc_envs
from servicezoo_core.family import family_of
from wsc_envs import Problem, Scenario, Service

make = functools.partial(pettingzoo.make, "parallel")
TIME_AND_COST = {"response_time": -0.5, "cost": -0.5}


def first(observations, infos):
    return dict.fromkeys(observations, 0)


def detour(hops, direct, weights=TIME_AND_COST, **options):
    """Several calls in a row, which are action 0, against one that skips them all."""
    services = [
        Service(f"hop {k}", f"n{k}", f"n{k + 1}", dict(zip(weights, qos, strict=True)))
        for k, qos in enumerate(hops)
    ]
    services.append(Service("direct", "n0", f"n{len(hops)}", dict(zip(weights, direct, strict=True))))
    return Problem.from_services(services, "n0", [f"n{len(hops)}"], weights=weights, **options)


def observed_qos(policy, env, **reset):
    """[agent, call, attribute] in one episode."""
    (observations, infos), calls = env.reset(**reset), []
    while env.agents:
        observations, _, _, _, infos = env.step(policy(observations, infos))
        calls.append([info["qos"] for info in infos.values()])
    return np.swapaxes(calls, 0, 1)


def test_a_policy_is_scored_at_its_own_moment_or_refused():
    env = make("wsc/dynamic-v0")
    score = wsc_envs.evaluate(wsc_envs.solve(env.game.problem, episode=2600).policy, env)
    assert (score.episode, score.deviation) == (2600, 0)
    assert wsc_envs.evaluate(wsc_envs.greedy_policy(env.game.problem, episode=700), env).episode == 700
    with pytest.raises(ValueError, match="Pass episode"):
        wsc_envs.evaluate(first, env)


def test_regret_and_recovery_refuse_scores_that_are_not_of_one_run():
    env, other = make("wsc/dynamic-v0"), make("wsc/dynamic-v0", period=300)
    early, late = (wsc_envs.evaluate(first, env, episode=episode) for episode in (0, 600))
    recovery = functools.partial(wsc_envs.recovery_times, problem=env.game.problem)
    for measure in (wsc_envs.dynamic_regret, recovery):
        for scores in ([early, early], [late, early]):
            with pytest.raises(ValueError, match="episode=N"):
                measure(scores)
        with pytest.raises(ValueError, match="different envs"):
            measure([early, wsc_envs.evaluate(first, other, episode=600)])
    with pytest.raises(ValueError, match="another problem"):
        wsc_envs.recovery_times([early, late], other.game.problem)


def test_a_policy_with_memory_is_told_of_each_episode(by_hand):
    class Script:
        def reset(self):
            self.actions = iter([0, 1])

        def __call__(self, observations, infos):
            return {"agent_0": next(self.actions)}

    assert wsc_envs.evaluate(Script(), wsc_envs.single_env(by_hand)).deviation == 0


@pytest.mark.parametrize("herd", [True, False])
def test_qos_is_what_the_congested_calls_saw(herd):
    env = make("wsc/congestion-v0", n_agents=8)
    best = wsc_envs.solve(env.game.problem, n_agents=1 if herd else 8)
    seen = observed_qos(best.policy, env, seed=0)
    times, score = seen[:, :, 0].sum(axis=1), wsc_envs.evaluate(best.policy, env)
    assert score.qos["response_time"] == pytest.approx(times[0])
    assert score.qos["throughput"] == pytest.approx(seen[0, :, 1].min())
    assert score.qos["availability"] == pytest.approx(100 * np.prod(seen[0, :, 2] / 100))
    assert score.team_qos["response_time"] == pytest.approx(times.mean())
    if herd:
        assert wsc_envs.joined_path(env).qos == pytest.approx(score.qos)
    else:
        assert (best.qos, best.team_qos) == (score.qos, score.team_qos)


@pytest.mark.parametrize("option", ["failures", "noise", "replay"])
def test_qos_is_the_mean_of_what_calls_see_by_chance(by_hand, option):
    value = {"failures": True, "noise": 0.4, "replay": wsc_envs.Measurements([[0.1, 2], [0.5, 9]])}[option]
    env = wsc_envs.parallel_env(by_hand.with_scenario(**{option: value}), 1)
    times = [observed_qos(first, env, seed=seed)[0, :, 0].sum() for seed in range(400)]
    error = 4 * np.std(times) / 20
    assert wsc_envs.evaluate(first, env).qos["response_time"] == pytest.approx(
        np.mean(times), abs=error + 1e-9
    )


def test_an_unfinished_walk_has_no_qos(by_hand):
    score = wsc_envs.evaluate(first, wsc_envs.single_env(by_hand, max_cycles=1))
    assert (list(score.composition), score.qos) == (["fast"], {})


def test_three_quick_hops_lose_to_one_call():
    best = wsc_envs.solve(detour([(100, 1), (100, 1), (105, 1)], (120, 1.2)))
    assert list(best.services) == ["direct"]
    assert best.quality == pytest.approx(-0.5 * 120 / 20 - 0.5 * 1.2 / 0.2)


@pytest.mark.parametrize("seed", range(30))
def test_a_path_with_more_total_time_and_cost_is_worse(seed):
    rng = np.random.default_rng(seed)
    names = [("response_time", "cost"), ("delay", "fee")][seed % 2]
    spread = rng.choice([0, 0.1, 3], 2)  # of each attribute; 0 makes it constant
    steps = [(node, node + 1) for node in range(4)] + [
        sorted(rng.choice(5, 2, replace=False)) for _ in range(5)
    ]
    values = rng.uniform(1, 100, 2) * (1 + spread * rng.random((len(steps), 2)))
    services = [
        Service("s", f"n{a}", f"n{b}", dict(zip(names, row, strict=True)) | {"availability": 99})
        for (a, b), row in zip(steps, values, strict=True)
    ]
    weights = dict(zip(names, -rng.random(2), strict=True)) | {"availability": 0.5 * (seed % 3)}
    problem = Problem.from_services(services, "n0", ["n4"], weights=weights)
    graph, rows = problem.graph, np.column_stack((problem.services.values[:, :2], problem.rewards))

    def totals(node):
        calls = range(graph.first[node], graph.first[node + 1])
        return [rows[s] + rest for s in calls for rest in totals(graph.likeliest_target(s))] or [np.zeros(3)]

    for one, other in itertools.permutations(totals(graph.initial), 2):
        assert one[2] < other[2] or not (one[:2] > other[:2] + 1e-9).all()


def test_a_detour_that_is_less_available_end_to_end_loses():
    assert list(wsc_envs.solve(detour([(99,)] * 3, (98,), {"availability": 1})).services) == ["direct"]


def test_a_stated_shift_and_kinds_are_kept(tmp_path):
    detour([(1, 1), (2, 1)], (3, 2), shift=0.125, kinds={"Cost": "mean"}, seed=7).save(tmp_path / "p.json")
    problem = wsc_envs.load_problem(tmp_path / "p.json").with_scenario(churn=0.1)
    assert (problem.shift, dict(problem.kinds), problem.scenario.seed) == (0.125, {"cost": "mean"}, 7)


def test_the_vacation_plan_takes_no_detour():
    for seed in range(20):
        assert len(wsc_envs.solve(wsc_envs.vacation_problem(seed=seed)).services) == 6
    catalog = wsc_envs.Catalog({"response_time": [100, 101, 102, 120], "cost": [1, 1, 1.01, 1.2]})
    for seed in range(20):
        assert (
            len(wsc_envs.solve(wsc_envs.vacation_problem(1, catalog, seed, weights=TIME_AND_COST)).services)
            == 6
        )


@pytest.mark.parametrize("max_cycles", [None, 20, 150])
def test_being_truncated_never_beats_the_optimum(max_cycles):
    weights, options = {"response_time": -0.5, "availability": 0.5}, {"units": {"availability": "%"}}
    problem = detour([(100, 1), (110, 1.1), (90, 0.9)], (500, 0.2), weights, **options).with_scenario(
        failures=True
    )
    env = wsc_envs.single_env(problem, max_cycles=max_cycles)
    score = wsc_envs.evaluate(wsc_envs.solve(problem).policy, env, samples=8)
    if max_cycles is None:
        assert (score.deviation, score.exact, score.completed) == (0, True, True)
    else:
        assert (score.deviation >= 0, score.exact, score.completed) == (True, False, False)


def test_the_size_of_a_congested_team_is_never_guessed():
    env = make("wsc/congestion-v0", n_agents=8)
    with pytest.raises(ValueError, match="pass n_agents"):
        wsc_envs.solve(env.game.problem)
    with pytest.raises(ValueError, match="routes 4 agents"):
        wsc_envs.evaluate(wsc_envs.solve(env.game.problem, n_agents=4).policy, env)


def test_an_unknown_attribute_is_not_averaged():
    hops, weights = [(100,), (300,)], {"delay": -1}
    qos = wsc_envs.solve(detour(hops, (900,), weights)).qos
    assert qos == {}
    with pytest.raises(KeyError, match="Pass kinds"):
        qos["delay"]
    assert wsc_envs.solve(detour(hops, (900,), weights, kinds={"delay": "sum"})).qos == {"delay": 400}


def test_a_probabilitys_unit_is_not_guessed():
    problem = detour([(0.97,), (1.01,)], (0.1,), {"reliability": 1})
    with pytest.raises(KeyError, match="fraction or %"):
        wsc_envs.solve(problem).qos["reliability"]
    with pytest.raises(ValueError, match="fraction or %"):
        wsc_envs.random_problem(2, 1, problem.services, weights={"reliability": 1})
    with pytest.raises(ValueError, match="fraction or %"):
        detour([(0.97,), (1.01,)], (0.1,), {"availability": 1}, scenario=Scenario(failures=True))


@pytest.mark.parametrize("view", ["index", "flat", "candidates"])
@pytest.mark.parametrize(
    "wrap",
    [
        FlattenObservation,
        lambda env: FrameStackObservation(env, 2),
        lambda env: FlattenObservation(FrameStackObservation(env, 2)),
        lambda env: TransformObservation(FlattenObservation(env), lambda seen: seen / 2, None),
    ],
)
def test_the_solvers_policy_is_right_or_refuses_under_wrappers(view, wrap):
    plain = gymnasium.make("wsc/Composition-v0", n_states=9, n_services=5, view=view)
    policy = wsc_envs.solve(plain.game.problem).policy
    by_observation = lambda seen, infos: policy(seen, infos)  # noqa: E731
    assert wsc_envs.evaluate(policy, wrap(plain), samples=1).deviation == 0
    for env in [plain] + [wrap(plain)] * (wrap is FlattenObservation and view != "index"):
        assert wsc_envs.evaluate(by_observation, env, samples=1).deviation == 0
    if wrap is not FlattenObservation or view == "index":
        with pytest.raises(ValueError, match="no view of"):
            wsc_envs.evaluate(by_observation, wrap(plain), samples=1)


@pytest.mark.parametrize("view", ["index", "flat"])
def test_the_solvers_policy_reads_the_teams_nodes(view):
    env = make("wsc/congestion-v0", view=view, observe="team")
    policy = wsc_envs.solve(env.game.problem, n_agents=4).policy
    assert wsc_envs.evaluate(lambda seen, infos: policy(seen, infos), env, samples=1).deviation == 0


def test_a_setting_that_would_do_nothing_is_refused():
    with pytest.raises(ValueError, match="penalty does nothing without failures"):
        make("wsc/vacation-v0", penalty=1)
    assert make("wsc/vacation-v0", fluctuation=0, fluctuation_window=(1, 2)).game.scenario.is_off


def test_each_problem_seed_has_its_own_churn():
    later = [wsc_envs.random_problem(6, 9, seed=seed).with_scenario(churn=0.3).masks for seed in (0, 1)]
    assert not np.array_equal(*later)
    assert np.array_equal(later[1], wsc_envs.random_problem(6, 9, seed=1, scenario=Scenario(churn=0.3)).masks)
    by_id = make("wsc/team-v0", n_states=6, n_services=9, churn=0.3, problem_seed=1)
    assert np.array_equal(later[1], by_id.game.problem.masks)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_follows_the_size_of_the_job():
    wsc_envs.solve(wsc_envs.random_problem(3, 2).with_scenario(congestion=0.25), n_agents=2)  # imports
    crowded = wsc_envs.random_problem(6, 1000).with_scenario(congestion=0.25)
    assert peak_bytes(lambda: wsc_envs.solve(crowded, n_agents=256)) < 10e6
    pool = functools.partial(make, "wsc/team-v0", n_states=10, pool="train", pool_size=60)
    assert peak_bytes(pool) < 2 * 60 * 9 * 1000 * 4 * 8


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("congestion", {"noise": 0.1}),
        ("unreliable", {"n_states": 8}),
        ("deceptive", {"n_states": 8, "slip": 0.2}),
    ],
)
def test_a_pool_is_scored_alike_in_a_batch_through_dicts_and_problem_by_problem(name, settings):
    env = make(f"wsc/{name}-v0", pool="test", pool_size=3, view="candidates", **settings)
    env, family = pickle.loads(pickle.dumps(env)), family_of(env)
    rule, _ = family.baseline("best-advertised", env.game)
    score = functools.partial(wsc_envs.evaluate, env=env, samples=6, episode=600)
    batched = score(rule)
    assert batched == score(lambda seen, infos: rule(seen, infos))
    optima = [wsc_envs.solve(problem, episode=600, n_agents=4).quality for problem in env.game.problems]
    assert batched.optimum == pytest.approx(np.mean(optima))
    assert score(family.optimal_policy(env.game, 600)).normalized == 1


@pytest.mark.parametrize("scenario", [{"congestion": 0.5}, {"failures": True, "churn": 0.3}])
def test_a_pools_score_is_what_its_episodes_earn(ragged_problem, scenario):
    pool = [ragged_problem(seed, 4 + seed, most_services=2 + seed, **scenario) for seed in range(3)]
    n_agents = 3 if "congestion" in scenario else 1
    env = wsc_envs.parallel_env(pool, n_agents, reward="individual")
    envs, running, totals = wsc_envs.vectorize(env, 6000), np.ones(6000, bool), np.zeros(6000)
    envs.reset(seed=0)
    while running.any():
        _, rewards, terminated, _, _ = envs.step(np.zeros((6000, n_agents), int))
        totals += running * rewards.mean(axis=1)
        running &= ~terminated[:, 0]
    score = wsc_envs.evaluate(first, env, samples=300, episode=0)
    assert abs(score.quality - totals.mean()) < 4 * math.hypot(score.stderr, totals.std() / math.sqrt(6000))


def test_a_large_pool_shows_the_same_candidates(monkeypatch):
    env = make("wsc/deceptive-v0", pool="train", pool_size=3, view="candidates")
    kept = wsc_envs.vectorize(env, 9).reset(seed=0)[0]
    monkeypatch.setattr("wsc_envs.graphs.game._KEPT_FEATURES", 0)
    assert np.array_equal(wsc_envs.vectorize(env, 9).reset(seed=0)[0], kept)


def test_the_rules_by_hand():
    services = [Service(f"{cost}", "a", "b", {"cost": cost}) for cost in (4, 0, 10, 6)]
    problem = Problem.from_services(services, "a", ["b"], weights={"cost": -1})

    def choices(name, problem, **settings):
        game = wsc_envs.parallel_env(problem, 5).game
        policy, env = family_of(game).baseline(name, game, **settings)
        return [int(services[action].name) for action in policy(*env.reset(seed=0)).values()]

    assert choices("best-advertised", problem) == [0] * 5
    assert choices("kth-best", problem, k=2) == [4] * 5
    assert choices("kth-best", problem, k=9) == [10] * 5
    crowded = problem.with_scenario(congestion=0.5)
    assert choices("ith-best", crowded) == [0, 4, 6, 10, 0]
    # Leads are 1, 0.6 and 0.4, and a service's second caller adds a third of its lead.
    assert choices("spread", crowded, overlap=1) == [0, 4, 6, 0, 4]


@pytest.mark.parametrize(
    ("name", "rule", "least"),
    [
        ("deceptive", "kth-or-far-better", 0.9),
        ("unreliable", "best-with-retries", 0.9),
        ("congestion", "spread", 0.7),
    ],
)
def test_each_preset_has_a_strong_rule(name, rule, least):
    score = wsc_envs.evaluate(first, make(f"wsc/{name}-v0", pool="test", pool_size=10), episode=0, samples=1)
    assert least < score.rules[rule].normalized <= 1
    assert score.rules["best-advertised"].quality < score.rules[rule].quality
