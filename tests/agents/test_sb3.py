import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pettingzoo
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

import ipa_envs
import wsc_envs
from agents import sb3
from servicezoo_core.adapters.parallel import as_parallel, split_mask

QUICK = {"n_steps": 16, "batch_size": 64, "n_epochs": 2, "seed": 0}


@pytest.fixture(autouse=True)
def _one_thread():
    torch.set_num_threads(1)


def team(env_id="wsc/vacation-v0", **settings):
    return pettingzoo.make("parallel", env_id, **settings)


def continuous_market():
    return team("ipa/market-v0", continuous=True, view="normalized", max_cycles=20)


ENVS = {
    "masked team": lambda: team(max_cycles=4),
    "flat view": lambda: team(view="flat", observe="team"),
    "one agent": lambda: gymnasium.make("wsc/Composition-v0", n_states=6, n_services=3),
    "continuous": continuous_market,
}


@pytest.mark.parametrize("step_infos", [True, False])
@pytest.mark.parametrize("name", ENVS)
def test_slots_match_separate_envs_step_for_step(name, step_infos):
    envs = sb3.vec_env(ENVS[name](), 3, step_infos=step_infos)
    singles = [as_parallel(ENVS[name]()) for _ in range(3)]
    slots = [(index, agent) for index in range(3) for agent in singles[0].possible_agents]
    envs.seed(7)
    envs.action_space.seed(0)
    seen, now = envs.reset(), [env.reset(seed=7 + index) for index, env in enumerate(singles)]
    endings = set()
    for _ in range(40):
        for slot, (index, agent) in enumerate(slots):
            observation, mask = split_mask(now[index][0][agent], now[index][1][agent])
            assert np.array_equal(seen[slot], observation)
            assert mask is None or np.array_equal(envs.env_method("action_masks")[slot], mask)
        actions = np.array([envs.action_space.sample() for _ in slots])
        seen, rewards, dones, infos = envs.step(actions)
        assert dones.dtype == bool
        joint = np.split(actions, 3)
        steps = [
            env.step(dict(zip(env.agents, own, strict=True))) for env, own in zip(singles, joint, strict=True)
        ]
        for slot, (index, agent) in enumerate(slots):
            observation, reward, terminated, truncated, info = (part[agent] for part in steps[index])
            assert (rewards[slot], dones[slot]) == (np.float32(reward), terminated or truncated)
            expected = {key: value for key, value in info.items() if key != "action_mask"}
            expected["TimeLimit.truncated"] = truncated
            if dones[slot]:
                expected["terminal_observation"] = split_mask(observation, info)[0]
                endings.add(truncated)
            np.testing.assert_equal(infos[slot], expected if step_infos or dones[slot] else {})
        now = [
            (step[0], step[4]) if env.agents else env.reset()
            for env, step in zip(singles, steps, strict=True)
        ]
    assert endings == {True, False} if name == "masked team" else endings


def test_what_a_step_returns_is_the_callers_own():
    envs, actions = sb3.vec_env(team(), 2), np.zeros(8, int)
    envs.reset()
    result = envs.step(actions)
    kept = copy.deepcopy(result)
    envs.action_masks()[:] = False
    envs.step(actions)
    np.testing.assert_equal(result, kept)
    assert envs.action_masks().any(axis=1).all()


def test_equal_seeds_give_equal_weights_and_masks_prevent_illegal_moves():
    def run(algorithm):
        illegal = []

        def watch(local, _):
            illegal.extend(info["illegal"] for info in local["infos"])
            return True

        model = algorithm("MlpPolicy", sb3.vec_env(team(), 4), **QUICK).learn(1024, callback=watch)
        return model.policy.parameters_to_vector(), sum(illegal)

    (first, illegal), (second, _) = run(MaskablePPO), run(MaskablePPO)
    assert np.array_equal(first, second)
    assert illegal == 0
    assert run(PPO)[1] > 0


def test_ppo_closes_most_of_the_gap_to_the_optimum():
    env = gymnasium.make("wsc/Composition-v0", n_states=20, n_services=20)
    score = wsc_envs.evaluate(sb3.as_policy(sb3.train_ppo(env, 40_000, seed=0)), env)
    assert score.quality - score.random >= 0.8 * (score.optimum - score.random)


@pytest.mark.parametrize("view", ["index", "flat"])
def test_a_policy_obeys_masks_wherever_the_env_keeps_them(view):
    env = team(view=view)
    policy = sb3.as_policy(MaskablePPO("MlpPolicy", sb3.vec_env(env), **QUICK), deterministic=False)
    for seed in range(10):
        observations, infos = env.reset(seed=seed)
        while env.agents:
            observations, _, _, _, infos = env.step(policy(observations, infos))
            assert not any(info["illegal"] for info in infos.values())


@pytest.mark.parametrize(
    ("algorithm", "make", "settings", "evaluation"),
    [
        (
            DQN,
            lambda: team("ipa/market-v0", view="price", max_cycles=20),
            {"learning_starts": 32},
            EvalCallback,
        ),
        (SAC, continuous_market, {"learning_starts": 200, "batch_size": 16}, EvalCallback),
        (PPO, continuous_market, QUICK, EvalCallback),
        (MaskablePPO, lambda: team(view="flat"), QUICK, MaskableEvalCallback),
    ],
)
def test_algorithms_wrappers_and_callbacks(algorithm, make, settings, evaluation):
    def wrapped():
        return VecNormalize(VecMonitor(sb3.vec_env(make(), 2)))

    model = algorithm("MlpPolicy", wrapped(), **settings | {"seed": 0})
    before = model.policy.parameters_to_vector()
    callback = evaluation(wrapped(), eval_freq=30, n_eval_episodes=2, verbose=0)
    model.learn(256, callback=callback)
    assert not np.array_equal(before, model.policy.parameters_to_vector())
    assert np.isfinite(callback.best_mean_reward)
    assert model.ep_info_buffer


def test_a_policy_scales_observations_as_in_training(tmp_path):
    env = continuous_market()
    scaled = VecNormalize(sb3.vec_env(env, 2))
    model = PPO("MlpPolicy", scaled, **QUICK).learn(64)
    observations, infos = env.reset(options={"price": 2.0})
    statistics, count = scaled.obs_rms, scaled.obs_rms.count
    by_hand = (observations["client_0"] - statistics.mean) / np.sqrt(statistics.var + 1e-8)
    expected = pytest.approx(model.predict(by_hand.clip(-10, 10), deterministic=True)[0], rel=1e-4)
    assert sb3.as_policy(model)(observations, infos)["client_0"] == expected
    assert len(ipa_envs.demand_functions(sb3.as_policy(model), env)) == 2
    assert statistics.count == count

    model.save(tmp_path / "model")
    loaded = PPO.load(tmp_path / "model")
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        sb3.as_policy(loaded)
    assert sb3.as_policy(loaded, normalizer=scaled)(observations, infos)["client_0"] == expected

    own = sb3.train_ppo(env, 1, seed=0, n_steps=8)
    own.save(tmp_path / "own")
    played = [sb3.as_policy(one)(observations, infos) for one in (own, PPO.load(tmp_path / "own"))]
    np.testing.assert_equal(*played)


@pytest.mark.parametrize(
    ("view", "expected"), [("index", [[20, 0], [20, 1]]), ("price", [[2, 1, 0], [2, 0, 1]])]
)
def test_agents_that_differ_are_told_apart(view, expected):
    env = team("ipa/asymmetric-v0", view=view)
    envs = sb3.vec_env(env)
    envs.set_options({"price": 2.0})
    seen = envs.reset()
    assert seen.tolist() == expected
    assert all(envs.observation_space.contains(one) for one in seen)
    model = PPO("MlpPolicy", envs, n_steps=32, seed=0)
    actions = sb3.as_policy(model)(*env.reset(options={"price": 2.0}))
    assert list(actions.values()) == model.predict(seen, deterministic=True)[0].tolist()


def test_attributes_and_rendering():
    envs = sb3.vec_env(team(render_mode="rgb_array"), 2)
    envs.reset()
    envs.set_attr("max_cycles", 1)
    assert envs.get_attr("max_cycles", [0, 5]) == [1, 1]
    assert envs.step(np.zeros(8, int))[2].all()
    assert envs.render().shape == (800, 700, 3)
    assert len(envs.env_method("state")) == 8
    assert not sb3.vec_env(continuous_market()).has_attr("action_masks")


def test_misuse_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"not TimeLimit.*unwrapped.*DummyVecEnv"):
        sb3.vec_env(gymnasium.wrappers.TimeLimit(ENVS["one agent"](), 5))
    envs = sb3.vec_env(team(), 2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(np.zeros(8, int))
    envs.reset()
    for actions in (np.full(8, 999), np.zeros(2, int), np.full(8, 0.5)):
        with pytest.raises(ValueError, match="outside the space"):
            envs.step(actions)
    with pytest.raises(ValueError, match="view and settings"):
        wsc_envs.evaluate(sb3.as_policy(PPO("MlpPolicy", envs, **QUICK)), team(view="flat"))
    envs.set_options([{"episode": slot} for slot in range(8)])
    with pytest.raises(ValueError, match="one dict for all"):
        envs.reset()


def test_importing_agents_loads_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, agents; assert 'torch' not in sys.modules"], check=True
    )
