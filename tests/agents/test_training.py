"""`train`: its two loops, its history, and its ways of stopping."""

import copy
import pickle
import signal
import threading

import gymnasium
import numpy as np
import pettingzoo
import pytest
from pettingzoo.utils import BaseParallelWrapper

import agents
from servicezoo_core.envs import ParallelEnv, vectorize

CASES = [
    *((name, "dynamic", {"period": 20}, {}) for name in agents.LEARNERS),
    ("multi-sarsa", "congestion", {}, {}),
    ("multi-sarsa", "congestion", {}, {"beliefs": "counts", "share_table": False}),
    ("multi-q", "congestion", {}, {"exploration": "epsilon-greedy"}),
    ("multi-sarsa", "unreliable", {"max_cycles": 5}, {"form": "joint"}),
    ("multi-q", "team", {"n_agents": 2, "reward": "individual"}, {"form": "joint", "beliefs": "counts"}),
    ("sarsa", "unreliable", {"max_cycles": 5}, {"own_reward": False, "exploration": "boltzmann"}),
    ("q-learning", "team", {"observe": "team", "n_agents": 20}, {}),  # too many states even to number
    ("prioritized-sweeping", "unreliable", {"observe": "team", "n_agents": 5}, {}),
    ("prioritized-sweeping", "congestion", {}, {}),
    ("sarsa", "team", {"reward": "composition"}, {"preset": "general", "target": "expected"}),
]


@pytest.fixture
def both_loops(assert_same_tables):
    def compare(name, make_env, wrapper, **settings):
        runs = []
        for env in (make_env(), wrapper(make_env())):
            learner = agents.LEARNERS[name](env, seed=3, **settings)
            runs.append((learner, agents.train(learner, env, 120, seed=5), env.unwrapped))
        (fast, fast_history, fast_env), (slow, slow_history, slow_env) = runs
        assert (fast_history.compiled, slow_history.compiled) == (True, False)
        assert_same_tables(fast, slow)
        np.testing.assert_array_equal(fast_history.ledger, slow_history.ledger)
        assert fast.describe() == slow.describe()
        assert fast.episodes == 120
        assert fast.q.any() == (name != "random-agent")
        np.testing.assert_equal(fast_env.reset(), slow_env.reset())

    return compare


@pytest.mark.parametrize(("name", "preset", "overrides", "settings"), CASES)
def test_both_loops_give_identical_tables(both_loops, small, name, preset, overrides, settings):
    both_loops(name, lambda: small(preset, **overrides), BaseParallelWrapper, **settings)


@pytest.mark.parametrize("env_id", ["ipa/market-v0", "ipa/multi_resource-v0"])
def test_both_loops_give_identical_tables_on_the_market(both_loops, env_id):
    def make():
        return pettingzoo.make("parallel", env_id, max_cycles=60)

    both_loops("joint-q-learning", make, BaseParallelWrapper, epsilon=agents.Schedule(1.0, 0.2, 50))


def test_both_loops_give_identical_tables_through_gymnasium(both_loops):
    both_loops("q-learning", lambda: gymnasium.make("wsc/Composition-v0", n_services=5), gymnasium.Wrapper)


def test_the_aec_form_trains_like_the_parallel_one(small, assert_same_tables):
    envs = small(), pettingzoo.make("aec", "wsc/team-v0", n_states=12, n_services=6)
    learners = [agents.MultiSarsa(env, seed=0) for env in envs]
    for learner, env in zip(learners, envs, strict=True):
        agents.train(learner, env, 30, seed=0)
    assert_same_tables(*learners)


def test_a_users_own_loop_equals_train(small, assert_same_tables):
    env = small()
    trained, by_hand = agents.MultiSarsa(env, seed=0), agents.MultiSarsa(env, seed=0)
    history = agents.train(trained, env, 20, seed=1)
    rows = []
    for episode in range(20):
        observations, infos = env.reset(seed=None if episode else 1)
        rewards, calls, messages = [], 0, by_hand.messages
        while env.agents:
            calls += sum(not info["own_done"] for info in infos.values())
            actions = by_hand.act(observations, infos)
            observations, paid, *flags, infos = env.step(actions)
            by_hand.observe(actions, observations, paid, *flags, infos)
            rewards.append(paid["agent_0"])
        discounted = sum(reward * 0.9**step for step, reward in enumerate(rewards))
        rows.append([sum(rewards), discounted, len(rewards), calls, by_hand.messages - messages])
    assert_same_tables(trained, by_hand)
    frame = history.to_frame()
    assert list(frame) == ["return", "discounted_return", "steps", "invocations", "messages"]
    assert frame.to_numpy() == pytest.approx(np.array(rows))
    assert (history.invocations, history.messages) == (frame["invocations"].sum(), trained.messages)
    assert history.to_frame(by_agent=True)["return_agent_2"].to_numpy() == pytest.approx(history.returns)
    assert "19 to 20" in history._repr_html_()
    assert "factored" in trained._repr_html_()


def test_nothing_that_a_user_added_is_skipped(small, monkeypatch):
    class Subclass(ParallelEnv):
        pass

    class Watched(agents.QLearning):
        def observe(self, *arguments):
            super().observe(*arguments)

    def is_compiled(env, learner_class=agents.QLearning, **settings):
        return agents.train(learner_class(env, **settings), env, 1).compiled

    patched, step = small(), ParallelEnv.step
    patched.step = lambda actions: step(patched, actions)
    assert is_compiled(small())
    assert not is_compiled(patched)
    assert not is_compiled(Subclass(small().game))
    assert not is_compiled(small(), Watched)
    assert not is_compiled(small(), encoder=int)
    assert not is_compiled(small(view="flat"), bins=2)
    monkeypatch.setattr(ParallelEnv, "step", lambda self, actions: step(self, actions))
    assert not is_compiled(small())


@pytest.mark.parametrize("name", agents.LEARNERS)
def test_evaluating_copying_and_pausing_change_nothing(small, assert_same_tables, name):
    env = small("dynamic", period=10)
    whole, parts = (agents.LEARNERS[name](env, seed=0) for _ in range(2))
    expected = agents.train(whole, env, 50, seed=2)

    def play_on_the_env_itself(policy):
        return env.step(policy(*env.reset(seed=99)))[4]["agent_0"]["illegal"]

    first = agents.train(parts, env, 25, seed=2, evaluate=play_on_the_env_itself, eval_every=10)
    parts = pickle.loads(pickle.dumps(copy.deepcopy(parts)))
    second = agents.train(parts, small("dynamic", period=10), 25)
    assert_same_tables(whole, parts)
    np.testing.assert_array_equal(expected.ledger, np.concatenate([first.ledger, second.ledger]))
    spent = first.to_frame()["invocations"].cumsum()
    assert first.evaluations == [(episode, spent[episode], False) for episode in (10, 20, 25)]


def test_the_env_is_left_as_after_an_episode(small):
    env = small()
    agents.train(agents.Sarsa(env), env, 7, seed=0)
    assert (env.episode, env.agents) == (6, [])
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step({})


def test_without_a_seed_the_envs_own_counts(small):
    env, other = small(), small()
    env.reset(seed=4)
    unseeded = agents.train(agents.Sarsa(env, seed=0), env, 10)
    np.testing.assert_array_equal(
        unseeded.ledger, agents.train(agents.Sarsa(other, seed=0), other, 10, 4).ledger
    )


@pytest.mark.parametrize("wrapper", [lambda env: env, BaseParallelWrapper])
@pytest.mark.parametrize("unit", ["invocations", "steps"])
def test_training_stops_at_a_number_of_invocations_or_steps(small, wrapper, unit):
    env = wrapper(small())
    spent = agents.train(agents.Sarsa(env), env, **{unit: 8000}).to_frame()[unit].cumsum()
    assert spent.iloc[-2] < 8000 <= spent.iloc[-1]


def test_the_rule_of_convergence(rng):
    episodes, noise = np.arange(20_000), rng.normal(0, 0.1, 20_000)
    assert 3000 < agents.convergence_episode(np.minimum(episodes / 3000, 1) + noise) < 5000
    assert agents.convergence_episode(episodes / 3000 + noise) is None
    assert agents.convergence_episode(noise[:5000]) is None
    assert agents.convergence_episode(np.full(1000, 0.1)) is None  # it never moved


def test_training_stops_where_the_rule_says(small):
    env = small(n_agents=1)
    stopped = agents.train(agents.MultiSarsa(env, seed=0), env, 40_000, 0, stop_on_convergence=True)
    whole = agents.train(agents.MultiSarsa(env, seed=0), env, 40_000, 0)
    assert (stopped.converged, whole.converged) == (True, False)
    assert stopped.episodes == agents.convergence_episode(whole.discounted_returns)


@pytest.mark.parametrize("wrapper", [lambda env: env, BaseParallelWrapper])
def test_ctrl_c_leaves_the_learner_usable(small, wrapper):
    env = wrapper(small())
    learner = agents.MultiSarsa(env, seed=0)
    agents.train(learner, env, 1, seed=0)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        agents.train(learner, env, 10**9, invocations=10**12)
    signal.signal(signal.SIGINT, previous)
    before = learner.episodes
    assert agents.train(learner, env, 5).episodes == learner.episodes - before == 5
    assert len(learner.policy(*env.reset())) == 4


def test_a_learner_in_plain_python_trains(small):
    class FirstLegal:
        steps = 0

        def act(self, observations, infos):
            return {agent: seen["action_mask"].argmax() for agent, seen in observations.items()}

        def observe(self, actions, observations, rewards, terminations, truncations, infos):
            self.steps += 1

    learner = FirstLegal()
    assert agents.train(learner, small(), 5, seed=0).steps == learner.steps > 5
    with pytest.raises(ValueError, match="needs a method policy"):
        agents.train(learner, small(), 5, evaluate=print)


def test_the_progress_bar_goes_to_standard_error_when_asked(small, capsys):
    env = small()
    agents.train(agents.Sarsa(env), env, 12)
    assert capsys.readouterr() == ("", "")
    agents.train(agents.Sarsa(env), env, 12, progress=True)
    assert "12/12" in capsys.readouterr().err


def test_misuse_is_named(small):
    env = small()
    learner = agents.Sarsa(env)
    for arguments, message in [
        ((learner, small(n_states=40), 1), "spaces differ"),
        ((learner, small(n_agents=5), 1), "spaces differ"),
        ((agents.Sarsa, env, 1), "methods act and observe"),
        ((learner, vectorize(env, 2), 1), "one env"),
        ((learner, "wsc/team-v0", 1), "PettingZoo or Gymnasium env"),
        ((learner, env), "needs a budget"),
        ((learner, env, -1), "episodes must be at least 0"),
        ((learner, env, 10**12), "in parts"),
        ((learner, env, 1, 0, None, 5), "eval_every needs evaluate"),
    ]:
        with pytest.raises(ValueError, match=message):
            agents.train(*arguments)
    for method in (learner.act, learner.policy):
        with pytest.raises(ValueError, match="a dict by agent"):
            method({"someone": 0})
