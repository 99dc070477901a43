"""Gymnasium's contract for vector envs, against its own SyncVectorEnv; and what a team's batch adds."""

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as theirs

from servicezoo_core import wrappers
from servicezoo_core.envs import vectorize

SMALL = {"n_states": 8, "n_services": 3}


def both(env_id="ipa/Bidder-v0", mode=AutoresetMode.NEXT_STEP, **settings):
    native = gymnasium.make_vec(env_id, 3, autoreset_mode=mode, **settings)
    return native, gymnasium.make_vec(env_id, 3, "sync", vector_kwargs={"autoreset_mode": mode}, **settings)


def agree(pair, call):
    ours, reference = map(call, pair)
    assert data_equivalence(ours, reference, exact=True)
    return ours


def team(num_envs=4, view="flat", **options):
    env = pettingzoo.make("parallel", "wsc/team-v0", view=view, reward="individual", **SMALL)
    return vectorize(env, num_envs, **options)


def test_none_in_a_list_of_seeds_keeps_that_envs_stream():
    pair = both()
    agree(pair, lambda envs: envs.reset(seed=5))
    agree(pair, lambda envs: envs.reset(seed=[1, None, None]))


def test_a_seeded_reset_seeds_np_random_and_close_closes():
    first, second = both()[0], both()[0]
    first.reset(seed=3)
    second.reset(seed=3)
    assert (first.np_random.random(), first.np_random_seed) == (second.np_random.random(), 3)
    assert not first.closed
    first.close()
    assert first.closed


@pytest.mark.parametrize("env_id", ["wsc/Workflow-v0", "ipa/Bidder-v0"])
def test_partial_resets_without_autoreset_in_the_flat_view(env_id, rng):
    pair = both(env_id, AutoresetMode.DISABLED, view="flat", max_cycles=6)
    _, info = agree(pair, lambda envs: envs.reset(seed=0))
    assert ("action_mask" in info) == env_id.startswith("wsc")
    agree(pair, lambda envs: envs.step(np.zeros(3, int)))
    agree(pair, lambda envs: envs.reset(options={"reset_mask": np.array([True, False, False])}))
    refusals = 0
    for actions in rng.integers(10, size=(20, 3)):
        _, _, terminated, truncated, _ = agree(pair, lambda envs, actions=actions: envs.step(actions))
        if (ended := terminated | truncated).any():
            with pytest.raises(ResetNeeded, match="has ended"):
                pair[0].step(actions)
            agree(pair, lambda envs, ended=ended: envs.reset(options={"reset_mask": ended}))
            refusals += 1
    assert refusals > 3


@pytest.mark.parametrize(("limit", "settings"), [(3, {}), (8, {}), (6, {"max_cycles": 4})])
def test_max_episode_steps_means_what_it_does_in_make(limit, settings, rng):
    pair = both("wsc/Workflow-v0", view="flat", max_episode_steps=limit, **settings)
    agree(pair, lambda envs: envs.reset(seed=0))
    for actions in rng.integers(10, size=(20, 3)):
        agree(pair, lambda envs, actions=actions: envs.step(actions))


@pytest.mark.parametrize("mode", ["rgb_array_list", "ansi_list"])
def test_a_list_of_frames(mode):
    pair = both(render_mode=mode)
    agree(pair, lambda envs: envs.reset(seed=0))
    agree(pair, lambda envs: envs.step(np.zeros(3, int)))
    assert [len(frames) for frames in agree(pair, lambda envs: envs.render())] == [2, 2, 2]
    assert pair[0].render() == ([], [], [])


def test_an_unknown_keyword_raises_what_torchrl_expects(any_id, make_env):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        make_env(any_id, frameskip=1)


@pytest.mark.parametrize("settings", [{}, {"continuous": True}])
def test_in_turns_a_bad_action_raises_at_once(settings):
    env = pettingzoo.make("aec", "ipa/market-v0", **settings)
    env.reset(seed=0)
    for action in (101, None, np.array([11.0]), "1"):
        with pytest.raises(ValueError, match=r"outside the space.*client_0"):
            env.step(action)
    env.step(env.action_space("client_0").sample())
    assert env.agent_selection == "client_1"


def test_a_wrapper_is_never_dropped(make_env):
    class Punished(gymnasium.RewardWrapper):
        def reward(self, reward):
            return -100.0

    patched = make_env("wsc/vacation-v0")
    patched.step = lambda actions: None
    wrapped = (
        Punished(make_env("ipa/Bidder-v0")),
        pettingzoo.utils.BaseParallelWrapper(make_env("wsc/sla-v0")),
    )
    for env in (*wrapped, patched):
        assert not hasattr(env, "vectorized")
        with pytest.raises(ValueError, match="would skip"):
            vectorize(env, 2)


@pytest.mark.parametrize("counts_as_wide", [False, True])
@pytest.mark.parametrize("view", ["index", "flat"])
def test_finals_and_statistics_equal_those_of_a_batch_that_waits(
    team_id, view, counts_as_wide, make_env, random_actions, rng, monkeypatch
):
    monkeypatch.setattr("servicezoo_core.adapters.vector._MANY", 0 if counts_as_wide else 2**40)
    small = SMALL if team_id == "wsc/team-v0" else {}
    env = make_env(team_id, view=view, max_cycles=9, **small)
    ours = vectorize(env, 12, autoreset_mode="SameStep", episode_statistics=True)
    waits = vectorize(env, 12, autoreset_mode="Disabled")
    returns, lengths, counts = np.zeros((12, len(env.possible_agents))), np.zeros(12, int), set()
    for step in range(30):
        if step in (0, 2):  # so that one env ends apart from the rest
            chosen = np.arange(12) < (1 if step else 12)
            for envs in (ours, waits):
                envs.reset(seed=0, options={"reset_mask": chosen})
            returns[chosen], lengths[chosen] = 0, 0
        actions = random_actions(env.game, rng, 12)
        seen, rewards, terminated, truncated, info = ours.step(actions)
        last, returns, lengths = waits.step(actions)[0], returns + rewards, lengths + 1
        if (ended := (terminated | truncated)[:, 0]).any():
            counts.add(ended.sum())
            assert np.array_equal(info["final_obs"][ended], last[ended])
            assert np.array_equal(info["final_state"][ended], waits.state()[ended])
            if "action_mask" in info:
                assert np.array_equal(info["final_info"]["action_mask"][ended], waits.action_masks()[ended])
            assert np.allclose(info["episode"]["r"][ended], returns[ended])
            assert np.array_equal(info["episode"]["l"], lengths * ended)
            returns[ended], lengths[ended] = 0, 0
            last = waits.reset(options={"reset_mask": ended})[0]
        assert np.array_equal(seen, last)
    assert counts
    assert ours.state() in ours.state_space


def test_agents_that_must_differ_get_their_ids(make_env):
    for env_id, needed in (
        ("ipa/asymmetric-v0", True),
        ("wsc/congestion-v0", True),
        ("ipa/market-v0", False),
    ):
        envs = vectorize(make_env(env_id), 2)
        seen, _ = envs.reset(seed=0)
        assert seen in envs.observation_space
        assert (seen.ndim == 3 and seen[0, :, -1].tolist() == list(range(seen.shape[1]))) == needed
    envs = team(view="candidates", identify=True)
    seen, _ = envs.reset(seed=0)
    assert np.array_equal(seen[0, :, -4:], np.eye(4))
    assert seen.shape[2] == 3 * len(envs.metadata["candidate_features"]) + len(
        envs.metadata["agent_features"]
    )


@pytest.mark.parametrize("wrapper", [theirs.RecordEpisodeStatistics, theirs.NormalizeReward])
def test_gymnasiums_reward_wrappers_are_refused_by_name(wrapper):
    with pytest.raises(ValueError, match=f"Gymnasium's {wrapper.__name__}"):
        theirs.NormalizeObservation(wrapper(team())).reset(seed=0)


def test_gymnasiums_other_wrappers_work():
    import torch

    envs = theirs.NumpyToTorch(team(autoreset_mode="SameStep", episode_statistics=True, max_cycles=1))
    envs.reset(seed=0)
    seen, *_, info = envs.step(torch.zeros((4, 4), dtype=torch.int64))
    assert all(map(torch.is_tensor, (seen, info["final_obs"], info["final_state"], info["episode"]["r"])))
    assert theirs.NormalizeObservation(team()).reset(seed=0)[0].shape == seen.shape


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_our_normalisers_equal_plain_statistics(mode, rng):
    plain = team(autoreset_mode=mode)
    envs = wrappers.NormalizeObservation(wrappers.NormalizeReward(team(autoreset_mode=mode), gamma=0.9))
    envs.reset(seed=0)
    observations, returns, running, paid = [plain.reset(seed=0)[0]], [], np.zeros((4, 4)), np.ones(4, bool)
    for actions in rng.integers(3, size=(60, 4, 4)):
        seen, rewards, terminated, truncated, _ = plain.step(actions)
        observations.append(seen)
        running = 0.9 * running + rewards
        returns += running[paid].ravel().tolist()
        running[terminated | truncated] = 0
        paid = ~(terminated | truncated)[:, 0] | (mode == "SameStep")
        scaled, scaled_rewards, *_ = envs.step(actions)
    everything = np.concatenate(observations).reshape(-1, 8)
    varies = everything.std(axis=0) > 0
    standard = (seen - everything.mean(axis=0))[..., varies] / everything.std(axis=0)[varies]
    assert np.allclose(scaled[..., varies], standard, atol=1e-3)
    assert np.allclose(scaled_rewards, rewards / np.std(returns), rtol=1e-3)
    assert np.array_equal(envs.state(), plain.state())
