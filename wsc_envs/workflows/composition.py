"""One binding of services to a workflow's tasks, with its end-to-end QoS."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from servicezoo_core.io.display import html_table
from servicezoo_core.policies import BatchPolicy, Observed
from servicezoo_core.scores import Table
from wsc_envs.catalogs import Catalog
from wsc_envs.workflows.aggregation.attributes import Attribute
from wsc_envs.workflows.sla import Check
from wsc_envs.workflows.workflow import Workflow

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Problem(Protocol):
    workflow: Workflow
    services: Catalog
    first: np.ndarray
    attributes: tuple[Attribute, ...]

    @property
    def digest(self) -> str: ...


class BindingPolicy(BatchPolicy):
    """Makes one binding. It reads `info["task"]`, so no view or observation wrapper can mislead it."""

    def __init__(self, binding: tuple[int, ...]) -> None:
        self._actions = np.array([*binding, 0])  # the last is for a waiting agent, whose task is -1

    def act(self, observed: Observed) -> np.ndarray:
        if "task" not in observed.info:
            raise ValueError(
                'this policy reads info["task"]: call it as policy(observations, infos), with the infos of a '
                "workflow env, and use no wrapper that drops them"
            )
        if observed.info["task"].max() >= len(self._actions) - 1:
            raise ValueError(f"this policy binds {len(self._actions) - 1:,} tasks, and the env has more")
        return self._actions[observed.info["task"]]

    def __call__(
        self, observations: Mapping[Any, Any], infos: Mapping[Any, Any] | None = None, state: Any = None
    ) -> dict[Any, Any]:
        tasks = [(infos or {}).get(agent, {}).get("task") for agent in observations]
        info = {} if None in tasks else {"task": np.array(tasks)}
        return dict(
            zip(observations, self.act(Observed(np.empty(0), None, info, None)).tolist(), strict=True)
        )


@dataclasses.dataclass(frozen=True, repr=False)
class WorkflowComposition:
    """A binding and its scores, as `WorkflowProblem.assess` returns it.

    Attributes:
        binding: each task's candidate, which is also the action that picks it.
        utility: in [0, 1], whatever the SLA says.
        quality: the utility if the SLA is kept, and otherwise minus the mean violation, in [-1, 0).
        qos: the expected end-to-end value of each attribute. For a probability, the chance that all succeeds.
        checks: each bound's verdict.

    Examples:
        >>> from wsc_envs.workflows import random_workflow_problem
        >>> found = random_workflow_problem(3, sla=[]).assess([0, 2, 1])
        >>> found.sla_met, list(found.services)
        (True, ['t1', 't2', 't3'])
    """

    problem: _Problem = dataclasses.field(compare=False)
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
        return dict(zip(self.problem.workflow.tasks, map(self.problem.services.name, rows), strict=True))

    @property
    def policy(self) -> BindingPolicy:
        """The policy that makes this binding, with any number of agents, view or observation wrapper."""
        return BindingPolicy(self.binding)

    def tables(self) -> list[Table]:
        """Each task's service with its QoS, the end-to-end QoS, and the bounds' verdicts."""
        problem = self.problem
        values = problem.services.values[problem.first + self.binding].tolist()
        header = [f"{one.name} ({one.unit})" if one.unit else one.name for one in problem.attributes]
        rows = [[*names, *qos] for names, qos in zip(self.services.items(), values, strict=True)]
        verdicts = [check.row() for check in self.checks]
        return [
            Table("Binding", ["task", "service", *header], rows),
            Table("Expected end-to-end QoS", header, [list(self.qos.values())]),
            Table("SLA (on the worst path, unless it says expected)", ["bound", "reached", ""], verdicts),
        ][: 3 if verdicts else 2]

    def plot(self) -> "Figure":
        """The workflow, with each task's service and each bound's verdict."""
        from wsc_envs.workflows.viewer import workflow_figure

        verdicts = [f"{bound}: {value}, {verdict}" for bound, value, verdict in map(Check.row, self.checks)]
        return workflow_figure(self.problem.workflow.root, self.services, verdicts)

    def __repr__(self) -> str:
        return f"WorkflowComposition(quality={self.quality:.4f}, sla_met={self.sla_met})"

    def _repr_html_(self) -> str:
        title = f"Quality {self.quality:.4f}, utility {self.utility:.4f}"
        return html_table(title, [], []) + "".join(html_table(*table) for table in self.tables())
