"""`servicezoo compose`: its options, as the keywords of an env."""

from pathlib import Path
from typing import Annotated, Any

import typer

from servicezoo_bench.commands.catalog import DropIncomplete
from servicezoo_bench.commands.listing import import_game
from servicezoo_bench.commands.output import Json, Out, Overwrite, Seed, json_or_text, pairs

SERVICES, LEARNING, WORKFLOWS = "Services", "Learning", "Workflows"
DEFAULT_ENV = "wsc/team-v0"
DEFAULT_ENV_WITH = {"--delays": "wsc/network-v0", "--workflow": "wsc/Workflow-v0"}  # the first that is given
KEYWORDS = {
    "--problem": "problem",
    "--states": "n_states",
    "--tasks": "n_tasks",
    "--agents": "n_agents",
    "--catalog": "catalog",
    "--services": "n_services",
    "--weight": "weights",
    "--kind": "kinds",
    "--delays": "delays",
    "--workflow": "workflow",
    "--sla": "sla",
    "--tightness": "tightness",
}
Repeated = list[str] | None


def _option(help_text: str, metavar: str, panel: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel=panel, show_default=False)


def compose(
    env: Annotated[
        str | None, _option(f"An id from `servicezoo list`, or MODULE:ID. Default: {DEFAULT_ENV}.", "ID")
    ] = None,
    problem: Annotated[Path | None, _option("A problem file of that env's family.", "FILE")] = None,
    states: Annotated[int | None, _option("Nodes of a random graph.", "N")] = None,
    tasks: Annotated[int | None, _option("Tasks of a random workflow, network or marketplace.", "N")] = None,
    agents: Annotated[int | None, _option("The size of the team.", "N")] = None,
    settings: Annotated[
        Repeated, _option("An env setting, as noise=0.1.", "KEY=VALUE", None, "--set")
    ] = None,
    catalog: Annotated[Path | None, _option("Default: drawn like QWS 2.0.", "FILE", SERVICES)] = None,
    services: Annotated[int | None, _option("Candidates for each node or task.", "N", SERVICES)] = None,
    weight: Annotated[Repeated, _option("Negative where less is better.", "ATTRIBUTE=W", SERVICES)] = None,
    unit: Annotated[Repeated, _option("A unit that the catalog lacks.", "ATTRIBUTE=UNIT", SERVICES)] = None,
    kind: Annotated[
        Repeated, _option("How it adds up: time, sum, product, min or mean.", "ATTRIBUTE=KIND", SERVICES)
    ] = None,
    drop_incomplete: DropIncomplete = False,
    delays: Annotated[Path | None, _option("Between the sites of a network.", "FILE", SERVICES)] = None,
    learner: Annotated[
        Repeated, _option("A tabular learner. Repeat it to compare.", "NAME", LEARNING)
    ] = None,
    learner_set: Annotated[
        Repeated, _option("As alpha=0.2, or sarsa.alpha=0.2 for one learner.", "KEY=VALUE", LEARNING)
    ] = None,
    episodes: Annotated[int | None, _option("Episodes of training for each.", "N", LEARNING)] = None,
    workflow: Annotated[Path | None, _option("BPMN, WfFormat or our own format.", "FILE", WORKFLOWS)] = None,
    process: Annotated[str | None, _option("A BPMN pool's name, or a process's.", "NAME", WORKFLOWS)] = None,
    simulation: Annotated[Path | None, _option("Prosimos's branch probabilities.", "FILE", WORKFLOWS)] = None,
    probability: Annotated[Repeated, _option("A branch's probability.", "NAME=P", WORKFLOWS)] = None,
    loop: Annotated[Repeated, _option("A loop's count, or its most rounds.", "NAME=N", WORKFLOWS)] = None,
    sla: Annotated[Repeated, _option("A bound, as 'response_time<=2000'.", "BOUND", WORKFLOWS)] = None,
    tightness: Annotated[float | None, _option("Feasible bounds, from 0 to 1.", "T", WORKFLOWS)] = None,
    front: Annotated[str | None, _option("Add the Pareto front of two attributes.", "A,B", WORKFLOWS)] = None,
    seed: Seed = 0,
    as_json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn a service composition, and score it against the exact optimum and the best simple rule.

    By default, Multi-Sarsa and prioritized sweeping train for 5,000 episodes on 100 nodes x 1,000 services.
    """
    from servicezoo_bench.commands import compose_report, compose_run
    from servicezoo_bench.formats import to_json

    options = {
        "--problem": problem,
        "--states": states,
        "--tasks": tasks,
        "--agents": agents,
        "--catalog": _catalog(catalog, unit, drop_incomplete),
        "--services": services,
        "--weight": pairs("--weight", "ATTRIBUTE=W, with W a number", weight, float) or None,
        "--kind": pairs("--kind", "ATTRIBUTE=KIND", kind, str) or None,
        "--delays": delays,
        "--workflow": _workflow(workflow, process, simulation, probability, loop),
        "--sla": sla or None,
        "--tightness": tightness,
    }
    given = {option: value for option, value in options.items() if value is not None}
    env = env or next((one for option, one in DEFAULT_ENV_WITH.items() if option in given), DEFAULT_ENV)
    module, _, env = env.rpartition(":")
    if module:
        import_game(module)
    keywords = {KEYWORDS[option]: value for option, value in given.items()}
    for key, value in pairs("--set", "KEY=VALUE", settings, json_or_text).items():
        if key in keywords:
            raise ValueError(f"--set {key} repeats another option; give it once")
        keywords[key] = value
    try:
        job = compose_run.Job(env, keywords, seed, episodes)
    except TypeError as error:
        for option in given:
            if f"keyword argument {KEYWORDS[option]!r}" in str(error):
                raise ValueError(f"{option} does not apply to {env}; choose another with --env") from None
        raise

    learners = job.learners(learner, pairs("--learner-set", "KEY=VALUE", learner_set, json_or_text))
    optimum = job.optimum()
    if out is not None:
        compose_report.claim(out, list(learners), optimum, front is not None, overwrite)
    outcome = job.run(learners, optimum, front, curves=out is not None)
    result = compose_report.result(outcome)
    if out is not None:
        compose_report.write(out, outcome, result, overwrite)
    if as_json:
        print(to_json(result))
    else:
        compose_report.show(outcome, result, out)


def _catalog(path: Path | None, units: Repeated, drop_incomplete: bool) -> Any:
    from wsc_envs import load_catalog

    stated = pairs("--unit", "ATTRIBUTE=UNIT", units, str)
    if path is None and (stated or drop_incomplete):
        raise ValueError("--unit and --drop-incomplete need --catalog")
    return path and load_catalog(path, units=stated, drop_incomplete=drop_incomplete)


def _workflow(
    path: Path | None, process: str | None, simulation: Path | None, probabilities: Repeated, loops: Repeated
) -> Any:
    from wsc_envs.workflows import load_workflow

    chances = pairs("--probability", "NAME=P, with P from 0 to 1", probabilities, float)
    counts = pairs("--loop", "NAME=N, with N a whole number", loops, int)
    if path is None and (chances or counts or process or simulation):
        raise ValueError("--process, --simulation, --probability and --loop need --workflow")
    return path and load_workflow(path, process=process, simulation=simulation).with_settings(chances, counts)
