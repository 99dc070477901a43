"""Sections as one HTML page, the same in Markdown, and each table and figure as files."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from servicezoo_bench.report.section import Section
from servicezoo_bench.report.tables import markdown_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _rendered(figure: "Figure", kind: str) -> bytes:
    import matplotlib

    data = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse the default Type 3 fonts
        figure.savefig(data, format=kind, dpi=110)
    figure.set_layout_engine("none")  # the layout is settled, and is most of the cost
    return data.getvalue()


def _markdown(title: str, preface: Sequence[str], parts: Sequence[Section]) -> str:
    lines = [f"# {markdown_text(title)}", *map(markdown_text, preface)]
    for part in parts:
        lines += [f"## {markdown_text(part.title)}", markdown_text(part.text)]
        lines += [f"![{name}](figures/{name}.png)" for name in part.figures]
        lines += [table.markdown().rstrip() for table in part.tables]
    return "\n\n".join(filter(None, lines)) + "\n"


def page_files(
    title: str, warning: str, preface: Sequence[str], definitions: Mapping[str, str], parts: Sequence[Section]
) -> Iterator[tuple[str, bytes]]:
    """The name and the contents of each file. `definitions` gives the meaning of each column, by label."""
    images = {}
    for part in parts:
        for table in part.tables:
            for suffix, text in ("md", table.markdown()), ("csv", table.csv()), ("tex", table.latex()):
                yield f"tables/{table.name}.{suffix}", text.encode()
        for name, draw in part.figures.items():
            figure = draw()
            picture = _rendered(figure, "png")
            images[name] = base64.b64encode(picture).decode()
            yield f"figures/{name}.png", picture
            yield f"figures/{name}.pdf", _rendered(figure, "pdf")
    yield "report.md", _markdown(title, [warning, *preface], parts).encode()
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    shown = {"title": title, "warning": warning, "preface": preface, "definitions": definitions}
    yield "report.html", template.render(sections=parts, images=images, **shown).encode()
