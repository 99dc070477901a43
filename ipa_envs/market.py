"""The problem: who wants which resources, and by what rule their prices move."""

import copy
import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from ipa_envs.calls import Demand, name_of
from ipa_envs.static import as_demand
from ipa_envs.utilities import Utility, as_utility, utilities_at
from ipa_envs.welfare import MEASURES
from servicezoo_core.checks import choice, known_keywords, number, whole
from servicezoo_core.immutable import Immutable
from servicezoo_core.io.display import html_table

REWARDS = ("individual", *MEASURES)
SUPPLY_PER_CLIENT = 5.0
MAX_CLIENTS = 10_000
MAX_RESOURCES = 8
MAX_STEPS = 10_000  # of one grid of prices or demands
SLACK = 1e-6  # of a grid step: what rounding may add to a decimal such as 0.3 / 0.1

PerResource = float | Sequence[float]


class Resource(NamedTuple):
    """One resource's share of a market's settings."""

    supply: float
    price_step: float
    max_price: float
    max_demand: float
    price_resolution: float
    demand_resolution: float
    tolerance: float

    @property
    def price_steps(self) -> int:
        return round(self.max_price / self.price_resolution)

    @property
    def demand_steps(self) -> int:
        return round(self.max_demand / self.demand_resolution)

    def prices(self, refine: int = 1) -> np.ndarray:
        """The prices that clients are told, with each step cut into `refine`."""
        return grid(self.max_price, self.price_steps * refine)

    def demands(self, refine: int = 1) -> np.ndarray:
        """The amounts that clients can ask for, with each step cut into `refine`."""
        return grid(self.max_demand, self.demand_steps * refine)


def grid(top: float, steps: int) -> np.ndarray:
    # Dividing last gives 0.3, where 3 * 0.1 gives 0.30000000000000004.
    return np.minimum(np.arange(steps + 1) * top / steps, top)


def combinations(axes: Sequence[np.ndarray]) -> np.ndarray:
    """Every point of a grid, as [point, axis], the last axis changing fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def plain(values: Sequence[float] | np.ndarray) -> Any:
    """One value for each resource as users see it: a float if there is one resource, else a tuple."""
    return float(values[0]) if len(values) == 1 else tuple(map(float, values))


def _listed(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _per_resource(name: str, value: Any, count: int, low: float) -> list[float]:
    values = list(value) if _listed(value) else [value] * count
    if len(values) != count:
        raise ValueError(f"{name} needs one value, or one for each of {count} resources; got {len(values)}")
    if low > 0 and any(number(name, one) <= 0 for one in values):
        raise ValueError(f"{name} must be positive, not {value}")
    return [number(name, one, low, 1e12) for one in values]


def _check_grids(resource: Resource) -> None:
    for kind in ("price", "demand"):
        top, step = getattr(resource, f"max_{kind}"), getattr(resource, f"{kind}_resolution")
        if top / step > MAX_STEPS + SLACK:
            raise ValueError(f"{kind}_resolution {step:g} cuts 0 to {top:g} into over {MAX_STEPS:,} steps")
        if round(top / step) < 1 or abs(top / step - round(top / step)) > SLACK:
            raise ValueError(f"max_{kind} ({top:g}) must be a multiple of {kind}_resolution ({step:g})")


class Market(Immutable):
    """An Iterative Price Adjustment market. The defaults are the paper's. It never changes once made.

    Args:
        n_clients: How many clients there are, fixed ones included.
        supply: The amount on offer, by default 5 for each client. A list makes several resources,
            and the six settings after it then take one value for all or one for each.
        price_step: The price moves by this times the excess of demand over supply.
        max_price, max_demand: Prices, and each client's demands, run from 0 to these.
        price_resolution, demand_resolution: The steps in which prices are observed and demands made.
        tolerance: The market clears when demand is this close to supply. By default 0, or half of
            `demand_resolution` if `continuous`.
        utilities: One for all clients or a list with one each: a `Utility`, its fields in a dict, or
            any function of (price, amount), which with several resources gets two arrays.
        reward: "individual", or the "utilitarian", "egalitarian" or "nash" welfare of all clients.
        continuous: Whether agents see exact prices and ask for any real amount.
        fixed: The clients that are not agents, as {client: demand}. A demand is a function of the
            price, the name of a static client, or a constant.
        max_cycles: The number of rounds after which an episode is truncated.

    Examples:
        >>> import ipa_envs
        >>> ipa_envs.Market(n_clients=3)
        Market(n_clients=3, supply=15.0)
    """

    supply: Any
    price_step: Any
    max_price: Any
    max_demand: Any
    price_resolution: Any
    demand_resolution: Any
    tolerance: Any

    how_to_change = "use market.replace({name}=...)"

    def __init__(
        self,
        n_clients: int = 2,
        supply: PerResource | None = None,
        *,
        price_step: PerResource = 0.1,
        max_price: PerResource = 10.0,
        max_demand: PerResource = 10.0,
        price_resolution: PerResource = 0.1,
        demand_resolution: PerResource = 0.1,
        tolerance: PerResource | None = None,
        utilities: Any = None,
        reward: str = "individual",
        continuous: bool = False,
        fixed: Mapping[Any, Any] | None = None,
        max_cycles: int = 1000,
    ) -> None:
        self._given = {name: value for name, value in locals().items() if name in SETTINGS}
        self.n_clients = whole("n_clients", n_clients, 1, MAX_CLIENTS)
        self.clients = tuple(f"client_{index}" for index in range(self.n_clients))
        self.reward = choice("reward", reward, REWARDS)
        if not isinstance(continuous, bool | np.bool_):
            raise ValueError(f"continuous must be true or false, not {continuous!r}")
        self.continuous = bool(continuous)
        self.max_cycles = whole("max_cycles", max_cycles, 1)
        self.resources = self._read_resources()
        self.n_resources = len(self.resources)
        for name in Resource._fields:
            setattr(self, name, plain(self.each(name)))
        self.utilities = self._read_utilities(utilities)
        self.fixed = self._read_fixed(fixed)
        self.free_seats = [seat for seat in range(self.n_clients) if seat not in self.fixed]
        # `replace` starts from these, and the caller may go on to change its own lists.
        self._given = {
            k: copy.copy(v) if isinstance(v, list | dict | np.ndarray) else v for k, v in self._given.items()
        }
        self._finish()

    def _read_resources(self) -> tuple[Resource, ...]:
        given = {name: self._given[name] for name in Resource._fields}
        if given["supply"] is None:
            given["supply"] = SUPPLY_PER_CLIENT * self.n_clients
        count = len(given["supply"]) if _listed(given["supply"]) else 1
        whole("the number of resources in supply", count, 1, MAX_RESOURCES)
        tolerance = given.pop("tolerance")
        columns = {name: _per_resource(name, value, count, 1e-9) for name, value in given.items()}
        if tolerance is None:
            tolerance = [step / 2 * self.continuous for step in columns["demand_resolution"]]
        columns["tolerance"] = _per_resource("tolerance", tolerance, count, 0.0)
        resources = tuple(Resource(*row) for row in zip(*columns.values(), strict=True))
        for resource in resources:
            _check_grids(resource)
            self._check_can_clear(resource)
        return resources

    def _check_can_clear(self, resource: Resource) -> None:
        supply, step, most = resource.supply, resource.demand_resolution, resource.max_demand
        if supply > self.n_clients * most + SLACK * step:
            asked = f"{self.n_clients} clients ask for at most {most:g} each"
            raise ValueError(f"a supply of {supply:g} can never be met: {asked}. Raise max_demand.")
        if resource.tolerance >= supply:
            raise ValueError(f"tolerance ({resource.tolerance:g}) must be less than supply ({supply:g})")
        if self.continuous and resource.tolerance == 0:
            raise ValueError("a continuous market needs a tolerance above 0: real demands never sum exactly")
        if not self.continuous and abs(math.remainder(supply, step)) > resource.tolerance + SLACK * step:
            raise ValueError(
                f"a supply of {supply} can never be met by demands in steps of {step:g}."
                " Change supply or demand_resolution, or set a tolerance."
            )

    def _read_utilities(self, given: Any) -> tuple[Any, ...]:
        if not _listed(given):
            utilities = (Utility() if given is None else as_utility(given),) * self.n_clients
        elif len(given) == self.n_clients:
            utilities = tuple(map(as_utility, given))
        else:
            raise ValueError(f"got {len(given)} utilities for {self.n_clients} clients; give one or one each")
        for utility in utilities:
            if isinstance(utility, Utility):
                utility.curves(self.n_resources)
        return utilities

    def _read_fixed(self, given: Any) -> dict[int, Demand]:
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            raise ValueError(f'fixed must map clients to demands, as in {{1: "linear"}}; got {given!r}')
        fixed = {self.seat(client): as_demand(demand) for client, demand in given.items()}
        if len(fixed) < len(given):
            raise ValueError(f"fixed names one client twice: {list(given)}")
        return dict(sorted(fixed.items()))

    def seat(self, client: int | str) -> int:
        """A client's index, from the index or its name."""
        if isinstance(client, str) and not client.isdecimal():
            return self.clients.index(choice("client", client, self.clients))
        return whole("client", int(client) if isinstance(client, str) else client, 0, self.n_clients - 1)

    def each(self, setting: str) -> np.ndarray:
        """A field of `Resource`, as an array over the resources."""
        return np.array([getattr(resource, setting) for resource in self.resources])

    def checked_prices(self, name: str, price: Any) -> list[float]:
        """A user's price, one for all resources or one each, as a list within the range of prices."""
        prices = _per_resource(name, price, self.n_resources, 0.0)
        return [number(name, p, 0, one.max_price) for p, one in zip(prices, self.resources, strict=True)]

    def utility(self, client: int | str, price: Any, amount: Any) -> float:
        """A client's exact utility for an amount at a price."""
        prices = np.array([_per_resource("price", price, self.n_resources, 0.0)])
        amounts = np.array([_per_resource("amount", amount, self.n_resources, 0.0)])
        return float(utilities_at(self.utilities[self.seat(client)], prices, amounts)[0])

    @property
    def symmetric(self) -> bool:
        """Whether all clients have the same utility."""
        return all(utility == self.utilities[0] for utility in self.utilities)

    def replace(self, **changes: Any) -> "Market":
        """A market like this one, but for some settings. Defaults follow, as supply does `n_clients`."""
        known_keywords(changes, SETTINGS, "market setting")
        return Market(**{**self._given, **changes}) if changes else self

    def describe(self) -> dict[str, Any]:
        """The settings as plain values, with functions by name."""
        names = [repr(one) if isinstance(one, Utility) else name_of(one) for one in self.utilities]
        return {name: getattr(self, name) for name in SETTINGS} | {
            "utilities": names[0] if self.symmetric else names,
            "fixed": {self.clients[seat]: name_of(demand) for seat, demand in self.fixed.items()},
        }

    def __repr__(self) -> str:
        usual = Market().describe()
        shown = {k: v for k, v in self.describe().items() if v != usual[k] or k in ("n_clients", "supply")}
        return f"Market({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def _repr_html_(self) -> str:
        return html_table("IPA market", ["setting", "value"], self.describe().items())

    def __getstate__(self) -> bytes:
        # Envs travel to worker processes by pickle, which alone cannot carry a lambda.
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


SETTINGS = tuple(inspect.signature(Market).parameters)


def as_market(market: Market | None, **changes: Any) -> Market:
    """`market`, or the paper's, with some settings changed."""
    if not isinstance(market, Market | None):
        raise ValueError(f"market must be an ipa_envs.Market, not {market!r}")
    return (market or Market()).replace(**changes)
