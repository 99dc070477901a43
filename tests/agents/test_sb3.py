import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pettingzoo
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import CallbackList, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize
from supersuit import concat_vec_envs_v1, pettingzoo_env_to_vec_env_v1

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
    seeds = envs.seed(7)[:: envs.n_agents]
    envs.action_space.seed(0)
    seen, now = envs.reset(), [env.reset(seed=seed) for seed, env in zip(seeds, singles, strict=True)]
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
        for slot in dones.nonzero()[0]:
            fresh = now[slots[slot][0]][1][slots[slot][1]]
            np.testing.assert_equal(
                envs.reset_infos[slot], {k: v for k, v in fresh.items() if k != "action_mask"}
            )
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
    env = gymnasium.make("wsc/Composition-v0", n_states=10, n_services=10)
    score = wsc_envs.evaluate(sb3.as_policy(sb3.train_ppo(env, 16_000, seed=0)), env)
    assert score.normalized >= 0.8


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


@pytest.mark.parametrize("scales", [False, True])
def test_a_saved_off_policy_model_must_be_told_whether_it_was_normalized(scales, tmp_path):
    env = continuous_market()
    envs = VecNormalize(sb3.vec_env(env, 2)) if scales else sb3.vec_env(env, 2)
    model = SAC("MlpPolicy", envs, buffer_size=100, seed=0).learn(64)
    model.save(tmp_path / "model")
    for given in None, sb3.vec_env(env, 2):
        loaded = SAC.load(tmp_path / "model", given)
        with pytest.raises(ValueError, match="or normalizer=False"):
            sb3.as_policy(loaded)
    told, seen = sb3.as_policy(loaded, normalizer=scales and envs), env.reset(seed=0)
    np.testing.assert_equal(told(*seen), sb3.as_policy(model)(*seen))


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
    assert envs.get_attr("action_space") == [envs.action_space] * 8
    assert envs.get_attr("observation_space", 3) == [envs.observation_space]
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


def test_two_seeds_share_no_envs_stream():
    env = team()
    runs = [sb3.train_ppo(env, 1, seed, n_steps=4).get_env().unwrapped for seed in (0, 1)]
    assert len({seed for envs in runs for seed in envs.envs.batch.world.frame.seed.tolist()}) == 32


def test_agents_under_congestion_are_told_apart():
    assert sb3.vec_env(team("wsc/congestion-v0")).reset()[:, 1].tolist() == [0, 1, 2, 3]
    assert not sb3.vec_env(team()).identify


def test_a_policy_is_scored_at_the_moment_to_which_it_was_trained(tmp_path):
    def make():
        return team("wsc/dynamic-v0", n_states=4, n_services=3, n_agents=1)

    env = make()
    model = sb3.train_ppo(env, 512, seed=0, num_envs=2, n_steps=256, n_epochs=1)
    clock = model.get_env().unwrapped.envs.episode
    model.save(tmp_path / "model")
    assert clock > 50
    for one in (model, MaskablePPO.load(tmp_path / "model", sb3.vec_env(make()))):
        assert [wsc_envs.evaluate(sb3.as_policy(one), where).episode for where in (env, make())] == [
            clock
        ] * 2

    MaskablePPO("MlpPolicy", sb3.vec_env(env, 4), **QUICK).learn(64).save(tmp_path / "plain")
    with pytest.raises(ValueError, match="Pass episode=N"):
        wsc_envs.evaluate(sb3.as_policy(MaskablePPO.load(tmp_path / "plain", sb3.vec_env(make()))), make())


def small(**settings):
    return gymnasium.make("wsc/Composition-v0", n_states=8, n_services=4, **settings)


@pytest.mark.parametrize("route", ["gymnasium", "make_vec_env", "supersuit"])
def test_a_model_trained_the_ordinary_way_is_played_as_it_predicts(route):
    env = team() if route == "supersuit" else small()
    if route == "supersuit":
        slots = pettingzoo_env_to_vec_env_v1(team())
        envs = concat_vec_envs_v1(slots, 2, base_class="stable_baselines3")
        model = PPO("MultiInputPolicy", envs, n_steps=16)
    else:
        model = MaskablePPO(
            "MultiInputPolicy", small() if route == "gymnasium" else make_vec_env(small, 4), **QUICK
        )
    policy, played = sb3.as_policy(model.learn(64)), as_parallel(env)
    observations, infos = played.reset(seed=0)
    while played.agents:
        actions = policy(observations, infos)
        for agent, seen in observations.items():
            masks = {} if route == "supersuit" else {"action_masks": seen["action_mask"]}
            assert actions[agent] == model.predict(seen, deterministic=True, **masks)[0]
        observations, _, _, _, infos = played.step(actions)
    assert np.isfinite(wsc_envs.evaluate(policy, env).quality)


@pytest.mark.parametrize("kind", ["stack", "stack then scale", "scale then stack", "recurrent"])
def test_a_model_with_memory_is_played_as_in_its_own_envs(kind, tmp_path):
    """The actions are continuous, so any difference in what the model remembers would show."""
    envs = sb3.vec_env(continuous_market())
    envs = VecNormalize(envs) if kind == "scale then stack" else envs
    envs = envs if kind == "recurrent" else VecFrameStack(envs, 3)
    envs = VecNormalize(envs) if kind == "stack then scale" else envs
    if kind == "recurrent":
        model = RecurrentPPO(
            "MlpLstmPolicy", envs, policy_kwargs={"lstm_hidden_size": 8}, n_steps=32, batch_size=64
        )
    else:
        model = PPO("MlpPolicy", envs, n_steps=32, n_epochs=1)
    if scaler := model.get_vec_normalize_env():
        model.learn(64)
        scaler.training = False
    model.policy.action_net.bias.data += 0.3  # so that the market does not clear at once
    policy, env = sb3.as_policy(model), continuous_market()
    for price in (2.0, 7.0):
        envs.set_options({"price": price})
        seen, state, (observations, infos) = envs.reset(), None, env.reset(options={"price": price})
        policy.reset()
        for _ in range(5):
            expected, state = model.predict(seen, state, deterministic=True)
            actions = policy(observations, infos)
            np.testing.assert_allclose(list(actions.values()), expected, atol=2e-7, rtol=0)
            seen, (observations, _, _, _, infos) = envs.step(expected)[0], env.step(actions)
    if kind == "stack":
        model.save(tmp_path / "model")
        loaded = sb3.as_policy(PPO.load(tmp_path / "model"), n_stack=3)
        assert ipa_envs.evaluate(loaded, env).quality == ipa_envs.evaluate(policy, env).quality
        policy.reset()
        loaded.reset()
        np.testing.assert_equal(loaded(observations, infos), policy(observations, infos))


@pytest.mark.parametrize("make", [small, lambda: sb3.vec_env(small())])
def test_train_ppo_takes_an_evaluation_callback(make):
    env, callback = small(), MaskableEvalCallback(make(), eval_freq=16, n_eval_episodes=1, verbose=0)
    model = sb3.train_ppo(env, 256, seed=0, callback=CallbackList([callback]), n_steps=16, learning_rate=0.0)
    assert callback.last_mean_reward == pytest.approx(wsc_envs.evaluate(sb3.as_policy(model), env).quality)


def test_the_scorer_is_the_default_on_candidates_and_carries_over_to_unseen_problems(tmp_path):
    def pool(name):
        settings = {"n_states": 10, "n_services": 100, "pool_size": 8}
        return gymnasium.make("wsc/Composition-v0", view="candidates", pool=name, **settings)

    model = sb3.train_ppo(pool("train"), 6000, seed=0)
    score = wsc_envs.evaluate(sb3.as_policy(model), pool("test"))
    assert score.normalized > 0.8
    model.save(tmp_path / "model")
    assert wsc_envs.evaluate(sb3.as_policy(MaskablePPO.load(tmp_path / "model")), pool("test")) == score
    with pytest.raises(ValueError, match='view="candidates"'):
        sb3.CandidatePPO("CandidatePolicy", small(view="flat"))


def test_importing_agents_loads_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, agents; assert 'torch' not in sys.modules"], check=True
    )
