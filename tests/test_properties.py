"""Seeded properties of every env. `make test` runs this file with Numba's bounds checks on."""

import gymnasium
import numpy as np
import pytest

import agents
import ipa_envs
import wsc_envs
from servicezoo_core.adapters.parallel import as_parallel
from servicezoo_core.envs import vectorize


def check_random_play(env, random_actions, rng, steps=300):
    batch = vectorize(env, 8, mask_in_observation=True)
    low, high = batch.game.reward_bounds
    seen, info = batch.reset(seed=int(rng.integers(1000)), options={"episode": int(rng.integers(5000))})
    layout = {key: (array.dtype, array.shape) for key, array in info.items()}
    lengths, restarting = np.zeros(8, int), np.zeros(8, bool)
    for _ in range(steps):
        assert seen in batch.observation_space
        if isinstance(seen, dict):
            assert seen["action_mask"].any(axis=-1).all()
        assert batch.state()[0] in batch.game.state_space
        actions = random_actions(batch.game, rng, 8).reshape(batch.action_space.shape)
        seen, rewards, terminated, truncated, info = batch.step(actions)
        assert ((rewards >= low - 1e-9) & (rewards <= high + 1e-9))[~restarting].all()
        assert {key: (array.dtype, array.shape) for key, array in info.items()} == layout
        assert all(np.isfinite(array).all() for array in info.values())
        assert not (terminated & truncated).any()
        lengths = np.where(restarting, 0, lengths + 1)
        restarting = (terminated | truncated).reshape(8, -1).all(axis=1)
        assert restarting[lengths >= batch.max_cycles].all()


@pytest.mark.parametrize("view", ["index", "flat"])
def test_random_play_stays_within_spaces_and_bounds(any_id, view, make_env, random_actions, rng):
    check_random_play(make_env(any_id, view=view, max_cycles=70), random_actions, rng, 150)


@pytest.mark.parametrize("seed", range(24))
def test_any_mix_of_options_keeps_its_promises(seed, make_env, random_actions):
    rng = np.random.default_rng(seed)
    options = ("fluctuation", "noise", "drift", "shifts", "churn", "outages", "congestion", "slip")
    settings = {name: float(rng.choice([0, 0, rng.random(), 1])) for name in options}
    if seed % 5 == 0:
        settings["replay"] = wsc_envs.Measurements(rng.uniform(0.1, 9, (3, 4, 2)))
    env = make_env(
        "wsc/team-v0",
        n_states=int(rng.integers(2, 12)),
        n_services=int(rng.integers(1, 6)),
        n_agents=int(rng.integers(1, 6)),
        failures=bool(seed % 2),
        reward=("team", "individual", "composition")[seed % 3],
        observe=("own", "team")[seed // 4 % 2],
        problem_seed=seed,
        **settings,
    )
    check_random_play(env, random_actions, rng, 60)

    def erratic(observations, infos):
        return dict(zip(observations, random_actions(env.game, rng, 1)[0], strict=True))

    score = wsc_envs.evaluate(erratic, env, episode=int(rng.integers(5000)), samples=4)
    assert score.quality <= score.optimum + 1e-9 + 4 * score.stderr * bool(settings["congestion"])


def test_the_continuous_market_stays_within_spaces_and_bounds(make_env, random_actions, rng):
    for env_id in ("ipa/market-v0", "ipa/multi_resource-v0", "ipa/Bidder-v0"):
        check_random_play(make_env(env_id, continuous=True, max_cycles=40), random_actions, rng, 100)


@pytest.mark.parametrize("learner", ["multi-sarsa", "q-learning", "prioritized-sweeping"])
def test_no_learner_beats_an_exact_optimum(any_id, learner, make_env):
    small = {"n_states": 12, "n_services": 8} if any_id in ("wsc/team-v0", "wsc/Composition-v0") else {}
    env = make_env(any_id, **({"max_cycles": 60} if any_id.startswith("ipa/") else small))
    team = agents.LEARNERS[learner](env, seed=0)
    assert agents.train(team, env, episodes=60, seed=0).compiled
    if any_id.startswith("ipa/"):
        score = ipa_envs.evaluate(team.policy, env)
        assert score.welfare.usw <= score.optimum + 1e-9
    else:
        score = wsc_envs.evaluate(team.policy, env)
        assert score.exact
        assert score.quality <= score.optimum + 1e-9


def test_a_gymnasium_env_speaks_dicts():
    env = as_parallel(gymnasium.make("CliffWalking-v1"))
    assert env.reset(seed=0)[0] == {"agent_0": 36}
    assert env.step({"agent_0": 0})[:2] == ({"agent_0": 24}, {"agent_0": -1})
