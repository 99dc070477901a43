"""A composition problem: a graph, its services, and what counts as good."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from servicezoo_core.checks import choice, number
from servicezoo_core.immutable import Immutable
from servicezoo_core.io.display import html_table
from servicezoo_core.io.files import FilePath
from wsc_envs.catalogs import Catalog, attribute_name
from wsc_envs.catalogs.scale import checked_weights, fit_scale
from wsc_envs.graphs.graph import Graph, check_size
from wsc_envs.graphs.scenario import Scenario
from wsc_envs.graphs.tables import Conditions, Tables, build_conditions, build_masks, build_tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PER_SECOND = {"ms": 1000.0, "s": 1.0, "min": 1 / 60}


@dataclasses.dataclass(frozen=True)
class Service:
    """A candidate at `node`. It leads to the node `to`, or to one of `{node: probability}`."""

    name: str
    node: str
    to: str | Mapping[str, float]
    qos: Mapping[str, float]
    real: bool = True


class Problem(Immutable):
    """An MDP-WSC (Def. 2). Make one with `from_services`, a generator or `load_problem`.

    Attributes:
        graph: The nodes and transitions.
        services: Every candidate, node by node; action a at node n is service `graph.first[n] + a`.
        weights: Eq. 3's weights by attribute, negative where less is better.
        scenario: How the services change, fail or congest.
        shift: What is taken off every reward. By default it is the best possible reward where
            walks can differ in length (detours, retries), so that a longer one costs; else 0.
    """

    how_to_change = "make a new one, or use problem.with_scenario(...)"

    def __init__(
        self,
        graph: Graph,
        services: Catalog,
        weights: Mapping[str, float] | None = None,
        scenario: Scenario | None = None,
        shift: bool | None = None,
    ) -> None:
        if len(services) != len(graph.route):
            raise ValueError(
                f"the graph has {len(graph.route)} services, but the catalog has {len(services)}"
            )
        self.graph, self.services, self.scenario = graph, services, scenario or Scenario()
        self._weights = checked_weights(weights, services)
        self.attributes = tuple(self.weights)
        self.shift_setting = shift
        self._check_scenario()
        columns = [services[attribute] for attribute in self.attributes]
        if self.scenario.replay is not None:
            columns[self.attributes.index("response_time")] = self.replayed_times()
        self.scale = fit_scale(columns, self.weights)
        best, worst = float(self.scale.weight.clip(min=0).sum()), float(self.scale.weight.clip(max=0).sum())
        shifted = graph.lengths_differ or self.scenario.failures if shift is None else shift
        self.shift = best if shifted else 0.0
        self.reward_range = worst - self.shift, best - self.shift
        self._finish()

    @property
    def weights(self) -> Mapping[str, float]:
        return MappingProxyType(self._weights)

    @classmethod
    def from_services(
        cls,
        services: Iterable[Service],
        initial: str,
        terminals: Sequence[str],
        *,
        weights: Mapping[str, float] | None = None,
        units: Mapping[str, Any] | None = None,
        scenario: Scenario | None = None,
        shift: bool | None = None,
        nodes: Sequence[str] = (),
    ) -> Self:
        """Build a problem from your own graph.

        Nodes are numbered as in `nodes`, and then as they first appear. A node's actions follow
        the order of its services.
        """
        services = list(services)
        terminals = [terminals] if isinstance(terminals, str) else list(terminals)
        if not services or not terminals:
            raise ValueError("a problem needs at least one service and one terminal node")
        names = dict.fromkeys([*nodes, initial, *(service.node for service in services), *terminals])
        check_size(len(names), len(services))
        index = {name: position for position, name in enumerate(names)}
        services.sort(key=lambda service: index[service.node])
        counts = np.bincount([index[service.node] for service in services], minlength=len(index))
        ends = set(terminals)
        for name, count in zip(index, counts, strict=True):
            if (name in ends) == bool(count):
                fault = "is terminal but has services" if count else "has no services but is not terminal"
                raise ValueError(f"the node {name!r} {fault}")
        routes: dict[tuple[tuple[int, float], ...], int] = {}
        route = [routes.setdefault(_distribution(service, index), len(routes)) for service in services]
        graph = Graph(list(map(str, index)), index[initial], counts, list(map(dict, routes)), np.array(route))
        return cls(graph, _catalog(services, units), weights, scenario, shift)

    def with_scenario(self, **changes: Any) -> "Problem":
        """The same problem with some fields of its `Scenario` changed."""
        scenario = dataclasses.replace(self.scenario, **changes)
        return Problem(self.graph, self.services, self.weights, scenario, self.shift_setting)

    def _check_scenario(self) -> None:
        for option, attribute in (("failures", "availability"), ("replay", "response_time")):
            if getattr(self.scenario, option) not in (None, False) and attribute not in self.weights:
                raise ValueError(f"{option} needs {attribute} among the weights; a weight of 0 will do")
        if self.shift_setting not in (None, True, False):
            raise ValueError(f"shift must be true, false or left out, not {self.shift_setting!r}")
        if self.scenario.failures:
            if self.shift_setting is False:
                raise ValueError("failures need shifted rewards: without, a team could gain by failing")
            availability, always = self.services["availability"], self.certainty("availability")
            for service in np.flatnonzero((availability <= 0) | (availability > always))[:1]:
                raise ValueError(
                    f"failures need an availability above 0 and up to {always:g}, "
                    f"but {self.services.name(service)!r} has {availability[service]:g}"
                )

    def certainty(self, attribute: str) -> float:
        """What stands for "always" in a probability's column: 100 in percent, or 1."""
        unit = self.services.units[attribute]
        return 100.0 if unit == "%" or (unit is None and self.services[attribute].max() > 1) else 1.0

    def replayed_times(self) -> np.ndarray:
        """The scenario's measurements in the catalog's unit of time, or in seconds if it states none."""
        unit = choice("unit of response_time", self.services.units["response_time"] or "s", _PER_SECOND)
        return self.scenario.replay.values * _PER_SECOND[unit]

    @property
    def n_states(self) -> int:
        return len(self.graph.nodes)

    @property
    def n_actions(self) -> int:
        """The most services at one node."""
        return int(self.graph.counts.max())

    @property
    def rewards(self) -> np.ndarray:
        """Eq. 3, less the shift, for each service's advertised QoS."""
        return self.scale.rewards([self.services[attribute] for attribute in self.attributes]) - self.shift

    @functools.cached_property
    def tables(self) -> Tables:
        return build_tables(self)

    @functools.cached_property
    def conditions(self) -> Conditions:
        return build_conditions(self)

    @functools.cached_property
    def masks(self) -> np.ndarray:
        return build_masks(self)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        from wsc_envs.graphs.problem_file import save_problem

        save_problem(self, path, overwrite=overwrite)

    def plot(self) -> "Figure":
        from wsc_envs.graphs.viewer import composition_figure

        return composition_figure(self, None, repr(self))

    def summary(self) -> dict[str, Any]:
        scenario = {key: value for key, value in self.scenario.settings().items() if key != "seed"}
        return {
            "states": self.n_states,
            "services": len(self.services),
            "real_services": int(self.services.real.sum()),
            "weights": dict(self.weights),
            "shift": self.shift,
            "scenario": scenario | ({"replay": repr(scenario["replay"])} if "replay" in scenario else {}),
        }

    def __repr__(self) -> str:
        return f"Problem({self.n_states:,} nodes, {len(self.services):,} services)"

    def _repr_html_(self) -> str:
        return html_table("Composition problem", ("", ""), self.summary().items())


def _distribution(service: Service, index: Mapping[str, int]) -> tuple[tuple[int, float], ...]:
    targets = service.to if isinstance(service.to, Mapping) else {service.to: 1.0}
    for target, chance in targets.items():
        if target not in index:
            raise ValueError(
                f"{service.name!r} leads to {target!r}, which has no services and is not terminal"
            )
        number(f"the probability that {service.name!r} leads to {target!r}", chance, 0, 1)
    total = math.fsum(targets.values())
    if abs(total - 1) > 1e-6:
        raise ValueError(f"the probabilities of {service.name!r} add up to {total:g}, not 1")
    total = 1.0 if abs(total - 1) < 1e-14 else total  # so that saving and loading changes no digit
    return tuple(sorted((index[target], chance / total) for target, chance in targets.items() if chance))


def _catalog(services: Sequence[Service], units: Mapping[str, Any] | None) -> Catalog:
    normal = functools.cache(attribute_name)
    columns: dict[str, list[float]] = {normal(name): [] for name in services[0].qos}
    for service in services:
        qos = {normal(name): value for name, value in service.qos.items()}
        if qos.keys() != columns.keys() or len(qos) < len(service.qos):
            raise ValueError(
                f"{service.name!r} has {list(service.qos)}, but each service needs {list(columns)}"
            )
        for name, value in qos.items():
            plain = type(value) is float and math.isfinite(value)
            columns[name].append(value if plain else number(f"the {name} of {service.name!r}", value))
    names, real = [service.name for service in services], np.array([service.real for service in services])
    return Catalog(columns, names=names, units=units, real=real)
