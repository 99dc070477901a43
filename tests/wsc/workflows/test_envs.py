import math

import gymnasium
import numpy as np
import pettingzoo
import pytest

import agents
from servicezoo_core.envs import vectorize
from servicezoo_core.playing import sample_episodes
from wsc_envs.catalogs import Catalog
from wsc_envs.workflows import (
    Dag,
    Parallel,
    Sequence,
    WorkflowProblem,
    evaluate,
    greedy,
    random_workflow_problem,
    solve,
)
from wsc_envs.workflows.scoring import WorkflowFamily


def team(problem=None, **settings):
    return pettingzoo.make("parallel", "wsc/sla-v0", problem=problem, **settings)


def play_all(problem, bindings, **settings):
    """The rewards [round, binding] and the last info of a vector env that plays one binding in each env."""
    envs = vectorize(team(problem, **settings), len(bindings))
    padded = np.pad(bindings, ((0, 0), (0, len(problem.tasks) + 1)))
    envs.reset(seed=0)
    for _ in range(2):  # the second episode shows that nothing is left over from the first
        observations, rewards, ended = envs.reset()[0], [], False
        while not ended:
            actions = np.take_along_axis(padded, observations[:, :, 0], axis=1)
            observations, reward, terminated, truncated, info = envs.step(actions)
            assert observations in envs.observation_space
            assert not truncated.any()
            assert (reward == reward[:, :1]).all()
            rewards.append(reward[:, 0])
            ended = terminated.all()
    low, high = envs.game.reward_bounds
    assert low <= np.min(rewards) <= np.max(rewards) <= high
    return np.array(rewards), observations, info


@pytest.mark.parametrize("reward", ["shaped", "composition", "utility"])
def test_the_env_agrees_with_brute_force_on_every_binding(case, reward):
    problem, truths = case.problem, list(case.truth.values())
    rewards, last, info = play_all(problem, list(case.truth), n_agents=1 + case.seed % 3, reward=reward)
    returns, kept = rewards.sum(axis=0), np.array([truth.kept for truth in truths])
    paid = kept.all(axis=1) | (reward == "utility")
    assert returns[paid] == pytest.approx(np.array([truth.utility for truth in truths])[paid], abs=1e-12)
    assert returns[~paid] == pytest.approx(-info["cost"][~paid, 0].mean(axis=1), abs=1e-12)
    assert returns[~paid].max(initial=-1) < returns[paid].min(initial=0)
    assert ((info["cost"][:, 0] == 0) == kept).all()
    assert ((last[:, 0, 1:] > 0) == kept).all()
    assert info["qos"][:, -1] == pytest.approx(np.array([list(truth.qos.values()) for truth in truths]))
    assert reward == "shaped" or not rewards[:-1].any()


def test_the_solvers_binding_scores_the_solvers_value(case):
    solution = solve(case.problem)
    env = team(case.problem, n_agents=1 + case.seed % 3, view=("index", "flat")[case.seed % 2])
    score = evaluate((solution.composition or greedy(case.problem)).policy, env, samples=2, solution=solution)
    if solution.status == "optimal":
        assert (score.quality, score.deviation, score.stderr) == (solution.quality, 0, 0) or not score.optimum
        assert (score.composition, score.sla_met, score.exact) == (solution.services, True, True)
    else:
        assert math.isnan(score.optimum)
        assert math.isnan(score.deviation)


def test_a_large_dag_is_tracked_exactly():
    rng = np.random.default_rng(0)
    edges = [(int(before), after) for after in range(5, 200) for before in rng.integers(after - 5, after, 3)]
    problem = WorkflowProblem(Dag([f"t{n}" for n in range(200)], edges), tightness=0.45, n_services=3)
    bindings = rng.integers(3, size=(20, 200))
    rewards, _, _ = play_all(problem, bindings, n_agents=4)
    assert rewards.sum(axis=0) == pytest.approx([problem.assess(binding).quality for binding in bindings])


def test_budgets_by_hand(make_problem):
    problem = make_problem("response_time<=650", "availability>=45%")
    flat, index = (
        gymnasium.make("wsc/Workflow-v0", problem=problem, view=view) for view in ("flat", "index")
    )
    assert flat.reset()[0].tolist() == [1, 0, 0, 0, 1, 1]
    assert index.reset()[0]["observation"].tolist() == [0, 4, 4]
    # a-safe takes 300 ms beside b's best of 200, so 100 of the 400 ms to spare are gone.
    assert flat.step(1)[0] == pytest.approx([0, 1, 0, 0, 0.75, 1])
    index.step(1)
    assert flat.step(1)[0] == pytest.approx([0, 0, 1, 0, 0.25, 1])
    assert index.step(1)[0]["observation"].tolist() == [2, 2, 4]
    # c-safe makes it 900 ms: 250 past the bound, where the worst binding is 300 past.
    observation, _, terminated, _, info = flat.step(1)
    assert observation == pytest.approx([0, 0, 0, 1, -250 / 300, 1])
    assert index.step(1)[0]["observation"].tolist() == [3, 0, 4]
    assert terminated
    assert info["cost"] == pytest.approx([250 / 300, 0])
    assert info["qos"] == pytest.approx([900, 90])


def test_agents_take_one_branch_each_and_wait_at_the_join():
    root = Sequence("a", Parallel(Sequence("b", "c"), "d"), "e")
    env = team(WorkflowProblem(root, n_services=2, tightness=0.5))
    seen = [env.reset(seed=0)[0]]
    while env.agents:
        seen.append(env.step(dict.fromkeys(env.agents, 1))[0])
    assert [[one["observation"][0] for one in step.values()] for step in seen] == [
        [0, 5],
        [1, 3],
        [2, 6],
        [4, 7],
        [8, 8],
    ]
    assert seen[0]["agent_1"]["action_mask"].tolist() == [1, 0]
    assert env.state()[:5].tolist() == [1] * 5


def test_a_masked_action_binds_a_legal_candidate_and_costs_one(make_problem):
    env = gymnasium.make("wsc/Workflow-v0", problem=make_problem(), reward="composition")
    bound = set()
    for seed in range(20):
        assert env.reset(seed=seed)[0]["action_mask"].tolist() == [1, 1, 0]
        _, reward, _, _, info = env.step(2)
        assert (reward, info["illegal"]) == (-1, True)
        bound.add(env.state()[0])
        assert env.state()[1:].tolist() == [-1, -1]
    assert bound == {0, 1}


def test_a_broken_sla_never_shows_a_flattering_deviation(make_problem):
    problem = make_problem("response_time<=549.999")
    score = evaluate(problem.assess([1, 1, 0]).policy, team(problem))
    assert score.utility > score.optimum
    assert score.deviation > 1
    assert (score.sla_met, score.sla_rate, score.completed) == (False, 0, True)


def test_a_random_policy_is_sampled_and_the_env_is_left_alone(make_problem):
    problem, rng = make_problem("response_time<=600"), np.random.default_rng(0)
    env = team(problem)
    env.reset(seed=3)

    def policy(observations, infos):
        return {
            agent: rng.choice(np.flatnonzero(seen["action_mask"])) for agent, seen in observations.items()
        }

    score = evaluate(policy, env, samples=400)
    every = [problem.assess(binding) for binding in np.ndindex(2, 2, 3)]
    assert abs(score.quality - np.mean([one.quality for one in every])) < 4 * score.stderr < 0.2
    assert score.sla_rate == pytest.approx(np.mean([one.sla_met for one in every]), abs=0.1)
    assert (env.episode, env.state()[0]) == (0, -1)


def test_an_episode_cut_short_scores_the_worst(make_problem):
    problem = make_problem()
    env = gymnasium.make("wsc/Workflow-v0", problem=problem, max_cycles=2)
    score = evaluate(solve(problem).policy, env)
    assert (score.quality, score.completed, score.sla_met, score.composition) == (-1, False, False, {})
    env.reset()
    assert env.step(0)[1] + env.step(0)[1] == pytest.approx(-1)


def test_overrides_reach_the_problem(catalog):
    game = team(n_tasks=5, n_services=3, tightness="tight", problem_seed=4, n_agents=3).game
    assert (len(game.agents), game.action_space.n) == (3, 3)
    assert game.problem.sla == random_workflow_problem(5, 3, tightness=0.9, seed=4).sla
    assert team(catalog=catalog, sla="response_time<=1s").game.problem.tasks == ("a", "b", "c")
    assert team(sla=[]).observation_space("agent_0")["observation"].shape == ()
    with pytest.raises(ValueError, match="n_tasks cannot be set"):
        team(game.problem, n_tasks=3)
    with pytest.raises(TypeError, match="Did you mean 'tightness'"):
        team(tightnes=0.5)


def test_rendering_and_displays_keep_users_text_as_text():
    name = "<b>$\\bad{$\x1b[31m"
    catalog = Catalog({"cost": [1, 2]}, names=[name, "other"], tasks=[name, "b"])
    problem = WorkflowProblem(Sequence(name, "b"), catalog, "cost<=2")
    text, picture, window = (team(problem, render_mode=mode) for mode in ("ansi", "rgb_array", "human"))
    for env in (text, picture, window):
        env.reset()
        env.step(dict.fromkeys(env.agents, 0))
    assert "\x1b" not in text.render()
    assert "<- agent_0" in text.render()
    assert "cost <= 2: broken" in text.render()
    assert picture.render().shape == (400, 700, 3)
    assert picture.render().std() > 0
    window.close()
    composition = greedy(problem)
    assert "&lt;b&gt;$" in composition._repr_html_()
    assert "infeasible" in solve(problem)._repr_html_()
    assert "broken" in evaluate(composition.policy, text)._repr_html_()
    assert "cost &lt;= 2" in problem._repr_html_()
    assert problem.workflow._repr_png_().startswith(b"\x89PNG")


def test_another_problems_solution_is_refused():
    other = solve(random_workflow_problem(seed=1))
    with pytest.raises(ValueError, match="not one of this env's problem"):
        evaluate(other.policy, team(), solution=other)


def test_the_default_learner_keeps_a_tight_sla_among_250_candidates():
    env = team(n_tasks=10, n_services=250, tightness=0.9, n_agents=1)
    learners, episodes, *_ = WorkflowFamily().composing(env.game)
    learner = agents.QLearning(env, seed=0, **learners["q-learning"])
    agents.train(learner, env, episodes=episodes, seed=0)
    assert WorkflowFamily().qualities(learner.policy, env, sample_episodes(env.game, 2, 0)).min() > 0.7
