"""The ordinary IPA market: the price rule on given demand functions, with nothing rounded."""

import array
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ipa_envs import viewer
from ipa_envs.calls import Demand, ask, name_of
from ipa_envs.market import Market, as_market, plain
from ipa_envs.static import as_demand
from ipa_envs.utilities import utilities_at
from ipa_envs.welfare import Welfare, social_welfare
from servicezoo_core.checks import number, whole
from servicezoo_core.io.display import html_table, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOLERANCE = 1e-3
MAX_ROUNDS = 100_000  # enough to cross the paper's prices with an excess just above the tolerance
MAX_SWINGS = 1_000  # turns of the price, with no progress, that count as a cycle
MAX_RECORDED = 2**26  # demands in one outcome; very large markets get fewer rounds
N_STARTS = 10


@dataclass(frozen=True, eq=False)
class Outcome:
    """How a negotiation ended. A market that did not clear allocates nothing, and all utilities are 0.

    `status` is "cleared"; "surplus" (cleared at price 0 with supply left over); "deadlock" (the price
    is stuck at its cap); "cycle"; or "unfinished" (still moving when the rounds ran out).

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.negotiate(ipa_envs.Market(), [6, 6]).status
        'deadlock'
    """

    status: str
    price: Any  # the last one: a float, or a tuple with several resources
    allocation: np.ndarray  # [client], or [client, resource]
    utilities: np.ndarray  # [client]
    welfare: Welfare
    trace: np.ndarray = field(repr=False)  # the price in each round: [round], or [round, resource]
    demands: np.ndarray = field(repr=False)  # [round, client], or [round, client, resource]
    market: Market = field(repr=False)  # with every client fixed to the demand that it played

    @property
    def cleared(self) -> bool:
        return self.status in ("cleared", "surplus")

    @property
    def rounds(self) -> int:
        return len(self.trace)

    @property
    def revenue(self) -> float:
        """What the seller is paid."""
        return float(np.sum(self.allocation * np.asarray(self.price)))

    def _headline(self) -> str:
        price = viewer.amounts(self.price, ".3f")
        return f"{self.status.capitalize()} in round {self.rounds:,} at price {price}"

    def plot(self) -> "Figure":
        """The price and the demands, round by round."""
        figure, count = new_figure(), self.market.n_resources
        demands = self.demands.reshape(self.rounds, -1, count)
        rounds = viewer.Rounds(np.arange(self.rounds) + 1, self.trace.reshape(-1, count), demands)
        viewer.draw(self.market, rounds, self._headline(), figure)
        return figure

    def _repr_html_(self) -> str:
        shares = [viewer.amounts(amount, ".3f") for amount in self.allocation]
        names = map(name_of, self.market.fixed.values())
        rows = zip(self.market.clients, names, shares, self.utilities.tolist(), strict=True)
        title = f"{self._headline()}; {viewer.welfare_text(self.welfare)}"
        return html_table(title, ["client", "demand", "allocation", "utility"], rows)


def starting_prices(market: Market) -> list[Any]:
    """List the prices from which scores start: the middles of ten equal parts of the range.

    Args:
        market: The market.

    Returns:
        Ten prices, each a tuple if there are several resources.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.starting_prices(ipa_envs.Market())[:3]
        [0.5, 1.5, 2.5]
    """
    return [plain((part + 0.5) * market.each("max_price") / N_STARTS) for part in range(N_STARTS)]


def seated(market: Market, demands: Sequence[Any]) -> list[Demand]:
    """A demand function for each client, from one for each client or for each that is not fixed."""
    if isinstance(demands, str) or not isinstance(demands, Sequence | np.ndarray):
        raise ValueError(f"demands must be a list with one for each client, not {demands!r}")
    given = [as_demand(demand) for demand in demands]
    if len(given) == market.n_clients:
        return given
    if len(given) != len(market.free_seats):
        fixed = f", of which {len(market.fixed)} fixed" if market.fixed else ""
        raise ValueError(f"got {len(given)} demand functions for {market.n_clients} clients{fixed}")
    free = iter(given)
    return [market.fixed[seat] if seat in market.fixed else next(free) for seat in range(market.n_clients)]


def allocate(market: Market, prices: np.ndarray, demands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The allocation [client, resource] and utilities at clearing, scaled down to fit the supply."""
    supply = market.each("supply")
    shares = demands * (supply / np.maximum(demands.sum(axis=0), supply))
    while (over := shares.sum(axis=0) > supply).any():  # by a rounding error
        shares[:, over] = np.nextafter(shares[:, over], 0.0)
    pairs = zip(market.utilities, shares, strict=True)
    return shares, np.array([utilities_at(one, prices[None], share[None])[0] for one, share in pairs])


class _CycleWatch:
    """Tells when prices return to where they were, or keep turning without getting anywhere."""

    def __init__(self, smallest_move: float) -> None:
        self._grain = smallest_move * 1e-5
        self._seen: set[tuple[int, ...]] = set()
        self._least_gap = math.inf
        self._swings = 0
        self._rising: list[bool] = []

    def cycles(self, prices: list[float], excess: list[float]) -> bool:
        place = tuple([round(price / self._grain) for price in prices])
        if place in self._seen:
            return True
        self._seen.add(place)
        gap, rising = sum(map(abs, excess)), [one > 0 for one in excess]
        if gap < self._least_gap:
            self._least_gap, self._swings = gap, 0
        self._swings += rising != self._rising
        self._rising = rising
        return self._swings > MAX_SWINGS


def _adjust(
    market: Market, functions: list[Demand], prices: list[float], tolerance: float, max_rounds: int
) -> tuple[str, list[list[float]], "array.array[float]"]:
    """Play rounds to the end, on plain floats, which are quicker than arrays this small."""
    limits, resources = market.each("max_demand").tolist(), market.resources
    watch = _CycleWatch(tolerance * float(market.each("price_step").min()))
    trace, history = [], array.array("d")
    for _ in range(min(max_rounds, MAX_RECORDED // (len(functions) * len(resources)))):
        asked = [ask(function, prices, limits) for function in functions]
        trace.append(prices)
        for amounts in asked:
            history.extend(amounts)
        excess, moved, unsettled, stuck = [], [], 0, 0
        for index, resource in enumerate(resources):
            price, gap = prices[index], sum([amounts[index] for amounts in asked]) - resource.supply
            if gap >= tolerance or (gap <= -tolerance and price > 0):
                unsettled += 1
                stuck += gap > 0 and price == resource.max_price
            excess.append(gap)
            moved.append(min(max(price + resource.price_step * gap, 0.0), resource.max_price))
        if not unsettled:
            return "surplus" if min(excess) <= -tolerance else "cleared", trace, history
        if stuck == unsettled and (moved == prices or watch.cycles(prices, excess)):
            return "deadlock", trace, history
        if stuck < unsettled and watch.cycles(prices, excess):
            return "cycle", trace, history
        prices = moved
    return "unfinished", trace, history


def negotiate(
    market: Market,
    demands: Sequence[Any],
    initial_price: Any = None,
    *,
    tolerance: float = TOLERANCE,
    max_rounds: int = MAX_ROUNDS,
) -> Outcome:
    """Run the ordinary market: adjust prices until demand meets supply, or plainly never will.

    Args:
        market: The market.
        demands: For each client a function of the price, a static client's name or a constant. Those of
            fixed clients may be left out. A function must always answer one price the same way.
        initial_price: By default, the middle of the range.
        tolerance: How near to the supply demand must come.
        max_rounds: After these the outcome is "unfinished".

    Returns:
        How it ended.

    Examples:
        >>> import ipa_envs
        >>> outcome = ipa_envs.negotiate(ipa_envs.Market(), ["linear", "linear"], initial_price=8.0)
        >>> outcome.status, round(outcome.price, 2)
        ('cleared', 5.0)
    """
    market = as_market(market)
    functions = seated(market, demands)
    start = market.each("max_price") / 2 if initial_price is None else initial_price
    tolerance, max_rounds = number("tolerance", tolerance, 1e-12), whole("max_rounds", max_rounds, 1, 10**6)
    status, trace, history = _adjust(
        market, functions, market.checked_prices("initial_price", start), tolerance, max_rounds
    )
    prices, asked = np.array(trace), np.reshape(history, (len(trace), market.n_clients, -1))
    allocation, utilities = np.zeros_like(asked[-1]), np.zeros(market.n_clients)
    if status in ("cleared", "surplus"):
        allocation, utilities = allocate(market, prices[-1], asked[-1])
    if market.n_resources == 1:
        prices, asked, allocation = prices[..., 0], asked[..., 0], allocation[..., 0]
    welfare, played = social_welfare(utilities), market.replace(fixed=dict(enumerate(functions)))
    return Outcome(status, plain(trace[-1]), allocation, utilities, welfare, prices, asked, played)


def negotiate_from_all_starts(market: Market, demands: Sequence[Any]) -> list[Outcome]:
    """One outcome for each of `starting_prices`."""
    return [negotiate(market, demands, price) for price in starting_prices(market)]
