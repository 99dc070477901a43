"""A composition problem: a graph, its services, and what counts as good."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from servicezoo_core.checks import choice, known_keywords, number, whole
from servicezoo_core.immutable import Immutable
from servicezoo_core.io.display import html_table
from servicezoo_core.io.files import FilePath, blaming
from wsc_envs.catalogs import Catalog
from wsc_envs.catalogs.scale import checked_weights, fit_scale
from wsc_envs.graphs.model.attributes import certainty, checked_kinds, ideal_reward
from wsc_envs.graphs.model.conditions import Conditions, build_conditions
from wsc_envs.graphs.model.graph import CYCLES_PER_STEP, Graph, Service, laid_out
from wsc_envs.graphs.model.tables import Tables, build_tables
from wsc_envs.graphs.scenario import SCENARIO_FIELDS, Scenario
from wsc_envs.graphs.viewer import path_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PER_SECOND = {"ms": 1000.0, "s": 1.0, "min": 1 / 60}
_MOST_RETRIES = 10**6  # that the default step limit allows for


class Problem(Immutable):
    """An MDP-WSC (Def. 2). Make one with `from_services`, a generator or `load_problem`.

    Attributes:
        graph: The nodes and transitions.
        services: Every candidate, node by node; action a at node n is service `graph.first[n] + a`.
        weights: Eq. 3's weights by attribute, negative where less is better.
        kinds: How attributes combine along a path, where stated: "time", "sum", "product", "min" or "mean".
        scenario: How the services change, fail or congest.
        shift: What is taken off every reward. Where paths differ in length it is the reward of an ideal
            service, so that a detour costs. Otherwise it is the best reward if calls can fail, or 0.
        seed: The seed of a scenario that states none.

    Examples:
        >>> import wsc_envs
        >>> wsc_envs.random_problem(10, 5).with_scenario(failures=True).shift
        0.75
    """

    how_to_change = "make a new one, or use problem.with_scenario(...)"

    def __init__(
        self,
        graph: Graph,
        services: Catalog,
        weights: Mapping[str, float] | None = None,
        scenario: Scenario | None = None,
        shift: bool | float | None = None,
        *,
        kinds: Mapping[str, str] | None = None,
        seed: int = 0,
    ) -> None:
        if len(services) != len(graph.route):
            raise ValueError(
                f"the graph has {len(graph.route)} services, but the catalog has {len(services)}"
            )
        self.graph, self.services, self.seed = graph, services, whole("seed", seed)
        self.scenario = scenario or Scenario()
        if self.scenario.seed is None and self.scenario.draws:
            self.scenario = dataclasses.replace(self.scenario, seed=seed)
        self._weights, self._kinds = checked_weights(weights, services), checked_kinds(kinds, services)
        self.attributes = tuple(self.weights)
        self.shift_setting = shift if isinstance(shift, bool | None) else number("shift", shift, -1e50, 1e50)
        self._check_scenario()
        columns = self._columns()
        if self.scenario.replay is not None:
            columns[self.attributes.index("response_time")] = self._replayed_times()
        self.scale = fit_scale(columns, self.weights)
        best, worst = float(self.scale.weight.clip(min=0).sum()), float(self.scale.weight.clip(max=0).sum())
        self.shift = self._shift(best)
        self.reward_range = worst - self.shift, best - self.shift
        self._finish()

    @property
    def weights(self) -> Mapping[str, float]:
        return MappingProxyType(self._weights)

    @property
    def kinds(self) -> Mapping[str, str]:
        return MappingProxyType(self._kinds)

    @classmethod
    def from_services(
        cls,
        services: Iterable[Service],
        initial: str,
        terminals: Sequence[str],
        *,
        weights: Mapping[str, float] | None = None,
        units: Mapping[str, Any] | None = None,
        kinds: Mapping[str, str] | None = None,
        scenario: Scenario | None = None,
        shift: bool | float | None = None,
        nodes: Sequence[str] = (),
        seed: int = 0,
    ) -> Self:
        """Build a problem from your own acyclic graph.

        Args:
            services: The candidates. A node's actions follow their order.
            initial: The node at which a composition starts.
            terminals: The nodes at which it ends. They alone have no services.
            weights: Eq. 3's weights by attribute, negative where less is better.
            units: By attribute, such as `{"availability": "%"}`.
            kinds: How attributes that we do not know by name combine, such as `{"delay": "sum"}`.
            scenario: How the services change, fail or congest.
            shift: False for none, True for one even where all paths are equally long, or the amount.
            nodes: The nodes in the order of their indices. By default, as they first appear.
            seed: The seed of a scenario that states none.

        Returns:
            The problem.

        Examples:
            >>> services = [Service("post", "a", "b", {"cost": 1}), Service("courier", "a", "b", {"cost": 5})]
            >>> Problem.from_services(services, "a", ["b"], weights={"cost": -1}).rewards.tolist()
            [0.0, -1.0]
        """
        parts = laid_out(services, initial, terminals, nodes, units)
        return cls(*parts, weights, scenario, shift, kinds=kinds, seed=seed)

    def with_scenario(self, **changes: Any) -> "Problem":
        """The same problem with some fields of its `Scenario` changed, such as `noise=0.1`."""
        known_keywords(changes, (*SCENARIO_FIELDS, "seed"))
        scenario = dataclasses.replace(self.scenario, **changes)
        return Problem(self.graph, self.services, scenario=scenario, **self._settings())

    def _settings(self) -> dict[str, Any]:
        return {
            "weights": self._weights,
            "kinds": self._kinds,
            "shift": self.shift_setting,
            "seed": self.seed,
        }

    def _columns(self) -> list[np.ndarray]:
        return [self.services[attribute] for attribute in self.attributes]

    def _check_scenario(self) -> None:
        for option, attribute in (("failures", "availability"), ("replay", "response_time")):
            if getattr(self.scenario, option) not in (None, False) and attribute not in self.weights:
                raise ValueError(f"{option} needs {attribute} among the weights; a weight of 0 will do")
        self._always = certainty(self.services, "availability") if self.scenario.failures else 1.0
        if self.scenario.failures and not self.services["availability"].all():
            name = self.services.name(int(self.services["availability"].argmin()))
            raise ValueError(f"failures need an availability above 0, but {name!r} has 0")

    def _shift(self, best: float) -> float:
        setting, failures = self.shift_setting, self.scenario.failures
        if setting is not None and setting is not True:
            if failures and (setting is False or setting < best - 1e-12):
                raise ValueError(
                    f"failures need a shift of at least {best:g}, or a team could gain by failing"
                )
            return float(setting)
        if not self.graph.lengths_differ:
            return best if failures or setting else 0.0
        ideal = ideal_reward(self.services, self.weights, self.kinds, self.scale)
        return max(ideal, best) if failures else ideal

    def _replayed_times(self) -> np.ndarray:
        """The scenario's measurements in the catalog's unit of time, or in seconds if it states none."""
        if self.scenario.replay is None:
            return np.empty(0)
        unit = choice("unit of response_time", self.services.units["response_time"] or "s", _PER_SECOND)
        return self.scenario.replay.values * _PER_SECOND[unit]

    @property
    def n_states(self) -> int:
        """The number of nodes."""
        return len(self.graph.nodes)

    @property
    def n_actions(self) -> int:
        """The most services at one node."""
        return int(self.graph.counts.max())

    @property
    def rewards(self) -> np.ndarray:
        """Eq. 3, less the shift, for each service's advertised QoS."""
        return self.scale.rewards(self._columns()) - self.shift

    @property
    def max_cycles(self) -> int:
        """The default step limit. It leaves a walk on each node's most available service time to finish."""
        graph, retries = self.graph, 0.0
        if self.scenario.failures:
            surest = np.maximum.reduceat(self.services["availability"], graph.first[:-1][graph.counts > 0])
            # With this many successes expected, too few come less than once in 10^9 walks.
            retries = min((2 * graph.longest + 35) * self._always / surest.min(), _MOST_RETRIES)
        return max(CYCLES_PER_STEP * graph.longest, math.ceil(retries))

    def new_tables(self) -> Tables:
        """`tables`, for a pool that keeps its own copy."""
        return build_tables(self.graph, self._columns(), self.scale, self.shift)

    @functools.cached_property
    def tables(self) -> Tables:
        """The problem as arrays for compiled code."""
        return self.new_tables()

    @functools.cached_property
    def conditions(self) -> Conditions:
        """The scenario as arrays for compiled code."""
        lowest, times = self.reward_range[0], self._replayed_times()
        return build_conditions(self.scenario, self.attributes, self.graph.first, lowest, self._always, times)

    @functools.cached_property
    def masks(self) -> np.ndarray:
        """[period, node, action] The legal actions."""
        return self.scenario.masks(self.graph.counts)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the JSON that `load_problem` reads. An existing file is replaced only with `overwrite`."""
        from wsc_envs.graphs.model.problem_file import write_problem  # pydantic is slow to import

        write_problem(path, self.graph, self.services, self.scenario, self._settings(), overwrite)

    def plot(self) -> "Figure":
        """A figure of the graph, from its initial node (green) to its terminal ones (gold)."""
        return path_figure(self.graph, repr(self))

    def summary(self) -> dict[str, Any]:
        """Its size and settings, as JSON values."""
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
        scenario = "" if self.scenario.is_off else f", {self.scenario!r}"
        return f"Problem({self.n_states:,} nodes, {len(self.services):,} services{scenario})"

    def _repr_html_(self) -> str:
        return html_table("Composition problem", ("", ""), self.summary().items())


def load_problem(path: FilePath) -> Problem:
    """Read a problem that you wrote, or that `Problem.save` did.

    Args:
        path: A JSON file in the format `servicezoo.problem`.

    Returns:
        The problem.

    Examples:
        >>> import tempfile, wsc_envs
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     wsc_envs.vacation_problem().save(f"{folder}/trip.json")
        ...     load_problem(f"{folder}/trip.json")
        Problem(11 nodes, 70 services)
    """
    from wsc_envs.graphs.model.problem_file import read_problem

    arguments = read_problem(path)
    with blaming(path):
        return Problem.from_services(**arguments)
