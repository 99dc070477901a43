"""The CPU-seconds that IPPO, MAPPO, Stable-Baselines3 and BenchMARL take to score 0.9 on congestion.

python benchmarks/speed/time_to_score.py [--seeds 3] [--limit 60] [NAME ...]

It needs the `sb3` extra and `benchmarl`. Every library runs on one thread, on our compiled batch, with the
team's reward and agent ids. Its greedy policy is scored after each update. Imports, compiling and scoring
are not timed.
"""

import argparse
import contextlib
import functools
import io
import math
import statistics
import tempfile
import time

import pettingzoo
import torch

import wsc_envs
from agents import deep

TARGET = 0.9
STEPS = 200_000  # over which ours anneal
ENDLESS = 10**8
# The quickest of three settings that were tried for each peer, on seed 1000.
SB3_TUNED = {"num_envs": 64, "n_steps": 16, "batch_size": 1024, "n_epochs": 2, "learning_rate": 1e-2}
SB3_TUNED |= {"gamma": 0.9, "gae_lambda": 0.8, "ent_coef": 0.05}
BENCHMARL_TUNED = {"lr": 2e-2, "gamma": 0.9, "on_policy_n_envs_per_worker": 200}
BENCHMARL_TUNED |= {"on_policy_collected_frames_per_batch": 2000, "on_policy_n_minibatch_iters": 1}


class Stopped(Exception):
    """The run has reached the target, or the limit."""


class Stopwatch:
    """Called with the policy after each update."""

    def __init__(self, env, limit):
        self.env, self.limit, self.seconds, self.score = env, limit, 0.0, -math.inf
        self.began = time.process_time()

    def __call__(self, policy):
        self.seconds += time.process_time() - self.began
        self.score = max(self.score, wsc_envs.evaluate(policy, self.env, samples=1).normalized)
        if self.score >= TARGET or self.seconds >= self.limit:
            raise Stopped
        self.began = time.process_time()


def ours(kind, env, seed, report):
    kind(env, seed, greedy=True).train(env, STEPS, report)


def stable_baselines(tuned, env, seed, report):
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.callbacks import BaseCallback

    from agents import sb3

    class Reporter(BaseCallback):
        def _on_rollout_start(self):
            report(sb3.as_policy(self.model))

        def _on_step(self):
            return True

    if tuned:
        sb3.train_ppo(env, ENDLESS, seed, callback=Reporter(), **SB3_TUNED)
    else:
        MaskablePPO("MlpPolicy", sb3.vec_env(env), seed=seed, device="cpu").learn(ENDLESS, Reporter())


def benchmarl(tuned, env, seed, report):
    from benchmarl.algorithms import MappoConfig
    from benchmarl.experiment import Callback, Experiment, ExperimentConfig
    from benchmarl.models import MlpConfig

    from agents.benchmarl import Task, as_policy

    def on_train_end(*_):
        report(as_policy(experiment))

    config, algorithm, model = (kind.get_from_yaml() for kind in (ExperimentConfig, MappoConfig, MlpConfig))
    if tuned:
        vars(config).update(BENCHMARL_TUNED)
        model.num_cells, algorithm.entropy_coef = [64, 64], 0.01
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        vars(config).update(evaluation=False, loggers=[], save_folder=folder)
        experiment = Experiment(Task(env), algorithm, model, seed, config, callbacks=[Callback()])
        experiment.callbacks[0].on_train_end = on_train_end
        with contextlib.redirect_stdout(io.StringIO()):
            experiment.run()


RUNS = {
    "ippo": functools.partial(ours, deep.IPPO),
    "mappo": functools.partial(ours, deep.MAPPO),
    "sb3-defaults": functools.partial(stable_baselines, False),
    "sb3-tuned": functools.partial(stable_baselines, True),
    "benchmarl-defaults": functools.partial(benchmarl, False),
    "benchmarl-tuned": functools.partial(benchmarl, True),
}


def timed(run, seed, limit):
    """The CPU-seconds to the target, or infinity; and the best score."""
    env = pettingzoo.make("parallel", "wsc/congestion-v0", problem_seed=seed)
    watch = Stopwatch(env, limit)
    with contextlib.suppress(Stopped):
        run(env, seed, watch)
    return watch.seconds if watch.score >= TARGET else math.inf, watch.score


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS), help=f"among {', '.join(RUNS)}")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=60.0, help="CPU-seconds, after which a run is stopped")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(f"| Learner | Median CPU-seconds to {TARGET} | Each seed |\n|---|---|---|")
    for name in options.names:
        timed(RUNS[name.replace("defaults", "tuned")], 0, 0.0)  # imports and compiles
        runs = [timed(RUNS[name], options.seed + one, options.limit) for one in range(options.seeds)]
        each = [
            f"{seconds:.1f}" if seconds < math.inf else f"stopped at {best:.2f}" for seconds, best in runs
        ]
        median = statistics.median(seconds for seconds, _ in runs)
        shown = f"{median:.1f}" if median < math.inf else f"over {options.limit:g}"
        print(f"| {name} | {shown} | {', '.join(each)} |", flush=True)


if __name__ == "__main__":
    main()
