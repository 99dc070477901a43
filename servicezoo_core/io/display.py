"""Figures and notebook tables in which users' text stays text. Matplotlib loads on first use."""

import functools
import html
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from servicezoo_core.io.files import FilePath, atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 30


def new_figure(width: float = 7.0, height: float = 4.0) -> "Figure":
    """A figure that needs no screen and that pyplot does not keep alive."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height), dpi=100, layout="constrained")
    FigureCanvasAgg(figure)
    # A notebook shows figures by itself only once pyplot has been used.
    figure._repr_png_ = functools.partial(as_png, figure)  # type: ignore[attr-defined]
    return figure


def as_png(figure: "Figure") -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def save_figure(figure: "Figure", path: FilePath, *, overwrite: bool = False) -> None:
    with atomic_write(path, overwrite=overwrite) as file:
        figure.savefig(file, format=Path(path).suffix[1:] or "png", dpi=130)


def plot_text(text: Any) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def printable(text: Any) -> str:
    """Text without the control characters that a terminal would act on."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def spreadsheet_text(value: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return "n/a" if value is None else printable(value)


def html_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """The first rows of a table, for `_repr_html_`."""

    def line(tag: str, values: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell(value))}</{tag}>" for value in values) + "</tr>"

    rows = list(rows)
    lines = [line("th", header), *(line("td", row) for row in rows[:MAX_ROWS])]
    if len(rows) > MAX_ROWS:
        lines.append(line("td", [f"... {len(rows) - MAX_ROWS:,} more"]))
    return f"<b>{html.escape(title)}</b><table>{''.join(lines)}</table>"
