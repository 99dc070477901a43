"""One binding of services to a workflow's tasks, with its end-to-end QoS."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from servicezoo_core.adapters.parallel import split_mask
from servicezoo_core.io.display import html_table
from wsc_envs.workflows.sla import Bound

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from wsc_envs.workflows.problem import WorkflowProblem


class Check(NamedTuple):
    bound: Bound
    value: float  # on the worst execution path, or in expectation if the bound says so
    kept: bool

    def row(self) -> tuple[str, str, str]:
        return str(self.bound), self.bound.attribute.show(self.value), "kept" if self.kept else "broken"


@dataclasses.dataclass(frozen=True, repr=False)
class WorkflowComposition:
    """A binding and its scores.

    Attributes:
        binding: each task's candidate, which is also the action that picks it.
        utility: in [0, 1], whatever the SLA says.
        quality: the utility if the SLA is kept, and otherwise minus the mean violation, in [-1, 0).
        qos: the expected end-to-end value of each attribute.
    """

    problem: "WorkflowProblem" = dataclasses.field(compare=False)
    binding: tuple[int, ...]
    utility: float
    quality: float
    qos: dict[str, float]
    checks: tuple[Check, ...]

    @property
    def sla_met(self) -> bool:
        return all(check.kept for check in self.checks)

    @property
    def services(self) -> dict[str, str]:
        """The name of each task's service."""
        rows = self.problem.first + self.binding
        return dict(zip(self.problem.tasks, map(self.problem.services.name, rows), strict=True))

    def policy(self, observations: dict[Any, Any], infos: dict[Any, Any] | None = None) -> dict[Any, int]:
        """The actions that make this binding, with any number of agents and either view."""
        actions = {}
        for agent, seen in observations.items():
            values = np.atleast_1d(split_mask(seen, None)[0])
            # A flat view starts with the position one-hot, and the budgets after it never exceed 1.
            position = int(values[0] if values.dtype.kind in "iu" else values.argmax())
            actions[agent] = self.binding[position] if position < len(self.binding) else 0
        return actions

    def plot(self) -> "Figure":
        """The workflow, with each task's service and each bound's verdict."""
        from wsc_envs.workflows.viewer import workflow_figure

        verdicts = [f"{bound}: {value}, {verdict}" for bound, value, verdict in map(Check.row, self.checks)]
        return workflow_figure(self.problem.workflow, self.services, verdicts)

    def __repr__(self) -> str:
        return f"WorkflowComposition(quality={self.quality:.4f}, sla_met={self.sla_met})"

    def _repr_html_(self) -> str:
        title = f"Quality {self.quality:.4f}, utility {self.utility:.4f}"
        return html_table(title, ["bound", "reached", ""], map(Check.row, self.checks)) + html_table(
            "Binding", ["task", "service"], self.services.items()
        )
