"""The figures and claims of Gomes and Kowalczyk (AAMAS 2007), from the runs of specs/ipa.toml."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas

import ipa_envs
from ipa_envs import STATIC_CLIENTS, DemandFunction, Tournament, Welfare
from ipa_envs.analysis.tournaments import Match
from servicezoo_bench.market_experiment import CONSTANT, UNTRAINED
from servicezoo_bench.papers.verdicts import above, judge
from servicezoo_bench.report.section import Section
from servicezoo_bench.report.tables import Entry, Measured, Table
from servicezoo_bench.sweep.results import Results
from servicezoo_bench.sweep.statistics import estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Details = list[dict[str, Any]]  # for each seed, `Experiment.summary()` and part of its `details()`

PAIR_COLUMNS = {"first_utility": "utility, first", "second_utility": "utility, second"}
WELFARE_COLUMNS = {"usw": "utilitarian", "esw": "egalitarian", "nash": "Nash product"}
ABOUT = (
    "The paper states its claims in words, so each measure and its bar are ours. A claim holds if the whole "
    "interval of its margin over the bar is above 0. The paper's static clients are unpublished, so a "
    "verdict that involves static clients is about our three. "
    "A claim that untrained clients meet too is no sign of learning."
)


def _demands(details: dict[str, Any], max_demand: float) -> "Figure":
    prices = details["prices"][0]
    curves = details["curves"].items()
    return ipa_envs.plot_demands(
        [DemandFunction(prices, one, max_demand=max_demand, name=name) for name, one in curves]
    )


def _matches(seeds: Details) -> pandas.DataFrame:
    """The pairs that the paper plays, of every seed."""
    frame = pandas.DataFrame([match for details in seeds for match in details["matches"]])
    return frame[~frame[["first", "second"]].isin([UNTRAINED, CONSTANT]).any(axis=1)]


def _mean_tournament(matches: pandas.DataFrame) -> Tournament:
    played = {}
    for (first, second), means in matches.groupby(["first", "second"], sort=False).mean().iterrows():
        welfare = Welfare(*(means.pop(name) for name in Welfare._fields))
        played[first, second] = Match(first, second, welfare=welfare, **means)
    return Tournament(tuple(matches["first"].unique()), played)


def _pairs(matches: pandas.DataFrame) -> Table:
    columns = PAIR_COLUMNS | WELFARE_COLUMNS
    rows: list[list[Entry]] = [
        [
            *pair,
            *(Measured(estimate(played[name]), ".3f") for name in columns),
            Measured(estimate(played["cleared"]), ".0%"),
        ]
        for pair, played in matches.groupby(["first", "second"], sort=False)
    ]
    return Table("pairs", ["first", "second", *columns.values(), "cleared"], rows)


def _welfare(seeds: Details) -> tuple[Table, dict[str, Welfare]]:
    rows: list[list[Entry]] = []
    means = {}
    for kind in seeds[0]["welfare"]:
        found = [estimate([details["welfare"][kind][name] for details in seeds]) for name in WELFARE_COLUMNS]
        rows.append([kind, *(Measured(one, ".4f") for one in found)])
        means[kind] = Welfare(*(one.value for one in found))
    return Table("welfare", ["pairs", *WELFARE_COLUMNS.values()], rows), means


def _claims(seeds: Details) -> Table:
    rows: list[list[Entry]] = []
    for name, first in seeds[0]["claims"].items():
        values, margins, untrained = (
            np.array([one["claims"][name][key] for one in seeds], float)
            for key in ("value", "margin", "untrained")
        )
        figures = [Measured(estimate(one), ".3f") for one in (values, untrained)]
        passed, verdict = f"{(margins > 0).sum()} of {len(seeds)}", judge(margins, above(0), ".3f").verdict
        rows.append(
            [first["claim"], "in words", f"{first['measure']}; {first['bar']}", *figures, passed, verdict]
        )
    header = ["claim", "paper", "measure; bar", "ours", "before training", "seeds that pass", "verdict"]
    return Table("claims", header, rows, essential=(0, 2, 3, 4, 6))


def sections(results: Results) -> list[Section]:
    """From the first env and learner of the spec."""
    runs = [results.records.get(key, {}) for _, key in results.index["cells"][0]["runs"]]
    seeds = [record["details"] for record in runs if "details" in record]
    if not seeds:
        return [Section("The paper's claims", "No run of market-experiment has a result, so none is judged.")]
    matches, (welfare, means), first = _matches(seeds), _welfare(seeds), seeds[0]
    optimum = means.pop("optimum")
    demands = functools.partial(_demands, first, float(np.max(first["market"]["max_demand"])))
    return [
        Section(
            "Fig. 1: demand functions",
            f"The agents that play on seed {first['seed']}, at episode {first['snapshot']:,}.",
            figures={"demand-functions": demands} if len(first["prices"]) == 1 else {},
        ),
        Section(
            "Fig. 2: individual utilities",
            f"Means over seeds. L1, L2, ... are learnt trends; {', '.join(STATIC_CLIENTS)} are static.",
            figures={"utilities": _mean_tournament(matches).plot},
        ),
        Section(
            "Fig. 3: social welfare",
            "By the kind of pair. An untrained learner and a constant equal share are shown for scale.",
            [welfare],
            {"welfare": functools.partial(ipa_envs.plot_welfare, means, optimum)},
        ),
        Section("Every ordered pair", "Each is a mean over ten starting prices.", [_pairs(matches)]),
        Section("The paper's claims", ABOUT, [_claims(seeds)]),
    ]
