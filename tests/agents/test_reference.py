"""The compiled learners against `agents.reference`, on the same transitions, and both against the papers."""

import dataclasses
import pathlib
import runpy

import numpy as np
import pettingzoo
import pytest

import agents
from agents import reference

PLAIN_LOOPS = pathlib.Path(__file__).parents[2] / "benchmarks" / "speed" / "plain_loops.py"


class Replay:
    """Lets a compiled team play `env`, while the reference is told the same transitions and choices."""

    def __init__(self, team, plain, env):
        self.team, self.env, self.plain, self.shown = team, env, plain, {}
        plain.choose = self.choose

    def states(self):
        seen = zip(self.observations.values(), self.infos.values(), strict=True)
        states = tuple(None if info["own_done"] else int(one["observation"]) for one, info in seen)
        self.shown[states] = self.observations, self.infos
        return states

    def choose(self, states):
        chosen = self.team.memory.seats["action"].tolist()  # Sarsa chooses even after the last step
        return tuple(None if state is None else action for state, action in zip(states, chosen, strict=True))

    def step(self, states, actions):
        played = self.team.act(self.observations, self.infos)
        self.observations, *outcome, self.infos = self.env.step(played)
        self.team.observe(played, self.observations, *outcome, self.infos)
        return self.states(), [info["own_reward"] for info in self.infos.values()], not self.env.agents

    def run(self, episodes):
        for episode in range(episodes):
            self.observations, self.infos = self.env.reset(seed=episode)
            self.team.observe({}, self.observations, {}, {}, {}, self.infos)
            reference.play_episode(self.plain, self.states(), self.step)
        return self

    def assert_same_chances(self, states):
        draws = [self.team.act(*self.shown[states])["agent_0"] for _ in range(4000)]
        weights = self.plain.weights(states, 0)
        assert np.bincount(draws, minlength=len(weights)) / 4000 == pytest.approx(
            weights / weights.sum(), abs=0.03
        )


COOL = {"temperature": 0.3, "samples": 10}  # Values then matter to the draw, and WEQ is no sample.


def test_the_joint_form_is_algorithm_1(small):
    env = small(n_states=6, n_services=3, n_agents=2)
    plain = reference.JointSarsa(env.game.problem.graph.counts, constants=reference.Constants(**COOL))
    team = agents.MultiSarsa(env, seed=0, form="joint", **COOL)
    replay = Replay(team, plain, env).run(150)
    assert len(team.q) == len(plain.q) > 30
    for (states, actions), value in plain.q.items():
        ours = team.joint_values(*replay.shown[states])[tuple(action or 0 for action in actions)]
        assert ours == pytest.approx([value, value], rel=1e-12)
    starts = [states for states in plain.history if None not in states]
    replay.assert_same_chances(max(starts, key=lambda states: len(plain.history[states])))


@pytest.mark.parametrize("preset", ["team", "congestion"])
def test_the_factored_form_is_the_reference(small, preset):
    env = small(preset, n_services=3)
    plain = reference.FactoredSarsa(env.game.problem.graph.counts, constants=reference.Constants(**COOL))
    team = agents.MultiSarsa(env, seed=0, form="factored", **COOL)
    replay = Replay(team, plain, env).run(100)
    assert plain.crowding.any()
    assert team.q == pytest.approx(plain.q, abs=1e-10)
    assert team.memory.extra.crowding == pytest.approx(plain.crowding, abs=1e-10)
    replay.assert_same_chances(next(iter(replay.shown)))


def test_the_markets_clients_are_the_reference():
    env = pettingzoo.make("parallel", "ipa/market-v0")
    clients, plain = agents.JointQLearning(env, seed=0), reference.MarketQLearners(2, 101, 101)
    for episode in range(25):
        observations, infos = env.reset(seed=episode)
        while env.agents:
            price, demands = observations["client_0"], clients.act(observations, infos)
            observations, rewards, cleared, truncations, infos = env.step(demands)
            clients.observe(demands, observations, rewards, cleared, truncations, infos)
            following = None if cleared["client_0"] else observations["client_0"]
            plain.update(price, list(demands.values()), list(rewards.values()), following)
    assert np.count_nonzero(plain.q) > 10
    assert clients.q == pytest.approx(plain.q.reshape(-1, 101), abs=1e-12)


def constants(learner_class, *names):
    return [learner_class.defaults[name] for name in names]


def test_the_composition_papers_constants():
    """Section 5.1 has alpha, gamma and epsilon, and the text before Eq. 11 has the cooling."""
    for baseline in (agents.Sarsa, agents.QLearning):
        assert constants(baseline, "alpha", "gamma", "epsilon", "exploration") == [
            0.6,
            0.9,
            0.6,
            "epsilon-greedy",
        ]
    expected = {"alpha": 0.6, "gamma": 0.9, "cooling": 0.999}
    expected |= {"temperature": 10, "min_temperature": 0.01, "memory": 10, "samples": 5}
    assert dataclasses.asdict(reference.Constants()) == expected
    for team in (agents.MultiSarsa, agents.MultiQ):
        assert constants(team, *expected) == list(expected.values())
        assert constants(team, "exploration", "fictitious_play", "initial_value") == ["boltzmann", True, 0]
    assert agents.MultiSarsa.defaults["target"] == agents.Sarsa.defaults["target"] == "sampled"


def test_the_market_papers_constants():
    assert constants(agents.JointQLearning, "alpha", "gamma", "epsilon") == [0.1, 0.4, 0.4]
    assert constants(agents.JointQLearning, "exploration", "share_table") == ["epsilon-greedy", False]
    plain = reference.MarketQLearners
    assert (plain.alpha, plain.gamma, plain.epsilon) == (0.1, 0.4, 0.4)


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
