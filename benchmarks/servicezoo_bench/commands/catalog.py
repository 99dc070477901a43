"""`servicezoo catalog`: show how a file was read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from servicezoo_bench.commands.output import Json, Out, Overwrite, claim_files, pairs, print_table
from servicezoo_bench.formats import to_csv, to_json

if TYPE_CHECKING:
    from wsc_envs.catalogs import Catalog

COPY = "catalog.csv"
DropIncomplete = Annotated[
    bool, typer.Option("--drop-incomplete", help="Leave out the catalog's rows that have gaps.")
]


def catalog(
    file: Annotated[Path, typer.Argument(help="A text, CSV, JSON, ARFF, xlsx or zip file of services.")],
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,...",
            help="With no header: every column's name, in order (an empty name skips one). "
            "With a header: the attributes to keep, or OLD=NEW pairs that rename.",
        ),
    ] = None,
    units: Annotated[
        str | None, typer.Option(metavar="A=UNIT,...", help="Units that the file does not state.")
    ] = None,
    drop_incomplete: DropIncomplete = False,
    measured: Annotated[
        str | None,
        typer.Option(
            metavar="mean|PERCENTILE",
            help="Read a matrix of measured times, such as WS-DREAM's, and take this of each service.",
        ),
    ] = None,
    as_json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Show how a catalog file was read. With --out, save it as a plain CSV with names and units."""
    from servicezoo_core.io.files import write_text
    from wsc_envs.catalogs import load_catalog

    names: Any = None
    if columns is not None:
        names = (
            pairs("--columns", "OLD=NEW", columns.split(","), str)
            if "=" in columns
            else [name.strip() for name in columns.split(",")]
        )
    stated = None if units is None else pairs("--units", "ATTRIBUTE=UNIT", units.split(","), str)
    if measured is not None and (columns or units or drop_incomplete):
        raise ValueError("--columns, --units and --drop-incomplete do not apply to --measured times")
    source = file if measured is None else _summed_up(file, measured)
    services = load_catalog(source, names, stated, drop_incomplete=drop_incomplete)
    claim_files(out, [COPY], overwrite)
    if out is not None:
        write_text(out / COPY, _as_csv(services), overwrite=overwrite)
    summary = _summary(services)
    if as_json:
        print(to_json(summary))
        return
    tasks = f" for {len(summary['tasks']):,} tasks" if summary["tasks"] else ""
    sites = f" at {len(summary['sites']):,} sites" if summary["sites"] else ""
    print_table(
        f"{file}: {len(services):,} services{tasks}{sites}, "
        f"from {services.name(0)!r} to {services.name(-1)!r}",
        ["attribute", "unit", "min", "mean", "max"],
        (
            [name, unit or "not stated", *(summary[key][name] for key in ("min", "mean", "max"))]
            for name, unit in services.units.items()
        ),
    )
    if services.n_dropped:
        print(f"Left out {services.n_dropped:,} row(s) with gaps.")
    if out is not None:
        print(f"Wrote {out / COPY}")


def _summed_up(file: Path, statistic: str) -> "Catalog":
    from wsc_envs.catalogs import load_measurements

    try:
        percentile = None if statistic == "mean" else float(statistic)
    except ValueError:
        raise ValueError(f"--measured takes mean, or a percentile such as 95; got {statistic!r}") from None
    return load_measurements(file).to_catalog(percentile)


def _summary(services: "Catalog") -> dict[str, Any]:
    from collections import Counter

    summary: dict[str, Any] = {"n_services": len(services), "units": services.units}
    for key in ("min", "mean", "max"):
        summary[key] = {name: float(getattr(services[name], key)()) for name in services.attributes}
    for key, column in (("tasks", services.tasks), ("sites", services.sites)):
        summary[key] = None if column is None else Counter(column.tolist())
    return summary | {"dropped_rows": services.n_dropped}


def _as_csv(services: "Catalog") -> str:
    columns = {"name": services.names, "task": services.tasks, "site": services.sites}
    labels = {key: column for key, column in columns.items() if column is not None}
    header = [f"{name} ({unit})" if unit else name for name, unit in services.units.items()]
    rows = zip(*services.values.T.tolist(), *labels.values(), strict=True)
    return to_csv([*header, *labels], rows)
