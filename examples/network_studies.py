"""The measurements in docs/envs/network.md, and its pictures: python examples/network_studies.py"""

import argparse
from pathlib import Path

import numpy as np
import pettingzoo
from PIL import Image
from scipy import stats

import agents
import wsc_envs
from wsc_envs.network import NetworkFamily

family = NetworkFamily()


def make(**settings):
    return pettingzoo.make("parallel", "wsc/network-v0", **settings)


def rules_table(pool_size):
    """Each rule's normalized score on the test pool, on which none was tuned."""
    games = {
        "24 tasks, 1 round": {"rounds": 1},
        "24 tasks": {},
        "100 tasks": {"n_tasks": 100},
        "100 tasks, 16 rounds": {"n_tasks": 100, "rounds": 16},
    }
    columns = []
    for settings in games.values():
        env = make(pool="test", pool_size=pool_size, **settings)
        columns.append(wsc_envs.evaluate(family.optimal_policy(env.game), env).rules)
    print("| Rule |", " | ".join(games), "|")
    for name in family.baselines:
        print(f"| `{name}` |", " | ".join(f"{rules[name].normalized:.2f}" for rules in columns), "|")


def fictitious_play(n_seeds, episodes):
    """Multi-Sarsa's joint form with and without beliefs. Each seed is a problem, which both get."""
    explorations = {"the paper's": {}, "ten times cooler": {"temperature": 1.0}}
    print("\n| Exploration | With | Without | Difference |")
    for label, settings in explorations.items():
        scores = np.zeros((2, n_seeds))
        for seed in range(n_seeds):
            env = make(n_tasks=4, n_services=4, n_sites=4, rounds=1, problem_seed=seed)
            for row, beliefs in enumerate((True, False)):
                team = agents.MultiSarsa(env, seed=seed, form="joint", fictitious_play=beliefs, **settings)
                agents.train(team, env, episodes=episodes, seed=seed, progress=False)
                scores[row, seed] = wsc_envs.evaluate(team.policy, env, samples=2).normalized
        low, high = stats.ttest_rel(*scores).confidence_interval()
        print(f"| {label} | {scores[0].mean():.2f} | {scores[1].mean():.2f} | {low:+.2f} to {high:+.2f} |")


def pictures(out):
    """An episode of the best rule as a GIF, and the optimum."""
    env = make(n_tasks=48, view="candidates", render_mode="rgb_array")
    policy, _ = family.baseline("take-turns", env.game)
    observations, infos = env.reset(seed=0)
    frames = []
    while env.agents:
        observations, *_, infos = env.step(policy(observations, infos))
        frames.append(Image.fromarray(env.render()).quantize(64, Image.Quantize.FASTOCTREE))
    out.mkdir(parents=True, exist_ok=True)
    durations = [700] * (len(frames) - 1) + [2500]
    frames[0].save(out / "network.gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    wsc_envs.solve(env.game.problem).composition.plot("The optimum").savefig(out / "network.png", dpi=80)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--quick", action="store_true", help="a few problems only, to see that it runs")
parser.add_argument("--out", type=Path, help="a folder for the pictures")
options = parser.parse_args()
rules_table(2 if options.quick else 64)
fictitious_play(*((3, 100) if options.quick else (40, 5000)))
if options.out:
    pictures(options.out)
