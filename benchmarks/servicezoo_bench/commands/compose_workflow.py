"""`servicezoo compose` on a workflow under an SLA."""

from pathlib import Path
from typing import Any

import agents
import wsc_envs
from servicezoo_bench.commands.output import claim_files, pairs, print_table, shows_progress
from servicezoo_bench.formats import to_csv, to_json
from servicezoo_core.checks import choice, whole
from servicezoo_core.io.display import printable, save_figure
from servicezoo_core.io.files import write_text
from servicezoo_core.scores import deviation
from wsc_envs import workflows
from wsc_envs.workflows import WorkflowComposition, WorkflowProblem
from wsc_envs.workflows.presets import DEFAULT_TIGHTNESS

FILES = ("result.json", "workflow.png", "optimum.png", "composition.csv")
EPISODES = 100_000
MOST_INVOCATIONS = 5_000_000  # so that the default stays quick on a large workflow
LISTED_TASKS = 30


def compose_workflow(
    *,
    workflow: Path | None,
    process: str | None,
    catalog: Path | None,
    weights: dict[str, float] | None,
    sla: list[str] | None,
    tightness: float | None,
    probabilities: list[str] | None,
    loops: list[str] | None,
    units: list[str] | None,
    services: int | None,
    n_agents: int,
    learner: str | None,
    episodes: int | None,
    seed: int,
    as_json: bool,
    out: Path | None,
    overwrite: bool,
) -> None:
    learner = choice("learner", learner or "q-learning", agents.LEARNERS)
    chances = pairs("--probability", "NAME=P, with P from 0 to 1", probabilities, float)
    counts = pairs("--loop", "NAME=N, with N a whole number", loops, int)
    if workflow is None and (chances or counts or process):
        raise ValueError("--process, --probability and --loop need --workflow")
    if not sla and tightness is None:
        tightness = workflows.TIGHTNESS[DEFAULT_TIGHTNESS]
    problem = workflows.random_workflow_problem(
        workflow=workflow
        and workflows.load_workflow(workflow, process=process).with_settings(chances, counts),
        n_services=services,
        catalog=catalog,
        units=pairs("--unit", "ATTRIBUTE=UNIT", units, str),
        weights=weights,
        sla=sla or [],
        tightness=tightness,
        seed=seed,
    )
    if episodes is None:
        episodes = min(EPISODES, MOST_INVOCATIONS // len(problem.tasks))
    episodes = whole("--episodes", episodes, 1)
    env = wsc_envs.parallel_env(problem, n_agents)
    team = agents.LEARNERS[learner](env, seed=seed)
    claim_files(out, FILES, overwrite)

    best = workflows.solve(problem)
    if best.status == "infeasible":
        raise ValueError(f"the SLA is {best}")
    history = agents.train(team, env, episodes=episodes, seed=seed, progress=shows_progress())
    score = workflows.evaluate(team.policy, env, seed=seed, solution=best)
    learnt = problem.assess(score.binding)
    rivals = {"greedy": workflows.greedy(problem), "genetic": workflows.genetic(problem, seed=seed)}
    if best.composition is not None:
        rivals["solver"] = best.composition

    keys = "quality", "stderr", "optimum", "deviation", "exact", "completed", "sla_met", "sla_rate"
    result = _summary(learnt, score.optimum) | {key: getattr(score, key) for key in keys}
    result |= {
        "baselines": {name: _summary(found, score.optimum) for name, found in rivals.items()},
        "solver": {"status": best.status, "gap": best.gap, "message": str(best)},
        "episodes": history.episodes,
        "invocations": history.invocations,
        "agents": len(env.game.agents),
        "learner": {"name": learner, **team.describe()},
        "problem": _described(problem) | {"tightness": tightness, "fingerprint": env.game.fingerprint()},
        "seed": seed,
    }
    if out is not None:
        _write(out, result, learnt, best.composition, overwrite)
    if as_json:
        print(to_json(result))
    else:
        _print(result, learner, {learner: learnt, **rivals}, out)


def _summary(found: WorkflowComposition, optimum: float) -> dict[str, Any]:
    return {
        "quality": found.quality,
        "deviation": deviation(found.quality, optimum),
        "utility": found.utility,
        "sla_met": found.sla_met,
        "sla": [
            {"bound": str(bound), "limit": bound.limit, "value": value, "kept": kept}
            for bound, value, kept in found.checks
        ],
        "qos": found.qos,
        "composition": found.services,
    }


def _described(problem: WorkflowProblem) -> dict[str, Any]:
    return {
        "workflow": problem.workflow.name,
        "tasks": len(problem.tasks),
        "services": len(problem.services),
        "real_services": int(problem.services.real.sum()),
        "attributes": {
            one.name: {"kind": one.kind, "unit": one.unit, "weight": weight}
            for one, weight in zip(problem.attributes, problem.weights.tolist(), strict=True)
        },
        "settings": [setting._asdict() for setting in problem.workflow.settings()],
    }


def _binding_table(found: WorkflowComposition) -> tuple[list[str], list[list[Any]]]:
    problem = found.problem
    values = problem.services.values[problem.first + found.binding].tolist()
    header = [f"{one.name} ({one.unit})" if one.unit else one.name for one in problem.attributes]
    rows = [[*names, *qos] for names, qos in zip(found.services.items(), values, strict=True)]
    return ["task", "service", *header], rows


def _print(
    result: dict[str, Any], learner: str, found: dict[str, WorkflowComposition], out: Path | None
) -> None:
    problem = result["problem"]
    print(
        f"{printable(problem['workflow'])}: {problem['tasks']:,} tasks, {problem['services']:,} services "
        f"({problem['real_services']:,} real), {result['agents']} agent(s)\n"
        f"{learner}: {result['episodes']:,} episodes, {result['invocations']:,} invocations\n"
    )
    if problem["settings"]:
        rows = [
            [f"--{row['kind']}", row["name"], row["value"], "default" if row["default"] else "given"]
            for row in problem["settings"]
        ]
        print_table("Branches and loops", ["option", "name", "value", ""], rows)

    for name in (name for name in (learner, "solver") if name in found):
        header, rows = _binding_table(found[name])
        if len(rows) > LISTED_TASKS:
            rows[LISTED_TASKS - 1 :] = [["...", f"{len(rows) - LISTED_TASKS + 1:,} more"]]
        rows.append(["", "expected in all", *found[name].qos.values()])
        print_table(f"The binding of {'the solver' if name == 'solver' else name}", header, rows)

    verdicts = [
        [str(checks[0].bound), *(" ".join(check.row()[1:]) for check in checks)]
        for checks in zip(*(one.checks for one in found.values()), strict=True)
    ]
    origin = "" if problem["tightness"] is None else f", made at tightness {problem['tightness']:g}"
    print_table(f"SLA{origin} (on the worst path, unless it says expected)", ["bound", *found], verdicts)

    scores = [
        [
            name,
            one["quality"],
            f"{one['deviation']:.1%}",
            one["utility"],
            "kept" if one["sla_met"] else "broken",
        ]
        for name, one in {learner: result, **result["baselines"]}.items()
    ]
    print_table(
        "Score (quality is below 0 where the SLA is broken)",
        ["", "quality", "deviation", "utility", "SLA"],
        scores,
    )
    print(f"Solver: {result['solver']['message']}")
    if result["stderr"]:
        print(f"The learner's quality is sampled, with a standard error of {result['stderr']:.2g}.")
    if out is not None:
        print(f"Wrote the pictures and data to {out}")


def _write(
    out: Path,
    result: dict[str, Any],
    learnt: WorkflowComposition,
    best: WorkflowComposition | None,
    overwrite: bool,
) -> None:
    save_figure(learnt.plot(), out / "workflow.png", overwrite=overwrite)
    if best is not None:
        save_figure(best.plot(), out / "optimum.png", overwrite=overwrite)
    else:  # one from an earlier run would pass for this run's
        (out / "optimum.png").unlink(missing_ok=True)
    stored = {"format": "servicezoo.workflow-result", "version": 1, **result}
    write_text(out / "result.json", to_json(stored), overwrite=overwrite)
    write_text(out / "composition.csv", to_csv(*_binding_table(learnt)), overwrite=overwrite)
