"""The tables and pictures of docs/envs/marketplace.md."""

import argparse
from pathlib import Path

import numpy as np
import pettingzoo
from PIL import Image, ImageDraw

import wsc_envs
from servicezoo_core.family import family_of

PRICE_STEPS = (0, 0.01, 0.03, 0.1)
TEMPERATURES = (0.02, 0.03, 0.05, 0.08, 0.12, 0.18)


def make(name="marketplace", **settings):
    return pettingzoo.make("parallel", f"wsc/{name}-v0", **settings)


def score(rule, env, **habits):
    return wsc_envs.evaluate(*family_of(env).baseline(rule, env.game, **habits), samples=1)


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row), "|")
    print()


def rules_table(size):
    envs = {
        "24 clients": make(pool="test", pool_size=size),
        "96 clients x 40": make(pool="test", pool_size=size // 4, n_agents=96, n_services=40),
        "Hidden QoS": make("hidden_qos", pool="test", pool_size=size),
    }
    columns = [score("best-value", env).rules for env in envs.values()]
    rows = [
        [f"`{name}`", rule.about, *(column[name].normalized if name in column else "" for column in columns)]
        for name, rule in family_of(envs["24 clients"]).baselines.items()
    ]
    print_table(["Rule", "What a client does", *envs], rows)


def prices_table(size):
    """At each step, each rule gets its best temperature, chosen on other problems."""
    rows = {rule: [] for rule in ("logit", "win-stay", "inertia", "backoff")}
    for step in PRICE_STEPS:
        tuning = make(pool="train", pool_size=min(size, 32), problem_seed=1000, price_step=step)
        test = make(pool="test", pool_size=size, price_step=step)
        for rule, row in rows.items():
            tried = [score(rule, tuning, temperature=one).quality for one in TEMPERATURES]
            row.append(score(rule, test, temperature=TEMPERATURES[np.argmax(tried)]))
    cells = [
        [f"`{rule}`", *(f"{one.normalized:.2f} ({one.revenue / one.quality:.0%})" for one in row)]
        for rule, row in rows.items()
    ]
    print_table(["Price step", *map(str, PRICE_STEPS)], cells)


def frames(rule, rounds):
    game = make(view="candidates").game
    policy, env = family_of(game).baseline(rule, game)[0], make(view="candidates", render_mode="rgb_array")
    observations, infos = env.reset(seed=0)
    for _ in range(rounds):
        observations, _, _, _, infos = env.step(policy(observations, infos))
        frame = Image.fromarray(np.pad(env.render(), ((32, 0), (0, 0), (0, 0)), constant_values=255))
        ImageDraw.Draw(frame).text((frame.width / 2, 16), rule, "black", anchor="mm", font_size=20)
        yield np.asarray(frame)


def animate(path):
    """Clients who herd, beside clients who settle."""
    pairs = zip(frames("best-surplus", 24), frames("backoff", 24), strict=True)
    images = [Image.fromarray(np.hstack(pair)) for pair in pairs]
    first, *rest = (image.quantize(32, Image.Quantize.FASTOCTREE) for image in images)
    with path.open("xb") as file:
        first.save(file, "gif", save_all=True, append_images=rest, duration=500, loop=0, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few problems only, to see that it runs")
    parser.add_argument("--out", type=Path, help="a folder for the animation")
    options = parser.parse_args()
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        animate(options.out / "marketplace.gif")
    for table in rules_table, prices_table:
        table(4 if options.quick else 200)
