"""The registered workflow envs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from servicezoo_core.checks import fits_memory, known_keywords
from servicezoo_core.pools import is_pool, pool_seeds
from servicezoo_core.registry import register_single, register_team
from wsc_envs.workflows.candidates import as_catalog, refusing_replay
from wsc_envs.workflows.game import WorkflowGame
from wsc_envs.workflows.generator import DEFAULT_PATTERNS, random_workflow
from wsc_envs.workflows.problem import WorkflowProblem, load_workflow_problem
from wsc_envs.workflows.scoring import WorkflowFamily

DEFAULT_TASKS = 8
DEFAULT_TIGHTNESS = "medium"
TEAM_SIZE = 2
POOL_SIZES = {"train": 200, "test": 20}  # each test problem costs a MILP
_GAME_SETTINGS = ("n_agents", "reward", "view", "n_bins", "max_cycles")
_PROBLEM_SETTINGS = (
    *("n_tasks", "n_services", "workflow", "patterns", "catalog", "units", "sla", "tightness"),
    *("constrained", "weights", "kinds", "problem_seed", "pool", "pool_size"),
)


@refusing_replay
def random_workflow_problem(
    n_tasks: int | None = None,
    n_services: int | None = None,
    *,
    workflow: Any = None,
    patterns: Iterable[str] | None = None,
    catalog: Any = None,
    units: Mapping[str, str] | None = None,
    sla: str | Iterable[str] | None = None,
    tightness: float | str | None = None,
    constrained: Iterable[str] | None = None,
    weights: Mapping[str, float] | None = None,
    kinds: Mapping[str, str] | None = None,
    seed: int | None = 0,
) -> WorkflowProblem:
    """A `WorkflowProblem` in which whatever is not given is generated.

    Args:
        n_tasks: of the generated workflow; by default 8, or those of the catalog's task column.
        n_services: candidates for each task; by default 10.
        workflow: your own `Workflow`, block or file, in place of a generated one.
        patterns: those that `random_workflow` may use.
        catalog: a `Catalog` or its path; by default, services are drawn like QWS's.
        units: as in `WorkflowProblem`.
        sla: the bounds. Pass `[]` for none.
        tightness: in place of `sla`; by default "medium".
        constrained: as in `WorkflowProblem`.
        weights: as in `WorkflowProblem`.
        kinds: as in `WorkflowProblem`.
        seed: decides the workflow and its services.

    Returns:
        The problem.

    Examples:
        >>> random_workflow_problem(30, 50, sla="response_time <= 5 s")
        WorkflowProblem(30 tasks, 1,500 services, response_time <= 5000 ms)
    """
    catalog = as_catalog(catalog, units)
    if workflow is not None and (n_tasks is not None or patterns is not None):
        raise ValueError("n_tasks and patterns describe a generated workflow; they cannot go with your own")
    if workflow is None:
        tasks: Any = DEFAULT_TASKS if n_tasks is None else n_tasks
        if catalog is not None and catalog.tasks is not None:
            if n_tasks is not None:
                raise ValueError("the catalog names its tasks, so their number cannot be set as well")
            tasks = {" ".join(task.casefold().split()): task for task in catalog.tasks.tolist()}.values()
        workflow = random_workflow(
            tasks, patterns=DEFAULT_PATTERNS if patterns is None else patterns, seed=seed
        )
    if sla is None and tightness is None:
        tightness = DEFAULT_TIGHTNESS
    return WorkflowProblem(
        workflow,
        catalog,
        sla,
        tightness=tightness,
        constrained=constrained,
        n_services=n_services,
        weights=weights,
        kinds=kinds,
        seed=seed,
    )


def _pool(split: str, size: int | None, seed: int, settings: dict[str, Any]) -> list[WorkflowProblem]:
    seeds = pool_seeds(split, POOL_SIZES.get(split, 1) if size is None else size, seed)
    settings["catalog"] = catalog = as_catalog(settings.get("catalog"), settings.pop("units", None))
    if catalog is not None and catalog.tasks is not None and "workflow" in settings:
        raise ValueError("a workflow and a catalog with a task column give one problem only, and no pool")
    first = random_workflow_problem(seed=seeds[0], **settings)
    fits_memory("the pool", 6 * len(seeds) * first.burdens.nbytes, "Use a smaller pool_size.")
    return [first, *(random_workflow_problem(seed=seed, **settings) for seed in seeds[1:])]


@refusing_replay
def make_game(problem: Any = None, **settings: Any) -> WorkflowGame:
    """The game behind both ids: `WorkflowGame`'s settings, and a problem or the settings of random ones."""
    known_keywords(settings, _GAME_SETTINGS + _PROBLEM_SETTINGS)
    game_settings = {key: settings.pop(key) for key in _GAME_SETTINGS if key in settings}
    settings = {key: value for key, value in settings.items() if value is not None}
    seed = settings.pop("problem_seed", 0)  # a sweep passes it even beside a whole problem
    if problem is not None and settings:
        raise ValueError(f"{', '.join(settings)} cannot be set when a whole problem is given")
    split, size = settings.pop("pool", None), settings.pop("pool_size", None)
    if is_pool(split, size):
        problem = _pool(split, size, seed, settings)
    elif problem is None:
        problem = random_workflow_problem(seed=seed, **settings)
    elif isinstance(problem, str | os.PathLike):
        problem = load_workflow_problem(problem)
    return WorkflowGame(problem, **game_settings)


register_team(
    "wsc/sla-v0",
    f"{__name__}:make_game",
    family=WorkflowFamily,
    about="A team binds a workflow's tasks under an end-to-end SLA",
    n_agents=TEAM_SIZE,
)
register_single(
    "wsc/Workflow-v0",
    f"{__name__}:make_game",
    family=WorkflowFamily,
    about="One agent binds a workflow under an SLA",
)
