"""Rounds of a market as text and as a picture: the price and the demands closing in."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ipa_envs.calls import name_of
from ipa_envs.market import Market
from ipa_envs.welfare import MEASURES, Welfare
from servicezoo_core.io.display import plot_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CLIENTS_SHOWN = 8
MAX_LINES = 10
MAX_MARKED_ROUNDS = 60


class Rounds(NamedTuple):
    numbers: np.ndarray  # [round], from 1
    prices: np.ndarray  # [round, resource]
    demands: np.ndarray  # [round, client, resource]


def amounts(values: Any, form: str = ".2f") -> str:
    """One number for each resource."""
    return " / ".join(format(value, form) for value in np.atleast_1d(values))


def welfare_text(welfare: Welfare) -> str:
    return ", ".join(f"{measure} {welfare.by(measure):.4g}" for measure in MEASURES)


def _labels(market: Market) -> list[str]:
    return [
        f"{client} ({name_of(market.fixed[seat])})" if seat in market.fixed else client
        for seat, client in enumerate(market.clients[:MAX_CLIENTS_SHOWN])
    ]


def describe(market: Market, rounds: Rounds, headline: str) -> str:
    rows = [["round", "price", *_labels(market), "excess"]]
    for number, price, demands in list(zip(*rounds, strict=True))[-MAX_LINES:]:
        excess = amounts((demands.sum(axis=0) - market.each("supply")).round(9) + 0.0, "+.2f")
        rows.append([str(number), amounts(price), *map(amounts, demands[:MAX_CLIENTS_SHOWN]), excess])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
    return "\n".join([f"{headline} (supply {amounts(market.supply, 'g')})", *lines])


def draw(market: Market, rounds: Rounds, headline: str, figure: "Figure") -> None:
    axes = figure.subplots(2, market.n_resources, sharex=True, squeeze=False)
    first, last = (rounds.numbers[0], rounds.numbers[-1]) if len(rounds.numbers) else (1, 1)
    dots = {"marker": "o" if len(rounds.numbers) <= MAX_MARKED_ROUNDS else "", "markersize": 3}
    for index, resource in enumerate(market.resources):
        top, bottom = axes[:, index]
        demands = rounds.demands[:, :, index]
        top.plot(rounds.numbers, rounds.prices[:, index], color="black", **dots)
        top.set(ylabel="price", ylim=(-0.04 * resource.max_price, 1.04 * resource.max_price))
        if market.n_resources > 1:
            top.set_title(f"resource {index}", fontsize="medium")
        bottom.axhline(resource.supply, color="gray", linestyle="--", label="supply")
        bottom.plot(rounds.numbers, demands.sum(axis=1), color="black", label="total demand", **dots)
        for seat, label in enumerate(_labels(market)):
            bottom.plot(rounds.numbers, demands[:, seat], linewidth=1, label=plot_text(label), **dots)
        most = max(market.n_clients * resource.max_demand, resource.supply)
        bottom.set(xlabel="round", ylabel="demand", ylim=(-0.04 * most, 1.04 * most))
        bottom.set_xlim(first - 0.5, max(last, first + 11) + 0.5)
        bottom.locator_params(axis="x", integer=True)
    legend = axes[1, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=5, frameon=False, fontsize="small")
    figure.suptitle(plot_text(headline))
