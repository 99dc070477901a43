import gc
import os

# Before anything loads them: no window may open, and tests that run side by side get a core each.
os.environ["MPLBACKEND"] = "agg"
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ.setdefault("OMP_NUM_THREADS", "1")

import gymnasium
import numpy as np
import pettingzoo
import pytest

import ipa_envs  # noqa: F401 - registers its ids
import wsc_envs  # noqa: F401
from servicezoo_core.registry import single_ids, team_ids

gc.set_threshold(100_000)  # compiling makes millions of objects, and each collection walks them


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Compile each kernel once: one worker takes the learners, and tests that start processes come later.

    Short files come last, so that neither worker waits long for the other.
    """
    order, part = {"agents": -1, "test_docs.py": 1, "test_examples.py": 1, "bench": 2, "wsc": 3}, {}
    for item in items:
        path = item.nodeid.split("::")[0]
        part[item] = order.get(path.split("/")[1], 0)
        item.add_marker(pytest.mark.xdist_group("learners" if part[item] < 0 else path))
    items.sort(key=part.get)


def _make(env_id, **settings):
    if env_id in team_ids():
        return pettingzoo.make("parallel", env_id, **settings)
    return gymnasium.make(env_id, **settings)


def _random_actions(game, rng, n_envs):
    """[env, agent, ...], with no regard for masks."""
    space, shape = game.action_space, (n_envs, len(game.agents))
    if isinstance(space, gymnasium.spaces.Discrete):
        return rng.integers(space.n, size=shape)
    return rng.uniform(space.low, space.high, (*shape, *space.shape)).astype(space.dtype)


@pytest.fixture(params=team_ids())
def team_id(request):
    return request.param


@pytest.fixture(params=single_ids())
def single_id(request):
    return request.param


@pytest.fixture(params=team_ids() + single_ids())
def any_id(request):
    return request.param


@pytest.fixture
def make_env():
    """Make any of our ids, whichever registry holds it."""
    return _make


@pytest.fixture
def random_actions():
    return _random_actions


@pytest.fixture
def rng():
    return np.random.default_rng(0)
