"""`servicezoo bench`: run a spec, and report on it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from servicezoo_bench.commands.output import Json, print_table
from servicezoo_bench.formats import to_json

if TYPE_CHECKING:
    from servicezoo_bench.sweep.results import Results

Folder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="The sweep's folder, by default results/NAME. Runs in it are not repeated."
    ),
]
Workers = Annotated[int | None, typer.Option(min=1, help="Runs at once. By default, one for each CPU.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the Ray cluster at this address.")]
Quick = Annotated[bool, typer.Option("--quick", help="Run the short form, to see that it works.")]
Seeds = Annotated[int | None, typer.Option(min=1, help="The number of seeds, in place of the spec's.")]
FirstSeed = Annotated[int, typer.Option(min=0, help="Add this to every seed.")]
Catalog = Annotated[Path | None, typer.Option(metavar="FILE", help="A catalog of services for every env.")]
SaveAgents = Annotated[bool, typer.Option("--save-agents", help="Keep each run's final learner.")]


def bench(
    spec: Annotated[
        str, typer.Argument(help="A TOML file, or a shipped spec: baselines, fictitious-play, sla, sweeping.")
    ],
    out: Folder = None,
    workers: Workers = None,
    ray: Ray = None,
    quick: Quick = False,
    seeds: Seeds = None,
    seed: FirstSeed = 0,
    catalog: Catalog = None,
    save_agents: SaveAgents = False,
    as_json: Json = False,
) -> None:
    """Run a grid of envs, learners and seeds, and write its tables and figures. Run it again to resume."""
    from servicezoo_bench import api

    results = api.bench(
        spec,
        out,
        workers=workers,
        ray=ray,
        quick=quick,
        seeds=seeds,
        seed=seed,
        catalog=catalog,
        save_agents=save_agents,
    )
    show(results, as_json)


def show(results: "Results", as_json: bool) -> None:
    """Print the tables, or for a paper its verdicts, and exit with 1 if a run failed."""
    from servicezoo_bench.reporting import QUICK, sections

    tables = [(section.title, table) for section in sections(results) for table in section.tables]
    page, failed = results.folder / "report.html", results.failed
    if as_json:
        claims = [table.frame().to_dict("records") for _, table in tables if table.name == "claims"]
        result = {"out": str(results.folder), "report": str(page), "quick": results.index["quick"]}
        result |= {"runs": len(results.runs), "cpu_seconds": results.cpu_seconds}
        for name, runs in ("failed", failed), ("unsupported", results.unsupported):
            result[name] = runs[["experiment", "env", "learner", "seed", "error"]].to_dict("records")
        result |= {"tuning": results.tuning.to_dict("records"), "identical": results.identical}
        result["summary"] = results.summary.to_dict("records")
        print(to_json(result | {"claims": claims[0] if claims else []}))
    else:
        for title, table in tables:
            if table.essential and (results.index["paper"] is None or table.name in ("claims", "failed")):
                print_table(title, *table.brief())
        print(f"{QUICK}\n" * results.index["quick"] + f"Report: {page}")
    if len(failed):
        typer.echo(
            f"error: {len(failed):,} of {len(results.runs):,} runs failed. Run again to retry them.", err=True
        )
        raise typer.Exit(1)
