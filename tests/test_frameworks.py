"""RLlib, TorchRL and BenchMARL, trained for real. Run by `make test-frameworks`.

BenchMARL pins an older TorchRL, so its tests (`-k benchmarl`) run in a virtual environment of their own.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import pettingzoo
import pytest

import ipa_envs
import wsc_envs

pytestmark = pytest.mark.frameworks
EXAMPLES = Path(__file__).parents[1] / "examples"


def load(script):
    example = runpy.run_path(str(EXAMPLES / script))
    example["torch"].set_num_threads(1)
    return example


@pytest.mark.parametrize("script", ["rllib_masked.py", "torchrl_ppo.py"])
def test_the_example_learns_without_an_illegal_move(script, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_AUTO_CONNECT", "0")  # fail rather than start a Ray cluster
    example = load(script)
    policy, illegal = example["train"]()
    assert illegal == 0
    assert wsc_envs.evaluate(policy, example["make_env"]()).normalized >= 0.8


@pytest.mark.parametrize("algorithm", ["qmix", "vdn", "mappo"])
def test_benchmarl_learns_on_congestion(algorithm):
    example = load("benchmarl_team.py")
    env = pettingzoo.make("parallel", "wsc/congestion-v0", n_states=5, n_services=5)
    policy = example["as_policy"](example["train"](env, algorithm))
    print(score := wsc_envs.evaluate(policy, env))
    assert score.normalized >= 0.5
    assert policy.episode > 10
    assert "ray" not in sys.modules or not sys.modules["ray"].is_initialized()


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        ("wsc/vacation-v0", {"max_cycles": 3}),
        ("wsc/marketplace-v0", {"view": "candidates", "rounds": 4}),
        ("ipa/market-v0", {"continuous": True, "view": "normalized", "max_cycles": 5}),
    ],
)
def test_benchmarl_sees_what_the_batch_shows(env_id, settings):
    import torch
    from torchrl.envs import check_env_specs

    from agents.benchmarl import GROUP, Task

    env = pettingzoo.make("parallel", env_id, **settings)
    task = Task(env)
    check_env_specs(task.get_env_fun(3, False, 0, "cpu")())
    wrapped = task.get_env_fun(3, False, 0, "cpu")()
    rollout = wrapped.rollout(12, break_when_any_done=False)
    twin = wsc_envs.vectorize(env, 3, autoreset_mode="SameStep")
    twin.reset(seed=wrapped.envs.batch.world.frame.seed.tolist())
    for step in rollout.unbind(1):
        np.testing.assert_array_equal(step["state"], twin.state())
        if env.game.masks is not None:
            np.testing.assert_array_equal(step[GROUP, "action_mask"], twin.action_masks())
        _, rewards, terminated, truncated, _ = twin.step(step[GROUP, "action"].numpy())
        np.testing.assert_array_equal(step["next", GROUP, "reward"][..., 0], rewards.astype(np.float32))
        np.testing.assert_array_equal(step["next", "terminated"], terminated[:, :1])
        np.testing.assert_array_equal(step["next", "truncated"], truncated[:, :1])
    assert torch.any(rollout["next", "done"])


def test_benchmarl_gives_each_seed_and_its_evaluation_other_episodes():
    from agents.benchmarl import Task

    task, seeds = Task(pettingzoo.make("parallel", "wsc/vacation-v0")), set()
    for seed in (0, 0, 1, 1):  # an experiment makes its test envs, and then its training envs
        envs = task.get_env_fun(8, False, seed, "cpu")()
        envs.reset()
        seeds |= set(envs.envs.batch.world.frame.seed.tolist())
    assert len(seeds) == 32


def test_benchmarl_scores_a_recurrent_model_with_continuous_actions():
    from benchmarl.models import GruConfig

    example = load("benchmarl_team.py")
    env = pettingzoo.make("parallel", "ipa/market-v0", continuous=True, view="normalized", max_cycles=10)
    settings = {"evaluation": True, "evaluation_interval": 2000, "on_policy_n_minibatch_iters": 1}
    policy = example["as_policy"](
        example["train"](env, "mappo", 2000, model=GruConfig.get_from_yaml(), **settings)
    )
    seen = env.reset(seed=0)
    first, second = (policy(*seen)["client_0"] for _ in range(2))
    policy.reset()
    assert policy(*seen)["client_0"] == first != second
    assert np.isfinite(ipa_envs.evaluate(policy, env).quality)
