"""The options and output that all commands share."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

Seed = Annotated[int, typer.Option(min=0, help="Seed for everything drawn at random.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Write figures and data here.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that --out already holds.")]


def shows_progress() -> bool:
    return sys.stderr.isatty()


def claim_files(out: Path | None, names: Iterable[str], overwrite: bool) -> None:
    """Fail before the work starts if its files could not be written."""
    if out is None:
        return
    taken = [name for name in names if (out / name).exists()]
    if taken and not overwrite:
        raise FileExistsError(f"{out} already holds {', '.join(taken)}. Use another --out, or --overwrite.")
    out.mkdir(parents=True, exist_ok=True)


def json_or_text(text: str) -> Any:
    """An option's value: a number, a list and so on where it reads as one."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return text


def pairs(
    option: str, form: str, items: Iterable[str] | None, convert: Callable[[str], Any]
) -> dict[str, Any]:
    """NAME=VALUE options, split at the last "=", since a name may hold one."""
    values: dict[str, Any] = {}
    for item in items or ():
        name, _, text = (part.strip() for part in item.rpartition("="))
        try:
            if not name or name in values:
                raise ValueError
            values[name] = convert(text)
        except ValueError:
            raise ValueError(f"{option} takes {form}, once for each name; got {item!r}") from None
    return values


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table in which users' text is never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from servicezoo_core.io.display import cell

    columns = [Column(Text(cell(name)), overflow="fold") for name in header]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        table.add_row(*(Text(cell(value)) for value in row))
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 200)
    console.print(Text(cell(title), style="bold"))
    console.print(table, "")
