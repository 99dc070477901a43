"""The market beyond the paper: more clients, social rewards, decaying rates, and the other presets.

Prints the tables of docs/reference/market-studies.md. All four studies take several minutes of one core.
"""

import argparse
import functools
from typing import Any, NamedTuple

import numpy as np
import pettingzoo

from servicezoo_bench.market_claims import CLAIMS
from servicezoo_bench.market_experiment import PAPER_EPISODES, run_experiment


class Case(NamedTuple):
    label: str
    env: str = "ipa/market-v0"
    clients: int = 2
    reward: str = "individual"
    epsilon: float | None = None
    decay: tuple[str, ...] | None = None  # the rates that fall; if given, the last snapshot plays
    max_seeds: int = 1000
    runs: int = 4


STUDIES = {
    "clients": [
        *(Case(f"{n} clients", clients=n) for n in (2, 3, 4, 8)),
        # The paper's epsilon makes episodes long, so these get fewer repeats.
        *(Case(f"{n} clients, epsilon 0.4", clients=n, epsilon=0.4, max_seeds=2) for n in (3, 4)),
        Case("8 clients, epsilon 0.4, one run", clients=8, epsilon=0.4, max_seeds=1, runs=1),
    ],
    "rewards": [Case(reward, reward=reward) for reward in ("utilitarian", "egalitarian", "nash")],
    "decay": [
        Case(" and ".join(rates) or "none", decay=rates)
        for rates in ((), ("alpha",), ("epsilon",), ("alpha", "epsilon"))
    ],
    "presets": [Case(name, env=f"ipa/{name}-v0") for name in ("asymmetric", "multi_resource")],
}
FALLS = {"alpha": (0.1, 0.001), "epsilon": (0.4, 0.004)}  # to a hundredth of the paper's values


@functools.cache
def measure(case: Case, episodes: int, seed: int) -> dict[str, Any]:
    market = pettingzoo.make("parallel", case.env, n_clients=case.clients, reward=case.reward).game.market
    settings: dict[str, Any] = {} if case.epsilon is None else {"epsilon": case.epsilon}
    if case.decay is not None:
        settings["snapshot"] = episodes
        for rate in case.decay:
            start, end = FALLS[rate]
            settings[rate] = {"start": start, "end": end, "episodes": episodes, "shape": "exponential"}
    experiment = run_experiment(
        market, episodes=episodes, runs=case.runs, seed=seed, progress=None, **settings
    )
    result = experiment.summary()
    learners, best = result["welfare"]["learners"], result["welfare"]["optimum"]
    return {
        "rounds": result["rounds_per_episode"],
        "greedy": result["greedy_play"]["usw"] / best["usw"],
        "cleared": result["cleared"],
        **{name: learners[name] / best[name] for name in best},
        "gain": result["best_response_gain"],
        "change": result["instability"],
        "roughness": np.mean([np.abs(np.diff(one.demands, axis=0)).mean() for one in experiment.curves()]),
        **{name: finding["value"] for name, finding in result["claims"].items()},
        "holds": {name: finding["holds"] for name, finding in result["claims"].items()},
    }


WELFARE = {
    "Pairs that clear": ("cleared", ".0%"),
    "Utilitarian": ("usw", ".1%"),
    "Egalitarian": ("esw", ".1%"),
    "Nash": ("nash", ".1%"),
    "Greedy play": ("greedy", ".0%"),
}
LEARNING = {"Rounds": ("rounds", ".1f"), **WELFARE, "Gain": ("gain", ".2f")}
STABILITY = {"Change": ("change", ".2f"), "Roughness": ("roughness", ".2f"), **WELFARE}
HEADINGS = ("Correlation", "Low-price demand", "Static wins", "Utility ratio", "Welfare ratio")
VERDICTS = {heading: (claim, ".2f") for heading, claim in zip(HEADINGS, CLAIMS, strict=True)}


def cell(results: list[dict[str, Any]], key: str, form: str) -> str:
    values = [result[key] for result in results]
    text = format(np.mean(values), form)
    if key in CLAIMS:
        return f"{text} ({sum(result['holds'][key] for result in results)}/{len(results)})"
    if len(values) > 1 and key != "rounds":
        text += " ± " + format(np.std(values, ddof=1), form).rstrip("%")
    return text


def print_table(study: str, columns: dict[str, tuple[str, str]], episodes: int, seeds: int) -> None:
    print(f"\n| {study.capitalize()} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for case in STUDIES[study]:
        results = [measure(case, episodes, seed) for seed in range(min(seeds, case.max_seeds))]
        print(f"| {case.label} | {' | '.join(cell(results, *c) for c in columns.values())} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", choices=STUDIES, help="by default, all")
    parser.add_argument("--episodes", type=int, default=PAPER_EPISODES)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    if min(options.episodes, options.seeds) < 1:
        parser.error("--episodes and --seeds must be at least 1")
    for study in [options.study] if options.study else STUDIES:
        for columns in [STABILITY] if study == "decay" else [LEARNING, VERDICTS]:
            print_table(study, columns, options.episodes, options.seeds)


if __name__ == "__main__":
    main()
