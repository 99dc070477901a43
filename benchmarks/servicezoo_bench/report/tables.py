"""One table as Markdown, CSV, LaTeX and HTML, in all of which a user's text stays text."""

import dataclasses
import html
import math
import re
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import pandas

from servicezoo_bench.sweep.statistics import Estimate
from servicezoo_core.io.display import printable, spreadsheet_text

_BLANK = (math.nan,) * 3
_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
# An underscore inside a word is plain, and escaping it would only clutter the source.
_MARKDOWN = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")


class Measured(NamedTuple):
    estimate: Estimate
    style: str  # a format specification
    note: str = ""

    def __str__(self) -> str:
        return self.estimate.text(self.style) + (f" ({self.note})" if self.note else "")


Entry = str | Measured


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", html.escape(printable(text), quote=False))


def csv_text(frame: pandas.DataFrame) -> str:
    """A frame as CSV in which no cell is a formula."""
    safe = frame.map(spreadsheet_text).rename(columns=spreadsheet_text)
    return safe.to_csv(index=False, lineterminator="\n")


@dataclasses.dataclass(frozen=True)
class Table:
    name: str  # of its files
    header: list[str]
    rows: list[list[Entry]]
    note: str = ""
    essential: Sequence[int] = range(99)  # the columns to print on a terminal
    bold: Set[tuple[int, int]] = frozenset()  # as (row, column)

    def brief(self) -> tuple[list[str], list[list[str]]]:
        kept = [at for at in self.essential if at < len(self.header)]
        return [self.header[at] for at in kept], [[row[at] for at in kept] for row in self.text_rows()]

    def text_rows(self) -> list[list[str]]:
        return [[printable(entry) for entry in row] for row in self.rows]

    def _written(self, write: Callable[[Entry], str], bold: str) -> list[list[str]]:
        return [
            [
                bold % write(entry) if (row, at) in self.bold else write(entry)
                for at, entry in enumerate(entries)
            ]
            for row, entries in enumerate(self.rows)
        ]

    def markdown(self) -> str:
        def line(row: list[str]) -> str:
            return "| " + " | ".join(row) + " |"

        body = self._written(
            lambda entry: markdown_text(entry) if isinstance(entry, str) else str(entry), "**%s**"
        )
        lines = [line([*map(markdown_text, self.header)]), "|" + "---|" * len(self.header), *map(line, body)]
        return "\n".join(lines + (["", markdown_text(self.note)] if self.note else [])) + "\n"

    def csv(self) -> str:
        return csv_text(self.frame())

    def frame(self) -> pandas.DataFrame:
        """Unrounded, with each interval's ends in columns of their own."""
        columns = []
        for at, title in enumerate(self.header):
            entries = [row[at] for row in self.rows]
            if all(isinstance(entry, str) for entry in entries):
                columns.append(pandas.Series(map(printable, entries), name=title))
            else:
                figures = [_BLANK if isinstance(entry, str) else entry.estimate[:3] for entry in entries]
                columns.append(pandas.DataFrame(figures, columns=[title, f"{title} low", f"{title} high"]))
        return pandas.concat(columns, axis=1)

    def latex(self) -> str:
        """A tabular for the booktabs package."""

        def cell(entry: Entry) -> str:
            # The braces keep a leading [ or * from being read as an option of the line before.
            return "{" + printable(entry).translate(_LATEX) + "}"

        def line(row: list[str]) -> str:
            return " & ".join(row) + r" \\"

        start = r"\begin{tabular}{" + "l" * len(self.header) + "}"
        body = [line([*map(cell, self.header)]), r"\midrule", *map(line, self._written(cell, r"\textbf%s"))]
        return "\n".join([start, r"\toprule", *body, r"\bottomrule", r"\end{tabular}"]) + "\n"

    def html(self) -> str:
        def text(entry: Entry) -> str:
            if isinstance(entry, str):
                return html.escape(printable(entry))
            value, bracket, ends = str(entry).partition(" [")
            return f"{value}<small>{bracket}{ends}</small>"

        def cell(entry: Entry, written: str) -> str:
            return f"<td>{written}</td>" if isinstance(entry, str) else f'<td class="number">{written}</td>'

        head = "".join(f"<th>{html.escape(printable(title))}</th>" for title in self.header)
        rows = zip(self.rows, self._written(text, "<b>%s</b>"), strict=True)
        body = "".join(f"<tr>{''.join(map(cell, *row))}</tr>" for row in rows)
        note = f'<p class="note">{html.escape(self.note)}</p>' if self.note else ""
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{note}"
