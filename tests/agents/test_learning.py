"""What the learners reach, against exact optima."""

import numpy as np
import pettingzoo
import pytest

import agents
import wsc_envs
from agents.primitives.records import named_arrays


def deviation(name, env, episodes, seed=0, samples=4, **settings):
    learner = agents.LEARNERS[name](env, seed=seed, **settings)
    agents.train(learner, env, episodes, seed=seed)
    return wsc_envs.evaluate(learner.policy, env, samples=samples).deviation


def test_the_form_follows_the_size_of_the_joint_space(small):
    assert agents.MultiSarsa(small(n_states=8, n_services=5, n_agents=2)).describe()["form"] == "joint"
    facts = agents.MultiSarsa(small()).describe()
    assert (facts["form"], facts["reward_signal"]) == ("factored", "own_reward")
    assert agents.MultiSarsa(small(), form="joint").describe()["reward_signal"] == "team"


@pytest.mark.parametrize("first", [0, 1000, 2000])
def test_the_joint_form_closes_most_of_the_gap_to_the_optimum(small, first):
    scores = []
    for seed in range(first, first + 10):
        env = small(n_states=8, n_services=5, n_agents=2, problem_seed=seed)
        team = agents.MultiSarsa(env, seed=seed, form="joint")
        agents.train(team, env, 20_000, seed=seed)
        scores.append(wsc_envs.evaluate(team.policy, env, samples=16).normalized)
    assert np.mean(scores) > 0.75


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
