"""A measure for each claim of Gomes and Kowalczyk (AAMAS 2007).

The paper states its claims in words, so each measure, and the bar that it must pass, is ours.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ipa_envs import DemandFunction, Market, Tournament, Welfare
from ipa_envs.analysis.demand import price_grid
from ipa_envs.market import combinations
from ipa_envs.utilities import utilities_at

Teams = list[list[DemandFunction]]  # [run][agent]


class Experiment(Protocol):
    """What the measures read of a `market_experiment.Experiment`."""

    @property
    def market(self) -> Market: ...
    @property
    def learners(self) -> dict[str, list[DemandFunction]]: ...
    @property
    def static(self) -> list[str]: ...
    @property
    def tournament(self) -> Tournament: ...
    def after_and_before(self) -> tuple[Teams, Teams]: ...
    def pairings(self) -> dict[str, Welfare]: ...


def equal_share(market: Market) -> np.ndarray:
    return np.minimum(market.each("supply") / market.n_clients, market.each("max_demand"))


class Finding(NamedTuple):
    claim: str
    measure: str
    value: float  # NaN where it is undefined
    bar: str
    margin: float  # by how much the value passes the bar; negative if it does not
    untrained: float = np.nan  # the value before training, for a claim about the curves themselves

    @property
    def holds(self) -> bool:
        return self.margin > 0

    def describe(self) -> dict[str, Any]:
        return self._asdict() | {"holds": self.holds}


def _alike(market: Market, teams: Teams) -> list[tuple[DemandFunction, DemandFunction]]:
    """Every pair of agents, of all runs, that have the same utility."""
    utilities = [market.utilities[seat] for seat in market.free_seats]
    everyone = [pair for team in teams for pair in zip(utilities, team, strict=True)]
    return [(first, second) for (a, first), (b, second) in itertools.combinations(everyone, 2) if a == b]


def mean_or_nan(values: list[Any]) -> float:
    return float(np.mean(values)) if values else np.nan


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else np.inf if top else np.nan


def consistent_curves(experiment: Experiment) -> Finding:
    """Untrained agents' trends are alike too, all flat, so this compares the raw curves."""
    with np.errstate(invalid="ignore"):  # a constant curve has no correlation
        value, untrained = (
            mean_or_nan(
                [
                    np.corrcoef(a.demands.ravel(), b.demands.ravel())[0, 1]
                    for a, b in _alike(experiment.market, teams)
                ]
            )
            for teams in experiment.after_and_before()
        )
    measure = "mean correlation of two agents' curves"
    return Finding("curves are consistent across agents", measure, value, "over 0.5", value - 0.5, untrained)


def modest_demand(experiment: Experiment) -> Finding:
    """Low prices cost a client no utility. High is nearer to what would sate it than to an equal share."""
    market = experiment.market
    prices, bundles = price_grid(market), combinations([one.demands() for one in market.resources])
    asked, bars = [], []
    for place, seat in enumerate(market.free_seats):
        utility = market.utilities[seat]
        sated = bundles[utilities_at(utility, np.zeros_like(bundles), bundles).argmax()]
        worth = utilities_at(utility, prices, np.tile(sated, (len(prices), 1)))
        free = worth == worth.max()
        asked.append(
            [
                np.mean([team[place].demands.reshape(prices.shape)[free] for team in teams])
                for teams in experiment.after_and_before()
            ]
        )
        bars.append((sated + equal_share(market)).mean() / 2)
    (value, untrained), bar = np.mean(asked, axis=0).tolist(), mean_or_nan(bars)
    measure = "mean demand at prices that cost no utility"
    return Finding("no high demand at low prices", measure, value, f"under {bar:.3g}", bar - value, untrained)


def beaten_one_to_one(experiment: Experiment) -> Finding:
    utility, pairs = experiment.tournament.utility, itertools.product(experiment.learners, experiment.static)
    value = mean_or_nan([utility(static, learner) > utility(learner, static) for learner, static in pairs])
    measure = "fraction of mixed pairs that the static client wins"
    return Finding("static clients beat learners one to one", measure, value, "over 0.5", value - 0.5)


def equal_mean_utility(experiment: Experiment) -> Finding:
    utility, everyone = experiment.tournament.utility, [*experiment.learners, *experiment.static]
    value = _ratio(utility(experiment.learners, everyone), utility(experiment.static, everyone))
    measure = "learners' mean utility over static clients'"
    return Finding("mean utilities are about equal", measure, value, "0.9 to 1.1", 0.1 - abs(value - 1))


def higher_welfare(experiment: Experiment) -> Finding:
    welfare = experiment.pairings()
    ratios = [
        _ratio(ours, theirs)
        for kind in ("mixed", "static")
        for ours, theirs in zip(welfare["learners"], welfare[kind], strict=True)
    ]
    value, measure = float(np.min(ratios)), "least ratio to mixed or static pairs, of the three measures"
    return Finding("welfare is higher among learners", measure, value, "over 1", value - 1)


CLAIMS: dict[str, Callable[[Experiment], Finding]] = {
    claim.__name__: claim
    for claim in (consistent_curves, modest_demand, beaten_one_to_one, equal_mean_utility, higher_welfare)
}
