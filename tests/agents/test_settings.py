"""Settings: how they are declared and checked, and what the standard ones do, on values worked by hand."""

import dataclasses
import inspect
import math
import pickle

import numpy as np
import pytest

import agents
from agents.algorithms.q_learning import q_learning

FORMS = [
    ("q-learning", {}),
    ("sarsa", {}),
    ("multi-sarsa", {"form": "factored"}),
    ("multi-q", {"form": "factored"}),
]
FORMS += [("multi-sarsa", {"form": "joint"}), ("multi-q", {"form": "joint"})]


def value(learner, state, action):
    if learner.describe()["form"] == "joint":
        return learner.joint_values({0: state})[action,][0]
    return learner.q_values(state)[action]


@pytest.mark.parametrize(("name", "settings"), FORMS)
def test_a_step_size_of_one_over_visits_gives_each_actions_mean(scripted, tell, name, settings):
    learner = agents.LEARNERS[name](scripted(), seed=0, alpha="1/visits", **settings)
    for action, reward in [(0, 3.0), (1, 100.0), (0, 5.0), (0, 10.0)]:
        tell(learner, [0], [action], [reward])
    assert [value(learner, 0, action) for action in (0, 1)] == pytest.approx([6.0, 100.0])


def test_powers_of_visits(scripted, tell):
    learner = agents.QLearning(scripted(), seed=0, alpha="1/visits^0.5", epsilon="1/visits^0.5")
    for reward in 4.0, 8.0:
        tell(learner, [0], [0], [reward])
    assert learner.q[0, 0] == pytest.approx(4 + 4 / math.sqrt(2))
    tell(learner, [0], [0], [8.0])  # In the fourth visit, half of the actions are random.
    assert np.mean([learner.act({0: 0})[0] for _ in range(5000)]) == pytest.approx(0.5 / 2, abs=0.02)


@pytest.mark.parametrize(("name", "settings"), FORMS)
def test_the_initial_value_is_bootstrapped_from_and_draws_exploration(scripted, tell, name, settings):
    greedy = {"exploration": "epsilon-greedy", "epsilon": 0.0}
    learner = agents.LEARNERS[name](scripted(), seed=0, alpha=0.5, initial_value=10.0, **greedy, **settings)
    tell(learner, [0], [0], [-1.0], [1])
    tell(learner, [2], [1], [2.0])
    assert [value(learner, 0, 0), value(learner, 2, 1)] == pytest.approx([(10 - 1 + 9) / 2, (10 + 2) / 2])
    assert [learner.act({0: 0}), learner.act({0: 2})] == [{0: 1}, {0: 0}]


def test_rows_that_come_later_have_the_initial_value_too(scripted, tell):
    learner = agents.QLearning(scripted(n_states=10**6), seed=0, alpha=1.0, initial_value=7.0)
    for state in range(200):
        tell(learner, [state], [0], [1.0])
    assert [learner.q_values(state).tolist() for state in (199, 200)] == [[1, 7], [7, 7]]


@pytest.mark.parametrize(("name", "settings"), [case for case in FORMS if case[0].endswith("sarsa")])
@pytest.mark.parametrize(
    ("exploring", "chance"),
    [
        ({"exploration": "epsilon-greedy", "epsilon": 0.5}, 0.75),
        ({"exploration": "boltzmann", "temperature": 2.0, "cooling": 1.0}, 1 / (1 + math.exp(-3))),
    ],
)
def test_expected_sarsas_target(scripted, tell, name, settings, exploring, chance):
    learner = agents.LEARNERS[name](scripted(), seed=0, alpha=1.0, target="expected", **exploring, **settings)
    tell(learner, [1], [0], [-2.0])
    tell(learner, [1], [1], [4.0])
    tell(learner, [0], [0], [1.0], [1])
    assert value(learner, 0, 0) == pytest.approx(1 + 0.9 * (4 * chance - 2 * (1 - chance)))


@pytest.mark.parametrize("name", agents.LEARNERS)
def test_every_learner_shows_its_keywords_and_has_general_settings(scripted, name):
    kind = agents.LEARNERS[name]
    shown = {name: one.default for name, one in inspect.signature(kind).parameters.items()}
    assert dataclasses.asdict(kind.Settings()) == kind.defaults == dict(list(shown.items())[5:])
    assert kind(scripted(), preset="general").settings.items() >= kind.presets["general"].items()


def test_keywords_override_a_preset(scripted):
    learner = agents.Sarsa(scripted(), seed=0, preset="general", exploration="boltzmann")
    assert (learner.config.gamma, learner.config.exploration) == (0.99, "boltzmann")
    assert "gamma=0.99" in repr(learner)


class Replaying(agents.TabularLearner):
    name = "replaying"
    defaults = {"alpha": 0.5, "gamma": 0.9, "epsilon": 0.1, "memory": 50_000, "layers": [2, 3]}  # noqa: RUF012

    @property
    def advance(self):
        return q_learning


def test_a_subclass_has_settings_of_its_own(scripted, tell, tmp_path):
    learner = Replaying(scripted(), memory=60_000)
    tell(learner, [0], [0], [4.0])
    learner.save(tmp_path / "own.npz")
    for twin in Replaying.load(tmp_path / "own.npz", scripted()), pickle.loads(pickle.dumps(learner)):
        assert (twin.settings["memory"], twin.settings["layers"], twin.q[0, 0]) == (60_000, [2, 3], 2.0)
    with pytest.raises(ValueError, match="alpha must be at most 1"):
        Replaying(scripted(), alpha=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alhpa": 0.1}, "Did you mean 'alpha'"),
        ({"alpha": 1.5}, "alpha must be at most 1"),
        ({"alpha": "1/n"}, "1/visits"),
        ({"alpha": "1/visits^2"}, "at most 1"),
        ({"gamma": math.nan}, "gamma must be a finite number"),
        ({"epsilon": {"start": 1, "end": 0}}, "lacks episodes"),
        ({"epsilon": {"start": 1, "end": 0, "episodes": 5, "shape": "exponential"}}, "end must be at least"),
        ({"fictitious_play": "no"}, "true or false"),
        ({"samples": 11}, "cannot exceed memory"),
        ({"temperature": 0}, "temperature must be at least"),
        ({"exploration": "softmax"}, "unknown exploration"),
        ({"form": "jiont"}, "Did you mean 'joint'"),
        ({"preset": "genral"}, "Did you mean 'general'"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"epsilon": 0.05}, "epsilon has no effect unless exploration="),
        ({"exploration": "epsilon-greedy", "temperature": 0.05}, "temperature has no effect"),
        ({"beliefs": "counts", "memory": 20}, "memory has no effect unless beliefs="),
        ({"fictitious_play": False, "samples": 2}, "samples has no effect unless fictitious_play=True"),
        ({"form": "factored", "fallback": False}, "fallback has no effect unless form='joint'"),
    ],
)
def test_a_bad_setting_is_named(scripted, settings, message):
    with pytest.raises(ValueError, match=message):
        agents.MultiSarsa(scripted(), **settings)
