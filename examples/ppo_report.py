"""The table of docs/deep-rl.md, as Markdown. It takes about ten minutes of one core.

Run i of a row uses seed i for the learner and for the problems. Needs `pip install "servicezoo[sb3]"`.
"""

import argparse
import math
import time

import numpy as np
import pettingzoo
import torch

import ipa_envs
import wsc_envs
from agents import deep, sb3

UNSEEN = {"view": "candidates", "pool": "train"}
# Each task's id, its settings, and the size of its test pool.
TASKS = {
    "Unseen 100 x 1,000 graphs": ("wsc/team-v0", {**UNSEEN, "n_agents": 1, "pool_size": 10}, 10),
    "Congestion": ("wsc/congestion-v0", {}, None),
    "Unseen hidden QoS": ("wsc/hidden_qos-v0", UNSEEN, 20),
    "IPA market": ("ipa/market-v0", {}, None),
}
# Each row's task, learner, settings, env steps and runs.
ROWS = [
    *(("Unseen 100 x 1,000 graphs", name, {}, 20_000, 5) for name in ("IPPO", "MAPPO")),
    ("Unseen 100 x 1,000 graphs", "train_ppo", {}, 8_000, 3),
    *(("Congestion", name, {}, 300_000, 5) for name in ("IPPO", "MAPPO")),
    ("Congestion", "train_ppo", {}, 60_000, 3),
    *(("Unseen hidden QoS", "IPPO", {"memory": kind}, 60_000, 3) for kind in ("none", "gru", "services")),
    ("IPA market", "IPPO", {}, 200_000, 3),
]


def train(learner, settings, env, steps, seed):
    """The greedy policy and the sampling one."""
    if learner == "train_ppo":
        model = sb3.train_ppo(env, steps, seed, **settings)
        return sb3.as_policy(model, deterministic=True), sb3.as_policy(model, deterministic=False)
    team = getattr(deep, learner)(env, seed, **settings)
    team.train(env, steps)
    greedy, sampling = team.policy, team.policy
    greedy.greedy, sampling.greedy = True, False
    return greedy, sampling


def run(task, learner, settings, steps, seed):
    """The normalized scores of both policies and of the best rule, and the CPU-seconds of training."""
    env_id, options, test_size = TASKS[task]
    package = ipa_envs if env_id.startswith("ipa/") else wsc_envs
    options = options if package is ipa_envs else options | {"problem_seed": seed}
    env = pettingzoo.make("parallel", env_id, **options)
    began = time.process_time()
    policies = train(learner, settings, env, steps, seed)
    seconds = time.process_time() - began
    if test_size:
        env = pettingzoo.make("parallel", env_id, **options | {"pool": "test", "pool_size": test_size})
    greedy, sampled = (package.evaluate(policy, env, samples=20) for policy in policies)
    return greedy.normalized, sampled.normalized, greedy.best_rule.normalized, seconds


def summary(values):
    """The mean, and the range over runs."""
    return f"{np.mean(values):.3f} ({min(values):.2f} to {max(values):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every row's steps")
    parser.add_argument("--runs", type=int, help="runs for every row")
    parser.add_argument("--only", default="", help="only the rows whose task or learner holds this text")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(
        f"| Task | Learner | Env steps | CPU-seconds | Runs | Greedy | Sampled | Best rule |\n{'|---' * 8}|"
    )
    for task, learner, settings, steps, runs in ROWS:
        label = ", ".join([learner, *(f'`{key}="{value}"`' for key, value in settings.items())])
        if options.only in f"{task} {label}":
            steps, runs = math.ceil(steps * options.scale), options.runs or runs
            greedy, sampled, rule, seconds = np.transpose(
                [run(task, learner, settings, steps, seed) for seed in range(runs)]
            )
            cells = [task, label, f"{steps:,}", f"{np.median(seconds):.0f}", str(runs)]
            cells += [summary(greedy), summary(sampled), f"{rule.mean():.3f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
