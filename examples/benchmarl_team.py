"""BenchMARL's QMIX, VDN and MAPPO on four agents under congestion. Needs `pip install benchmarl`."""

import tempfile

import pettingzoo
import torch
from benchmarl.algorithms import MappoConfig, QmixConfig, VdnConfig
from benchmarl.experiment import Experiment, ExperimentConfig
from benchmarl.models import MlpConfig

import wsc_envs
from agents.benchmarl import Task, as_policy

ALGORITHMS = {"qmix": QmixConfig, "vdn": VdnConfig, "mappo": MappoConfig}
# BenchMARL's defaults are made for runs of millions of steps.
QUICK = {
    "lr": 5e-3,
    "gamma": 0.9,
    "polyak_tau": 0.05,
    "exploration_eps_end": 0.05,
    "on_policy_n_envs_per_worker": 100,
    "on_policy_collected_frames_per_batch": 1000,
    "on_policy_n_minibatch_iters": 4,
    "off_policy_n_envs_per_worker": 100,
    "off_policy_collected_frames_per_batch": 1000,
    "off_policy_n_optimizer_steps": 30,
    "off_policy_train_batch_size": 256,
    "off_policy_memory_size": 20_000,
    "evaluation": False,
    "loggers": [],
}


def train(env, algorithm, steps=30_000, seed=0, model=None, **settings):
    """The finished experiment."""
    config, mlp = ExperimentConfig.get_from_yaml(), MlpConfig.get_from_yaml()
    mlp.num_cells = [64, 64]
    with tempfile.TemporaryDirectory() as folder:
        vars(config).update(QUICK | settings, max_n_frames=steps, save_folder=folder)
        experiment = Experiment(
            task=Task(env),
            algorithm_config=ALGORITHMS[algorithm].get_from_yaml(),
            model_config=model or mlp,
            critic_model_config=mlp,
            seed=seed,
            config=config,
        )
        experiment.run()
    return experiment


if __name__ == "__main__":
    torch.set_num_threads(1)
    env = pettingzoo.make("parallel", "wsc/congestion-v0", n_states=5, n_services=5)
    for name in ALGORITHMS:
        print(name, wsc_envs.evaluate(as_policy(train(env, name)), env))
