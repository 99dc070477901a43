"""`servicezoo catalog`: show how a file was read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from servicezoo_bench.commands.output import Json, Out, Overwrite, claim_files, pairs, print_table
from servicezoo_bench.formats import to_csv, to_json

if TYPE_CHECKING:
    from wsc_envs.catalogs import Catalog

COPY = "catalog.csv"


def catalog(
    file: Annotated[Path, typer.Argument(help="A text, CSV, ARFF, xlsx or zip file of services.")],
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
    services = load_catalog(
        file, names, None if units is None else pairs("--units", "ATTRIBUTE=UNIT", units.split(","), str)
    )
    claim_files(out, [COPY], overwrite)
    if out is not None:
        write_text(out / COPY, _as_csv(services), overwrite=overwrite)
    summary = _summary(services)
    if as_json:
        print(to_json(summary))
        return
    tasks = f" for {len(summary['tasks']):,} tasks" if summary["tasks"] else ""
    print_table(
        f"{file}: {len(services):,} services{tasks}, from {services.name(0)!r} to {services.name(-1)!r}",
        ["attribute", "unit", "min", "mean", "max"],
        (
            [name, unit or "not stated", *(summary[key][name] for key in ("min", "mean", "max"))]
            for name, unit in services.units.items()
        ),
    )
    if out is not None:
        print(f"Wrote {out / COPY}")


def _summary(services: "Catalog") -> dict[str, Any]:
    from collections import Counter

    summary: dict[str, Any] = {"n_services": len(services), "units": services.units}
    for key in ("min", "mean", "max"):
        summary[key] = {name: float(getattr(services[name], key)()) for name in services.attributes}
    summary["tasks"] = None if services.tasks is None else Counter(services.tasks.tolist())
    return summary


def _as_csv(services: "Catalog") -> str:
    labels = {"name": services.names} | ({} if services.tasks is None else {"task": services.tasks})
    header = [f"{name} ({unit})" if unit else name for name, unit in services.units.items()]
    rows = zip(*services.values.T.tolist(), *labels.values(), strict=True)
    return to_csv([*header, *labels], rows)
