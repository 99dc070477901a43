"""`evaluate` on any env, and teams of different members."""

import threading

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from scipy import stats

import agents
import wsc_envs


def lowest_cell(observations, infos):
    return {agent: seen["action_mask"].argmax() for agent, seen in observations.items()}


def rock(observations, infos):
    return dict.fromkeys(observations, 0)


class Cycle:
    """Rock, paper, scissors, from the start of each episode."""

    def reset(self):
        self.turn = -1

    def __call__(self, observations, infos):
        self.turn += 1
        return dict.fromkeys(observations, self.turn % 3)


def test_each_player_of_a_turn_based_game_has_its_own_return_and_frames():
    env = pettingzoo.make("aec", "classic/tictactoe-v3", render_mode="rgb_array", screen_height=60)
    result = agents.evaluate(lowest_cell, env, episodes=3, frames=1)
    assert (result.mean, result.steps.tolist()) == ({"player_1": 1, "player_2": -1}, [7] * 3)
    (film,) = result.frames
    assert len({frame.tobytes() for frame in film}) == len(film) == 8
    assert "player_2: -1 [-1, -1]" in repr(result)
    assert "<td>player_2</td>" in result._repr_html_()


def test_the_interval_is_students_and_a_seed_repeats_even_where_the_env_cannot_be_copied(quiz):
    env = quiz(spaces.Discrete(2), [0, 1])
    env.lock = threading.Lock()
    result, again, other = (agents.evaluate(rock, env, 30, seed) for seed in (1, 1, 2))
    returns = result.returns["agent_0"]
    assert returns.tolist() == again.returns["agent_0"].tolist() != other.returns["agent_0"].tolist()
    assert result.interval["agent_0"] == pytest.approx(
        stats.t.interval(0.95, 29, returns.mean(), stats.sem(returns))
    )


def test_evaluating_leaves_unseeded_training_its_own_random_numbers(quiz):
    runs, env = [], quiz(spaces.Discrete(2), [0, 1])
    for options in {}, {"evaluate": lambda policy: agents.evaluate(policy, env, 2), "eval_every": 10}:
        env.reset(seed=0)
        runs.append(agents.train(agents.Team({"agent_0": rock}), env, 40, **options).returns.tolist())
    assert runs[0] == runs[1]


def test_a_policy_that_never_arrives_is_cut_off_and_says_so():
    with pytest.warns(UserWarning, match="Pass max_steps"):
        result = agents.evaluate(rock, gymnasium.make("CliffWalking-v1"), 1)
    assert (result.mean, result.cut_off) == ({"agent_0": -10_000}, 1)


def test_one_of_our_envs_is_played_on_a_copy_at_the_policys_moment(small):
    env = small("dynamic", period=10, n_agents=1, noise=0.0)
    learner = agents.QLearning(env, seed=0)
    agents.train(learner, env, 95, seed=0)
    for played in env, small("dynamic", period=10, n_agents=1, noise=0.0):
        mean = agents.evaluate(learner, played, 4).mean["agent_0"]
        assert mean == pytest.approx(wsc_envs.evaluate(learner.policy, env, episode=94).quality)
    assert env.episode == 94

    def central(observations, infos, state):
        assert state[0] == env.state()[0] == observations["agent_0"]["observation"]
        return lowest_cell(observations, infos)

    assert agents.evaluate(agents.Team({"agent_0": central}), env, 2).steps.min() > 1


@pytest.mark.parametrize("kind", ["parallel", "aec"])
def test_a_learner_exploits_a_scripted_opponent_whose_memory_is_reset(kind):
    env = pettingzoo.make(kind, "classic/rps-v2", max_cycles=4)
    env.unwrapped.metadata = {**env.unwrapped.metadata, "is_parallelizable": kind == "parallel"}
    learner = agents.QLearning(env, seed=0, gamma=0.0)
    team = agents.Team({"player_0": Cycle(), "player_1": learner})
    history = agents.train(team, env, 60, seed=0)
    assert history.returns_by_agent["player_1"].tolist() == (-history.returns_by_agent["player_0"]).tolist()
    assert "return of player_1" in history._repr_html_()
    assert agents.evaluate(team, env, 3).mean == {"player_0": -4, "player_1": 4}
    assert (learner.episodes, learner.q[:4].any()) == (60, False)  # player_0's table is untouched


def test_a_team_of_one_learner_trains_and_resumes_as_that_learner_does(small, assert_same_tables):
    env = small("dynamic", period=10)
    alone, inside = (agents.MultiSarsa(env, seed=0) for _ in range(2))
    agents.train(alone, env, 30, seed=1)
    team = agents.Team(dict.fromkeys(env.possible_agents, inside))
    histories = [agents.train(team, small("dynamic", period=10), 15, seed=1) for _ in range(2)]
    assert_same_tables(alone, inside)
    assert sum(history.messages for history in histories) == team.messages == alone.messages
    frozen = agents.Team(dict.fromkeys(env.possible_agents, inside.policy))
    assert team.policy.episode == frozen.policy.episode == 29
    assert wsc_envs.evaluate(frozen.policy, env).quality == wsc_envs.evaluate(alone.policy, env).quality


def test_a_member_sees_only_its_own_agents_but_a_batch_policy_knows_its_place(small):
    class ByPlace(wsc_envs.BatchPolicy):
        def act(self, observed):
            return np.arange(4)[None]

    def private(observations, infos):
        assert list(observations) == list(infos) == ["agent_1"]
        return {"agent_1": 5, "agent_0": 5}

    env = small()
    team = agents.Team(dict.fromkeys(env.possible_agents, ByPlace()) | {"agent_1": private})
    assert list(team.act(*env.reset(seed=0)).values()) == [0, 5, 2, 3]


def test_misuse_is_named():
    env = pettingzoo.make("parallel", "classic/rps-v2")
    half = agents.Team({"player_0": rock})
    for call, message in [
        (lambda: agents.Team({"player_0": agents.QLearning}), "needs a learner or a policy"),
        (lambda: agents.train(half, env, 1), "but the env's are"),
        (lambda: agents.evaluate(half, env), "no action for 'player_1'"),
        (lambda: agents.evaluate(lambda observations, infos: 0, env), "dict by agent"),
        (lambda: agents.evaluate(rock, env, frames=1), "render_mode"),
        (lambda: agents.evaluate(rock, env, 0), "episodes must be at least 1"),
        (lambda: agents.evaluate(3, env), "a policy is a callable"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
