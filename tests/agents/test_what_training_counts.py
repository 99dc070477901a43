"""Cases in which a run could look sound and mean something else."""

import threading

import gymnasium
import joblib
import pettingzoo
import pytest

import agents
import wsc_envs


def test_a_reward_wrapper_is_obeyed_or_refused(make_env):
    plain = make_env("wsc/Composition-v0", n_states=4, n_services=5)
    negated = gymnasium.wrappers.TransformReward(plain, lambda reward: -reward)
    with pytest.raises(ValueError, match="own_reward=False"):
        agents.train(agents.QLearning(negated, seed=0), negated, 10, seed=0)
    learner = agents.QLearning(negated, seed=0, own_reward=False)
    agents.train(learner, negated, 300, seed=0)
    score = wsc_envs.evaluate(learner.policy, plain)
    assert score.quality < score.random


@pytest.mark.parametrize("name", ["multi-sarsa", "q-learning", "prioritized-sweeping"])
def test_a_learner_learns_from_the_reward_that_the_env_was_asked_for(small, name):
    tables = {}
    for reward in None, "team", "individual", "composition":
        env = small() if reward is None else small(reward=reward)
        learner = agents.LEARNERS[name](small(), seed=0)  # It is the env of the training that counts.
        agents.train(learner, env, 50, seed=0)
        assert learner.describe()["reward_signal"] == (reward or "own_reward")
        tables[reward] = learner.q.tobytes()
    assert tables.pop(None) == tables["individual"]
    assert len(set(tables.values())) == 3


@pytest.mark.parametrize("wrap", [lambda env: env, pettingzoo.utils.BaseParallelWrapper])
def test_a_workflow_costs_one_invocation_a_task_whatever_the_team(wrap, make_env):
    for n_agents in (1, 2, 4):
        env = wrap(make_env("wsc/sla-v0", n_tasks=8, n_agents=n_agents))
        assert agents.train(agents.QLearning(env, seed=0), env, 5, seed=0).invocations == 5 * 8


def test_a_learner_is_scored_at_the_moment_that_it_knows_on_any_env(small, tmp_path):
    env, used = small("dynamic", period=10), small("dynamic", period=10)
    team = agents.QLearning(env, seed=0)
    agents.train(team, env, 120, seed=0)
    team.save(tmp_path / "team.npz")
    used.reset(seed=5)
    fresh = small("dynamic", period=10)
    cases = [
        (team, small("dynamic", period=10)),
        *((agents.load(tmp_path / "team.npz", one), one) for one in (used, fresh)),
    ]
    for learner, other in cases:
        score = wsc_envs.evaluate(learner.policy, other)
        assert learner.policy.episode == score.episode == 119
        assert score.quality == wsc_envs.evaluate(team.policy, env, episode=119).quality


def test_a_loop_of_ones_own_keeps_the_moment_true(small):
    env, other = small("dynamic"), small("dynamic")
    team = agents.QLearning(env, seed=0)
    agents.train(team, env, 5, seed=0)
    for played, expected in (env, 700), (other, None):
        actions = team.act(*played.reset(seed=0, options={"episode": 700}))
        team.observe(actions, *played.step(actions))
        assert team.policy.episode == expected


def test_the_callback_gets_a_users_policy_with_its_moment_its_reset_and_the_state(small):
    class Own:
        episode, resets = 0, 0  # a count of its own, which is not the env's clock

        def act(self, observations, infos, state):
            assert state[0] == observations["agent_0"]["observation"]
            return dict.fromkeys(observations, 0)

        policy = act

        def observe(self, *outcome):
            pass

        def reset_policy(self):
            self.resets += 1

    def score(policy):
        return wsc_envs.evaluate(policy, small("dynamic", period=10), samples=3).episode

    own = Own()
    history = agents.train(own, small("dynamic", period=10), 30, seed=0, evaluate=score, eval_every=15)
    assert ([point.result for point in history.evaluations], own.resets) == ([14, 29], 6)


def test_a_learner_trains_on_the_read_only_maps_that_joblib_sends(small, assert_same_tables, tmp_path):
    learner = agents.MultiSarsa(small(), seed=0)
    joblib.dump(learner, tmp_path / "learner")
    mapped = joblib.load(tmp_path / "learner", mmap_mode="r")
    for one in learner, mapped:
        agents.train(one, small(), 20, seed=0)
    assert_same_tables(learner, mapped)


def test_two_threads_on_one_learner_train_one_after_the_other(small, assert_same_tables):
    shared, alone = (agents.MultiSarsa(small(), seed=0, form="joint") for _ in range(2))
    agents.train(alone, small(), 6000, seed=0)
    threads = [
        threading.Thread(target=agents.train, args=(shared, small(), 3000, 0), daemon=True) for _ in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert_same_tables(shared, alone)
