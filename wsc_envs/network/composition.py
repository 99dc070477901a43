"""One binding of a network problem, with its parts."""

from typing import TYPE_CHECKING, Any

import numpy as np

from servicezoo_core.io.display import html_table, new_figure
from wsc_envs.network import viewer
from wsc_envs.network.problem import NetworkProblem

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class NetworkComposition:
    """A service for each task, and what the choice is worth.

    Args:
        problem: The problem.
        binding: Each task's candidate number, in the order of `problem.tasks` or in a dict by name.

    Attributes:
        value: `service_value` less `transfer_cost`.
        services: The name of each task's service, by task.
        sites: The name of each task's site, by task.

    Examples:
        >>> from wsc_envs.network import random_network_problem
        >>> NetworkComposition(random_network_problem(2, n_sites=1), [3, 0]).sites
        {'task 0': '0', 'task 1': '0'}
    """

    def __init__(self, problem: NetworkProblem, binding: Any) -> None:
        self.problem, self.binding = problem, problem.checked_binding(binding)
        self.value = problem.value(self.binding)
        self.transfer_cost = float(problem.transfer_costs(self.binding).sum())
        self.service_value = self.value + self.transfer_cost

    def _scene(self, title: str = "") -> viewer.Scene:
        return viewer.Scene(self.problem, self.binding, title, np.zeros(len(self.binding), bool))

    @property
    def services(self) -> dict[str, str]:
        names = map(self.problem.services.name, self.problem.first + self.binding)
        return dict(zip(self.problem.tasks, names, strict=True))

    @property
    def sites(self) -> dict[str, str]:
        names = (self.problem.delays.sites[site] for site in self._scene().sites())
        return dict(zip(self.problem.tasks, names, strict=True))

    def table(self) -> tuple[list[str], list[list[Any]]]:
        """A header, and a row for each task."""
        catalog, sites = self.problem.services, self.sites
        header = [f"{name} ({unit})" if unit else name for name, unit in catalog.units.items()]
        rows = zip(self.services.items(), catalog.values[self.problem.first + self.binding], strict=True)
        return ["task", "service", "site", *header], [
            [task, service, sites[task], *qos.tolist()] for (task, service), qos in rows
        ]

    def plot(self, title: str = "Value") -> "Figure":
        """A picture of where each task runs, and of the data that moves between sites."""
        figure = new_figure(9, 4.5)
        viewer.draw(self._scene(title), figure)
        return figure

    def __repr__(self) -> str:
        return f"NetworkComposition({len(self.binding):,} tasks, value={self.value:.4g})"

    def _repr_html_(self) -> str:
        return html_table(repr(self), *self.table())
