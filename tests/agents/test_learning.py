"""What the learners reach, against exact optima."""

import pathlib
import runpy

import numpy as np
import pettingzoo
import pytest

import agents
import wsc_envs
from agents.primitives.records import named_arrays

PLAIN_LOOPS = pathlib.Path(__file__).parents[2] / "benchmarks" / "speed" / "plain_loops.py"


def deviation(name, env, episodes, seed=0, samples=4, **settings):
    learner = agents.LEARNERS[name](env, seed=seed, **settings)
    agents.train(learner, env, episodes, seed=seed)
    return wsc_envs.evaluate(learner.policy, env, samples=samples).deviation


def test_the_form_follows_the_size_of_the_joint_space(small):
    assert agents.MultiSarsa(small(n_states=8, n_services=5, n_agents=2)).describe()["form"] == "joint"
    facts = agents.MultiSarsa(small()).describe()
    assert (facts["form"], facts["reward_signal"]) == ("factored", "own_reward")
    assert agents.MultiSarsa(small(), form="joint").describe()["reward_signal"] == "team"


def test_the_joint_form_nears_the_optimum_of_small_problems(small):
    """A mean over ten problems has a standard error of 0.8%, and the first ten alone give just over 3%."""
    envs = [small(n_states=8, n_services=5, n_agents=2, problem_seed=seed) for seed in range(30)]
    assert np.mean([deviation("multi-sarsa", env, 20_000, seed, 16) for seed, env in enumerate(envs)]) < 0.03


def test_the_fallback_speaks_only_where_the_team_never_acted(scripted, tell):
    for fallback in (True, False):
        team = agents.MultiSarsa(scripted(2, n_actions=50), seed=0, form="joint", fallback=fallback)
        tell(team, [0, 1], [7, 9], [1.0, 1.0])
        assert team.policy({0: 0, 1: 1}) == {0: 7, 1: 9}
        assert (team.policy({0: 0, 1: 2})[0] == 7) == fallback


def test_the_team_settles_on_one_of_two_optimal_equilibria(matrix_games):
    payoffs = matrix_games.penalty_game(0)
    runs = [matrix_games.greedy_payoff(agents.MultiSarsa, payoffs, 3000, seed) for seed in range(20)]
    assert runs.count(10) >= 19


def test_the_matrix_games_example_prints_a_row_for_each_learner(matrix_games, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["matrix_games.py", "--seeds", "2", "--episodes", "20"])
    matrix_games.main()
    assert capsys.readouterr().out.count("%") == len(matrix_games.LEARNERS) * len(matrix_games.GAMES)


def test_the_papers_game_at_the_papers_size():
    env = pettingzoo.make("parallel", "wsc/team-v0")
    assert deviation("multi-sarsa", env, 5000) < 0.2
    assert deviation("prioritized-sweeping", env, 1000) < 0.008
    assert deviation("random-agent", env, 10) > 0.3


@pytest.mark.parametrize("preset", ["dynamic", "unreliable", "deceptive"])
def test_the_model_based_learner_halves_the_deviation_of_the_papers(preset):
    envs = [pettingzoo.make("parallel", f"wsc/{preset}-v0", problem_seed=seed) for seed in range(3)]
    names = "prioritized-sweeping", "multi-sarsa", "q-learning", "sarsa"
    ours, *theirs = (np.mean([deviation(name, env, 2800) for env in envs]) for name in names)
    assert ours <= min(theirs) / 2


@pytest.mark.parametrize("name", ["multi-sarsa", "prioritized-sweeping"])
def test_a_greedy_team_spreads_out_under_congestion(name):
    env = pettingzoo.make("parallel", "wsc/congestion-v0")
    learner = agents.LEARNERS[name](env, seed=0)
    agents.train(learner, env, 3000, seed=0)
    score = wsc_envs.evaluate(learner.policy, env, samples=2)
    assert len(set(learner.policy(*env.reset()).values())) > 1
    assert score.quality > score.greedy


def test_the_largest_stated_team_has_small_tables(scripted):
    env = scripted(16, 400, 4000, interchangeable=True)
    for learner_class in (agents.MultiSarsa, agents.PrioritizedSweeping):
        assert sum(array.nbytes for array in named_arrays(learner_class(env).memory).values()) < 64 * 2**20


def test_the_plain_loops_of_the_speed_comparison_learn_what_ours_do(small):
    plain = runpy.run_path(str(PLAIN_LOOPS))
    env = small()
    team = agents.MultiSarsa(env, seed=0)
    steps, q = plain["multi_sarsa"](env.game.problem, 4, 2000)
    assert steps == pytest.approx(agents.train(team, env, 2000, seed=0).steps, rel=0.05)
    assert np.abs(q - team.q).mean() < 0.1 * np.abs(q).mean()

    market = pettingzoo.make("parallel", "ipa/market-v0")
    clients = agents.JointQLearning(market, seed=0)
    steps, q = plain["joint_q_learning"](3000)
    assert steps == pytest.approx(agents.train(clients, market, 3000, seed=0).steps, rel=0.4)
    assert q.max(axis=2).mean() == pytest.approx(clients.q.max(axis=1).mean(), rel=0.4)
