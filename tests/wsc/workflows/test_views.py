"""The candidates view, pools, rule baselines, and policies under wrappers."""

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import wrappers

import wsc_envs
from wsc_envs.workflows import (
    Choice,
    Parallel,
    Sequence,
    WorkflowProblem,
    evaluate,
    random_workflow_problem,
    solve,
    solver,
)
from wsc_envs.workflows.scoring import WorkflowFamily

from .diagrams import document, read_as
from .test_charts import CALLED, MODELS


def team(**settings):
    return pettingzoo.make("parallel", "wsc/sla-v0", **settings)


def shown(env, observation):
    """The candidates' features and the agent's, by name."""
    names, own = env.metadata["candidate_features"], env.metadata["agent_features"]
    rows = observation[: -len(own)].reshape(-1, len(names))
    return dict(zip(names, rows.T, strict=True)), dict(zip(own, observation[-len(own) :], strict=True))


def check_an_episode(env, seed):
    """Each candidate leaves what the problem's own formulas say, and the end agrees with `assess`."""
    (observations, infos), rng, earned = env.reset(seed=seed), np.random.default_rng(seed), 0.0
    problem = env.game.problems[int(env.state()[-1]) if len(env.game.problems) > 1 else 0]
    burdens, binding = problem.lowest.copy(), {}
    while env.agents:
        assert env.state() in env.state_space
        tasks = {agent: info["task"] for agent, info in infos.items() if not info["waiting"]}
        for agent, task in tasks.items():
            assert observations[agent] in env.observation_space(agent)
            features = list(shown(env, observations[agent])[0].values())
            for one, left in zip(problem.constraints, features, strict=False):
                trials = np.tile(burdens[:, one.measure.column, None], problem.counts[task])
                trials[task] = problem.burdens[problem.rows(task), one.measure.column]
                room = one.ceiling - one.measure.formula(trials)
                share = room / np.where(room > 0, max(one.ceiling - one.measure.best, 1e-100), one.excess)
                clear = abs(room) > 1e-9  # a bound met exactly leaves only rounding
                assert left[: len(room)][clear] == pytest.approx(share.clip(-1, 1)[clear], abs=1e-5)
                assert ((left[: len(room)] >= 0) == (room >= 0)).all()
        binding |= {task: rng.integers(problem.counts[task]) for task in tasks.values()}
        for task in tasks.values():
            burdens[task] = problem.burdens[problem.first[task] + binding[task]]
        actions = {agent: binding.get(tasks.get(agent), 0) for agent in env.agents}
        observations, rewards, _, _, infos = env.step(actions)
        earned += rewards["agent_0"]
    found = problem.assess([binding[task] for task in sorted(binding)])
    assert earned == pytest.approx(found.quality)
    assert infos["agent_0"]["qos"] == pytest.approx(list(found.qos.values()))
    return problem


def test_the_view_shows_what_each_candidate_would_leave(case):
    env = team(problem=case.problem, n_agents=1 + case.seed % 2, view="candidates")
    for seed in range(2):
        check_an_episode(env, seed)


@pytest.mark.parametrize("name", MODELS)
def test_envs_and_expected_bounds_hold_on_any_control_flow(name, tmp_path):
    free = WorkflowProblem(
        read_as(tmp_path, document(MODELS[name], CALLED), process="main"), n_services=2, tightness=0.4
    )
    chances = [free.assess(binding).qos["availability"] for binding in np.ndindex(*free.counts)]
    sla = [free.sla[0].exactly(), free.sla[1].exactly(), f"expected availability>={np.median(chances)}%"]
    problem = WorkflowProblem(
        free.workflow, n_services=2, sla=sla, weights=dict.fromkeys(free.services.attributes, 1)
    )
    check_an_episode(team(problem=problem, view="candidates"), 0)
    best = max(problem.assess(binding).quality for binding in np.ndindex(*free.counts))
    assert solve(problem).quality == (pytest.approx(best) if best >= 0 else None)


def test_fair_shares_by_hand(make_problem):
    env = team(problem=make_problem("response_time<=650"), view="candidates")
    candidates, own = shown(env, env.reset()[0]["agent_0"])
    # Beside b, task a shares its path only with c. Their medians are 200 and 350 ms above their best.
    assert own == pytest.approx(
        {"response_time_left": 1, "response_time_fair_share": 200 / 550, "tasks_left": 1, "utility_lost": 0}
    )
    # The path through a has 650 - 100 - 50 ms to spare.
    assert candidates["response_time_use"] == pytest.approx([0, 200 / (500 * 200 / 550), 0])
    assert candidates["response_time_left"] == pytest.approx([1, 0.75, 0])
    assert candidates["availability"].tolist() == [0, 1, 0]
    own = shown(env, env.step({"agent_0": 0, "agent_1": 0})[0]["agent_0"])[1]
    assert (own["response_time_fair_share"], own["tasks_left"]) == pytest.approx((1, 1 / 3))


def test_pools_hold_different_workflows_that_no_split_shares():
    train, test = (team(pool=split, pool_size=5, view="candidates") for split in ("train", "test"))
    problems = [*train.game.problems, *test.game.problems]
    assert len({problem.digest for problem in problems}) == 10
    assert len({repr(problem.workflow.root) for problem in problems}) > 5
    assert {check_an_episode(test, seed) for seed in range(32)} == set(test.game.problems)


def test_a_pool_may_mix_sizes():
    pool = [
        random_workflow_problem(3, 2),
        random_workflow_problem(9, 4),
        WorkflowProblem(Choice("a", "b"), tightness=1),
    ]
    assert {check_an_episode(team(problem=pool, view="candidates"), seed) for seed in range(10)} == set(pool)
    with pytest.raises(ValueError, match="same attributes"):
        team(problem=[pool[0], WorkflowProblem(Parallel("a", "b"))])


def test_a_pools_optima_are_solved_once_and_only_when_needed(monkeypatch):
    solved = []
    monkeypatch.setattr(solver, "_SOLVED", {})
    monkeypatch.setattr(solver, "solve", lambda problem: solved.append(solve(problem)) or solved[-1])
    first, second = (team(pool="test", pool_size=3, view="candidates") for _ in range(2))
    assert not solved
    batched, by_dicts = (
        evaluate(policy, env, samples=3)
        for rule, _ in [WorkflowFamily().baseline("fair-share", first.game)]
        for policy, env in [(rule, first), (lambda *seen, rule=rule: rule(*seen), second)]
    )
    assert len(solved) == 3
    assert batched == by_dicts
    assert batched.optimum == pytest.approx(np.mean([one.quality for one in solved]))
    assert batched.best_rule.quality >= batched.quality


def test_the_fair_share_rule_keeps_tight_slas_on_unseen_problems():
    game = team(pool="test", pool_size=10, n_tasks=30, n_services=50, tightness="tight", n_agents=1).game
    rules = WorkflowFamily().rule_qualities(game, 0)
    assert rules["fair-share"] > 0.8 > 0 > rules["best-utility"]


def test_a_broken_sla_counts_as_utility_0_for_random_play_too(make_problem):
    problem = make_problem("response_time<=600")
    every = [problem.assess(binding) for binding in np.ndindex(2, 2, 3)]
    random, best = np.mean([one.utility * one.sla_met for one in every]), solve(problem).quality
    score = evaluate(problem.assess([1, 1, 1]).policy, team(problem=problem))
    assert (score.kept_utility, score.metrics()["optimality"]) == (0, 0)
    assert score.metrics()["normalized_utility"] == pytest.approx(-random / (best - random), rel=0.1)
    assert score.random == pytest.approx(np.mean([one.quality for one in every]), abs=0.03)


WRAPPERS = {
    "flattened": ("index", wrappers.FlattenObservation),
    "stacked": ("flat", lambda env: wrappers.FrameStackObservation(env, 3)),
    "normalised": ("flat", wrappers.NormalizeObservation),
    "delayed": ("candidates", lambda env: wrappers.DelayObservation(env, 1)),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_the_solvers_policy_is_right_under_any_observation_wrapper(name):
    view, wrap = WRAPPERS[name]
    env = wrap(gymnasium.make("wsc/Workflow-v0", view=view))
    best = solve(env.unwrapped.game.problem)
    assert wsc_envs.evaluate(best.policy, env, samples=2).binding == best.binding
    with pytest.raises(ValueError, match=r'info\["task"\]'):
        best.policy({"agent_0": env.reset()[0]})


def test_policies_with_memory_or_the_global_state_score_1():
    env = gymnasium.make("wsc/Workflow-v0")
    binding = solve(env.unwrapped.game.problem).binding

    class Counting:
        def reset(self):
            self.actions = iter(binding)

        def __call__(self, observations, infos):
            return {"agent_0": next(self.actions)}

    def central(observations, infos):
        return {"agent_0": binding[(env.unwrapped.state()[:8] >= 0).sum()]}

    assert evaluate(Counting(), env).normalized == evaluate(central, env).normalized == 1


@pytest.mark.parametrize(
    "make",
    [
        team,
        random_workflow_problem,
        lambda **settings: WorkflowProblem(Sequence("a"), **settings),
        lambda **settings: wsc_envs.parallel_env(random_workflow_problem(), **settings),
    ],
)
def test_replay_points_to_a_catalog_of_the_measured_times(make):
    measurements = wsc_envs.Measurements([[0.2, 0.5], [0.4, 0.1]])
    with pytest.raises(ValueError, match="to_catalog"):
        make(replay=measurements)
    problem = random_workflow_problem(1, 2, catalog=measurements.to_catalog(100), sla="response_time<=450ms")
    assert solve(problem).qos == {"response_time": 0.4}
