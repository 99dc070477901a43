"""A whole workflow problem, with its candidates and SLA, in one archive."""

from typing import TYPE_CHECKING

import numpy as np

from servicezoo_core.io import files
from servicezoo_core.io.files import FilePath
from wsc_envs.catalogs import Catalog
from wsc_envs.workflows.formats.storage import block_as_json, block_from_json
from wsc_envs.workflows.workflow import Workflow

if TYPE_CHECKING:
    from wsc_envs.workflows.problem import WorkflowProblem

VERSION = 1


def save_problem(problem: "WorkflowProblem", path: FilePath, overwrite: bool) -> None:
    header = {
        "name": problem.workflow.name,
        "workflow": block_as_json(problem.workflow.root),
        "attributes": [
            {"name": one.name, "kind": one.kind, "unit": one.unit, "weight": weight}
            for one, weight in zip(problem.attributes, problem.stated_weights, strict=True)
        ],
        "sla": [bound.exactly() for bound in problem.sla],
    }
    services = problem.services
    arrays = {
        "values": services.values,
        "names": services.names,
        "real": services.real,
        "counts": problem.counts,
    }
    files.save_archive(path, "workflow-problem", VERSION, header, arrays, overwrite=overwrite)


def load_workflow_problem(path: FilePath) -> "WorkflowProblem":
    """Read what `WorkflowProblem.save` wrote. Everything in it is checked as if a user had passed it."""
    from wsc_envs.workflows.problem import WorkflowProblem

    header, arrays = files.load_archive(path, "workflow-problem", VERSION)
    with files.blaming(path):
        try:
            workflow = Workflow(block_from_json(header["workflow"]), header["name"])
            kinds, units, weights = (
                {one["name"]: one[key] for one in header["attributes"]} for key in ("kind", "unit", "weight")
            )
            counts, values = arrays["counts"], arrays["values"]
            if counts.shape != (len(workflow.tasks),) or sum(counts.tolist()) != len(values):
                raise ValueError("the file is damaged: its candidates do not match its tasks")
            columns = dict(zip(kinds, values.T, strict=True))
            catalog = Catalog(
                columns, arrays["names"], np.repeat(workflow.tasks, counts), units, arrays["real"]
            )
            return WorkflowProblem(workflow, catalog, header["sla"], weights=weights, kinds=kinds)
        except (KeyError, TypeError) as error:
            raise ValueError(f"the file is damaged: {error!r}") from None
