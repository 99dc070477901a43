"""What every registered id must do, in every API."""

import copy
import hashlib
import json
import pathlib
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test, seed_test, state_test

from servicezoo_core.adapters.batch import TWO_CORES_FROM
from servicezoo_core.adapters.parallel import as_parallel, split_mask
from servicezoo_core.envs import vectorize

TRAJECTORIES = pathlib.Path(__file__).parent / "trajectories.json"

# Any other warning from the checkers fails the test. These are advice on taste, or true of a valid value.
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning",
    "ignore:Observation space for each agent probably should be",
    "ignore:(Observation|State) numpy array is all zeros",
    "ignore:Observation is a single number",
    "ignore:State is a single number",
)


def play(env, actions):
    """Step a parallel env with a row of actions, and start a new episode after the last step of one."""
    if not env.agents:
        return env.reset()
    return env.step(dict(zip(env.agents, actions, strict=True)))


@pytest.mark.parametrize("view", ["index", "flat"])
def test_pettingzoo_accepts(team_id, view):
    def parallel():
        return pettingzoo.make("parallel", team_id, view=view)

    def aec():
        return pettingzoo.make("aec", team_id, view=view)

    parallel_api_test(parallel(), num_cycles=200)
    parallel_seed_test(parallel, num_cycles=100)
    state_test(aec(), parallel(), num_cycles=100)
    api_test(aec(), num_cycles=200)
    seed_test(aec, num_cycles=100)


@pytest.mark.parametrize("view", ["index", "flat"])
def test_gymnasium_accepts(single_id, view):
    check_env(gymnasium.make(single_id, view=view), skip_render_check=view == "flat")


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_native_vector_env_equals_gymnasiums_own(single_id, mode, rng):
    settings = {"max_cycles": 70}
    native = gymnasium.make_vec(single_id, 3, autoreset_mode=mode, mask_in_observation=True, **settings)
    looped = gymnasium.make_vec(single_id, 3, "sync", vector_kwargs={"autoreset_mode": mode}, **settings)
    assert type(native).__module__ == "servicezoo_core.adapters.vector"
    assert (native.observation_space, native.action_space) == (looped.observation_space, looped.action_space)
    assert data_equivalence(native.reset(seed=7), looped.reset(seed=7), exact=True)
    endings = 0
    for _ in range(160):
        actions = rng.integers(native.single_action_space.n, size=3)
        ours, theirs = native.step(actions), looped.step(actions)
        if "final_info" in ours[4]:  # entries that the mask rules out may hold anything
            for key, values in ours[4]["final_info"].items():
                values[~ours[4]["_final_info"]] = False if key.startswith("_") else 0
        assert data_equivalence(ours, theirs, exact=True)
        endings += (ours[2] | ours[3]).sum()
    assert endings >= 6


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_the_team_vector_env_equals_single_envs(team_id, mode, make_env, random_actions, rng):
    envs = [make_env(team_id, max_cycles=25) for _ in range(2)]
    batch = vectorize(envs[0], 2, autoreset_mode=mode, identify=False)

    def check(index, observations, infos, batch_observation, batch_info):
        for slot, agent in enumerate(batch.possible_agents):
            assert np.array_equal(split_mask(observations[agent], None)[0], batch_observation[slot])
            for key, value in infos[agent].items():
                assert np.array_equal(value, batch_info[key][index, slot])

    seen, info = batch.reset(seed=3)
    for index, env in enumerate(envs):
        check(index, *env.reset(seed=3 + index), seen[index], info)
    for _ in range(80):
        actions = random_actions(batch.game, rng, 2)
        seen, *numbers, info = batch.step(actions)
        assert seen in batch.observation_space
        for index, env in enumerate(envs):
            observations, *outcome, infos = play(env, actions[index])
            for ours, theirs in zip(numbers, outcome, strict=False):
                assert ours[index].tolist() == list(theirs.values())
            if not outcome:
                assert not any(ours[index].any() for ours in numbers)
            if not env.agents and mode is AutoresetMode.SAME_STEP:
                check(index, observations, infos, info["final_obs"][index], info["final_info"])
                observations, infos = env.reset()
            check(index, observations, infos, seen[index], info)
            assert np.array_equal(batch.action_masks()[index], list(env.action_masks().values()))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_in_mid_episode_continues_identically(any_id, clone, make_env, random_actions, rng):
    env = as_parallel(make_env(any_id, max_cycles=20))
    game = env.unwrapped.game
    batch = vectorize(env.unwrapped, 2)
    env.reset(seed=1)
    batch.reset(seed=1)
    play(env, random_actions(game, rng, 1)[0])
    twin, batch_twin = clone(env), clone(batch)
    for _ in range(50):
        actions = random_actions(game, rng, 2)
        assert data_equivalence(play(env, actions[0]), play(twin, actions[0]), exact=True)
        actions = actions.reshape(batch.action_space.shape)
        assert data_equivalence(batch.step(actions), batch_twin.step(actions), exact=True)


def test_unseeded_copies_take_their_own_entropy(any_id, make_env):
    twins = [make_env(any_id)]
    twins.append(pickle.loads(pickle.dumps(twins[0])))
    for twin in twins:
        twin.reset()
    assert twins[0].batch.world.frame.seed != twins[1].batch.world.frame.seed


def test_an_episode_replays_from_its_seed_and_number(any_id, make_env, random_actions, rng):
    env = as_parallel(make_env(any_id))
    actions = random_actions(env.unwrapped.game, rng, 30)
    env.reset(seed=4)
    for row in actions:
        play(env, row)
    first = [env.reset()]
    episode = env.unwrapped.episode
    first += [play(env, row) for row in actions]
    again = [env.reset(seed=4, options={"episode": episode}), *(play(env, row) for row in actions)]
    assert data_equivalence(first, again, exact=True)


def test_misuse_is_named_and_changes_nothing(any_id, make_env):
    env = as_parallel(make_env(any_id))
    agents = env.possible_agents
    with pytest.raises(ResetNeeded, match="reset"):
        env.step(dict.fromkeys(agents, 0))
    env.reset(seed=0)
    before = env.unwrapped.state()
    for action in (-1, int(env.action_space(agents[0]).n), 2**70, 0.5, "0", None, [0, 0], np.array([1.0])):
        with pytest.raises(ValueError, match="outside the space"):
            env.step(dict.fromkeys(agents, 0) | {agents[-1]: action})
    assert np.array_equal(env.unwrapped.state(), before)
    batch = vectorize(env.unwrapped, 2)
    shape = batch.action_space.shape
    with pytest.raises(ResetNeeded):
        batch.step(np.zeros(shape, int))
    batch.reset()
    for actions in (np.full(shape, -1), np.zeros(shape), np.zeros(7, int), np.full(shape, 2**63, np.uint64)):
        with pytest.raises(ValueError, match="outside the space"):
            batch.step(actions)


def test_every_mode_renders(any_id, make_env, random_actions, rng):
    frames = {}
    for mode in ("ansi", "rgb_array", "human"):
        env = as_parallel(make_env(any_id, render_mode=mode))
        env.reset(seed=0)
        first = env.unwrapped.render()
        play(env, random_actions(env.unwrapped.game, rng, 1)[0])
        frames[mode] = first, env.unwrapped.render()
        env.unwrapped.close()
    assert frames["ansi"][0] != frames["ansi"][1]
    assert (frames["rgb_array"][0].shape, frames["rgb_array"][0].dtype) == ((400, 700, 3), np.uint8)
    assert not np.array_equal(*frames["rgb_array"])
    assert frames["human"] == (None, None)


def trajectory(env, random_actions):
    """A digest of everything that 600 steps show, in episodes early and late on the clock."""
    batch, rng, digest, total = (
        vectorize(env, 2, identify=False),
        np.random.default_rng(0),
        hashlib.sha256(),
        0.0,
    )
    for episode in (0, 2300, 4100):
        batch.reset(seed=0, options={"episode": episode})
        for _ in range(200):
            actions = random_actions(batch.game, rng, 2).reshape(batch.action_space.shape)
            *arrays, info = batch.step(actions)
            total += float(arrays[1].sum())
            for array in (*arrays, batch.action_masks(), *info.values()):
                # Coarse enough that another processor's last digits do not show.
                digest.update(np.asarray(array, np.float64).round(9).astype(np.float32).round(3).tobytes())
    return {"digest": digest.hexdigest()[:16], "total_reward": round(total, 5)}


def test_the_stored_trajectory_still_holds(any_id, make_env, random_actions):
    found = trajectory(make_env(any_id), random_actions)
    advice = (
        f"Results on {any_id} changed. Raise the id's version, and store {json.dumps(found)} for the new id."
    )
    assert json.loads(TRAJECTORIES.read_text()).get(any_id) == found, advice


def test_importing_loads_nothing_heavy():
    code = (
        "import sys, agents, ipa_envs, wsc_envs; print(*{'torch', 'matplotlib', 'pandas'} & set(sys.modules))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def test_a_batch_on_two_threads_equals_small_ones(any_id, make_env, random_actions, rng):
    env, n_envs = make_env(any_id, max_cycles=5), TWO_CORES_FROM + 1
    large, last = vectorize(env, n_envs), vectorize(env, 3)
    large.reset(seed=0)
    last.reset(seed=n_envs - 3)
    for _ in range(8):
        actions = random_actions(env.game, rng, n_envs).reshape(large.action_space.shape)
        for whole, part in zip(large.step(actions)[:4], last.step(actions[-3:])[:4], strict=True):
            assert np.array_equal(whole[-3:], part)


def test_the_aec_form_asks_for_a_reset_and_takes_a_step_limit(team_id):
    env = pettingzoo.make("aec", team_id)
    for call in (env.last, env.agent_iter, lambda: env.step(0)):
        with pytest.raises(ResetNeeded):
            call()
    env.max_cycles = 1
    env.reset(seed=0)
    for _ in env.possible_agents:
        env.step(0)
    assert any(env.last()[2:4])
