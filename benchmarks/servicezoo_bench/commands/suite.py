"""`servicezoo suite` scores an agent on the tasks, and `suite-reference` scores the baselines."""

from pathlib import Path
from typing import Annotated, Any

import typer

from servicezoo_bench.commands.bench import FirstSeed, Quick, Ray, SaveAgents, Workers
from servicezoo_bench.commands.output import Json, json_or_text, pairs, print_table
from servicezoo_bench.formats import to_json

Tasks = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="Names of tasks, or a track: fixed or unseen. By default all."),
]


def _choices(text: str) -> list[Any]:
    """A JSON list, or values between commas."""
    found = json_or_text(text)
    return found if isinstance(found, list) else [json_or_text(part.strip()) for part in text.split(",")]


def suite(
    agent: Annotated[
        str, typer.Argument(help="Your module:factory, or a learner such as ippo or q-learning.")
    ],
    tasks: Tasks = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="By default results/suite-AGENT. Runs in it are not repeated."),
    ] = None,
    quick: Quick = False,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A keyword for the agent.")
    ] = None,
    tune: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Values of a keyword. Each task picks one on its tuning seed."),
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="The number of seeds, in place of five.")] = None,
    seed: FirstSeed = 0,
    scale: Annotated[float, typer.Option(help="Multiply every budget. The report says so.")] = 1.0,
    workers: Workers = None,
    ray: Ray = None,
    save_agents: SaveAgents = False,
    as_json: Json = False,
) -> None:
    """Train and score an agent on the twelve tasks, beside the baselines. Run it again to resume."""
    from servicezoo_bench.task_suite import run

    results = run.suite(
        agent,
        out,
        tasks=tasks,
        settings=pairs("--set", "KEY=VALUE", settings, json_or_text),
        tune=pairs("--tune", "KEY=A,B", tune, _choices),
        seeds=seeds,
        seed=seed,
        scale=scale,
        quick=quick,
        workers=workers,
        ray=ray,
        save_agents=save_agents,
    )
    if as_json:
        print(to_json(results.summary()))
    else:
        for table in results.tables():
            print_table("Normalized scores: 0 is random play, and 1 the optimum", *table.brief())
        if results.missing:
            print_table("No score", ["task", "why"], results.missing.items())
        print(*results.departures, f"Report: {results.sweep.folder / 'report.html'}", sep="\n")
    if results.failed or not results.scores:
        failed = (
            f"runs failed on {', '.join(results.failed)}. See {results.sweep.folder / 'runs'} for tracebacks"
        )
        typer.echo(f"error: {failed if results.failed else 'the agent took no task'}.", err=True)
        raise typer.Exit(1)


def suite_reference(
    tasks: Tasks = None,
    baselines: Annotated[str | None, typer.Option(metavar="A,B", help="By default all.")] = None,
    file: Annotated[
        Path | None, typer.Option(help="The results to update, by default those in the package.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the runs.")] = Path("results/suite-reference"),
    show: Annotated[bool, typer.Option("--show", help="Run nothing, and print the tables only.")] = False,
    workers: Workers = None,
    ray: Ray = None,
) -> None:
    """Tune and run the suite's baselines, which takes some CPU-hours, and print their scores."""
    from servicezoo_bench.task_suite import reference, report

    path = file or reference.SHIPPED
    if not show:
        names = reference.BASELINES if baselines is None else [name.strip() for name in baselines.split(",")]
        reference.make_reference(path, out, tasks=tasks, baselines=names, workers=workers, ray=ray)
    print(*(table.markdown() for table in report.reference_tables(reference.load_reference(path))), sep="\n")
