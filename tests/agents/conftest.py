import pathlib
import runpy
import types

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces

from agents.tabular.layout import changing_arrays

MATRIX_GAMES = pathlib.Path(__file__).parents[2] / "examples" / "matrix_games.py"


class Scripted(pettingzoo.ParallelEnv):
    """Only spaces, for tests that tell a learner by hand what happened."""

    def __init__(self, n_agents=1, n_states=3, n_actions=2, interchangeable=False):
        self.possible_agents = list(range(n_agents))
        self.metadata = {"interchangeable_agents": interchangeable}
        self.spaces = spaces.Discrete(n_states), spaces.Discrete(n_actions)

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]


class Quiz(gymnasium.Env):
    """One step: shows one of `questions`, and pays 1 for the answer of the same position."""

    def __init__(self, observation_space, questions, action_space=None, answers=None, info=None, prize=1.0):
        self.observation_space, self.questions, self.info, self.prize = (
            observation_space,
            questions,
            info,
            prize,
        )
        self.action_space = action_space or spaces.Discrete(len(questions))
        self.answers = answers or range(len(questions))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.asked = self.np_random.integers(len(self.questions))
        return self.questions[self.asked], dict(self.info or {})

    def step(self, action):
        assert self.action_space.contains(action)
        return None, self.prize if np.array_equal(action, self.answers[self.asked]) else 0.0, True, False, {}


def _tell(learner, states, actions, rewards, next_states=None, truncated=False):
    """One transition of every agent, from lists. Returns the actions chosen next."""
    ended = next_states is None
    following = dict(enumerate(states if ended else next_states))
    learner.act(dict(enumerate(states)), {})
    flags = dict.fromkeys(following, ended), dict.fromkeys(following, truncated)
    learner.observe(dict(enumerate(actions)), following, dict(enumerate(rewards)), *flags, {})
    return None if ended or truncated else list(learner.act(following, {}).values())


def _assert_same_tables(first, second):
    ours, theirs = changing_arrays(first.memory), changing_arrays(second.memory)
    # Seats hold the step in hand, and a row's maximum is a cache that is rebuilt on demand.
    caches = ("seats.", *(f"values.rows.{name}" for name in ("best", "rival", "ties", "leader")))
    for path in ours:
        if not path.startswith(caches):
            np.testing.assert_array_equal(ours[path], theirs[path], err_msg=path)


def _small(name="team", **settings):
    return pettingzoo.make("parallel", f"wsc/{name}-v0", **{"n_states": 12, "n_services": 6, **settings})


@pytest.fixture
def scripted():
    return Scripted


@pytest.fixture
def quiz():
    return Quiz


@pytest.fixture
def tell():
    return _tell


@pytest.fixture
def assert_same_tables():
    return _assert_same_tables


@pytest.fixture
def small():
    """Make a small composition env."""
    return _small


@pytest.fixture(scope="session")
def matrix_games():
    return types.SimpleNamespace(**runpy.run_path(str(MATRIX_GAMES)))
