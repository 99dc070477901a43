"""Every ordered pair of some demand functions, played in the ordinary market."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ipa_envs.analysis.negotiation import negotiate_from_all_starts
from ipa_envs.analysis.plots import plot_utilities
from ipa_envs.market import Market, as_market
from ipa_envs.welfare import Welfare, mean_welfare
from servicezoo_core.checks import choice
from servicezoo_core.io.display import html_table

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

Names = Iterable[str] | str | None  # None is every entrant


class Match(NamedTuple):
    """One ordered pair. Its figures are means over the starting prices.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.tournament(ipa_envs.Market(), {"even": 5})["even", "even"].cleared
        1.0
    """

    first: str
    second: str
    first_utility: float  # the mean over its seats
    second_utility: float
    welfare: Welfare
    cleared: float  # the fraction of starts that cleared
    surplus: float  # the fraction that did so at price 0 with supply left over
    revenue: float = math.nan  # what the seller was paid


@dataclass(frozen=True, eq=False)
class Tournament:
    """What `tournament` returns. `played[first, second]` is the `Match` of two entrants.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.tournament(ipa_envs.Market(), {"even": 5, "greedy": 10}).cleared("greedy")
        0.0
    """

    names: tuple[str, ...]
    matches: dict[tuple[str, str], Match]

    def __getitem__(self, pair: tuple[str, str]) -> Match:
        first, second = (choice("entrant", name, self.names) for name in pair)
        return self.matches[first, second]

    def _group(self, names: Names) -> list[str]:
        group = list(self.names if names is None else [names] if isinstance(names, str) else names)
        if not group:
            raise ValueError("name at least one entrant")
        return group

    def between(self, some: Names = None, others: Names = None) -> list[Match]:
        """The matches of `some` against `others`, in either order; by default, among `some`."""
        group = self._group(some)
        pairs = list(itertools.product(group, group if others is None else self._group(others)))
        return [self[pair] for pair in dict.fromkeys(pairs + [(b, a) for a, b in pairs])]

    def only(self, names: Names) -> "Tournament":
        """The tournament among some of the entrants."""
        group = self._group(names)
        return Tournament(tuple(group), {(match.first, match.second): match for match in self.between(group)})

    def welfare(self, some: Names = None, others: Names = None) -> Welfare:
        """The mean welfare over `between(some, others)`."""
        return mean_welfare(match.welfare for match in self.between(some, others))

    def cleared(self, some: Names = None, others: Names = None) -> float:
        """The fraction of `between(some, others)` that cleared from every starting price."""
        return float(np.mean([match.cleared == 1 for match in self.between(some, others)]))

    def utility(self, some: Names = None, against: Names = None) -> float:
        """The mean utility of `some`, in both orders, against some opponents; by default against all."""
        pairs = itertools.product(self._group(some), self._group(against))
        return float(np.mean([(self[a, b].first_utility, self[b, a].second_utility) for a, b in pairs]))

    def records(self) -> list[dict[str, Any]]:
        """A flat dict for each match."""
        return [
            {key: value for key, value in match._asdict().items() if key != "welfare"}
            | match.welfare._asdict()
            for match in self.matches.values()
        ]

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.records())

    def plot(self) -> "Figure":
        """Each entrant's utility against each other."""
        return plot_utilities(self.names, np.array(self._utilities()))

    def _utilities(self) -> list[list[float]]:
        return [[*(self.utility(a, b) for b in self.names), self.utility(a)] for a in self.names]

    def __repr__(self) -> str:
        return f"Tournament({len(self.matches)} pairs of {', '.join(map(repr, self.names))})"

    def _repr_html_(self) -> str:
        rows = [[name, *row] for name, row in zip(self.names, self._utilities(), strict=True)]
        return html_table("Utility of each row against each column", ["", *self.names, "mean"], rows)


def tournament(market: Market, entrants: Mapping[str, Any]) -> Tournament:
    """Play all ordered pairs of named demands, self-play included, from each of ten starting prices.

    Args:
        market: The market. The two of a pair take turns to fill the seats that are not fixed.
        entrants: By name, a demand, or a list with one for each of those seats.

    Returns:
        Every match.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.tournament(ipa_envs.Market(), ipa_envs.STATIC_CLIENTS)
        Tournament(9 pairs of 'linear', 'thrifty', 'eager')
    """
    market = as_market(market)
    seats = market.free_seats
    if len(seats) < 2:
        raise ValueError(f"a tournament needs two or more clients that are not fixed, not {len(seats)}")
    if not isinstance(entrants, Mapping) or not entrants or not all(isinstance(k, str) for k in entrants):
        raise ValueError('entrants must map names to demands, as in {"mine": trend, **STATIC_CLIENTS}')
    teams = {k: one if isinstance(one, list | tuple) else [one] * len(seats) for k, one in entrants.items()}
    for name, team in teams.items():
        if len(team) != len(seats):
            raise ValueError(f"the entrant {name!r} has {len(team)} demands for {len(seats)} seats")
    matches = {}
    for pair in itertools.product(teams, repeat=2):
        outcomes = negotiate_from_all_starts(market, [teams[pair[k % 2]][k] for k in range(len(seats))])
        utilities = np.mean([outcome.utilities[seats] for outcome in outcomes], axis=0)
        first, second = pair
        matches[first, second] = Match(
            first,
            second,
            first_utility=float(utilities[0::2].mean()),
            second_utility=float(utilities[1::2].mean()),
            welfare=mean_welfare(outcome.welfare for outcome in outcomes),
            cleared=float(np.mean([outcome.cleared for outcome in outcomes])),
            surplus=float(np.mean([outcome.status == "surplus" for outcome in outcomes])),
            revenue=float(np.mean([outcome.revenue for outcome in outcomes])),
        )
    return Tournament(tuple(teams), matches)
