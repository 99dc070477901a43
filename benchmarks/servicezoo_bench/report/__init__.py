"""A sweep's report: tidy CSV files, one HTML page, and each table and figure as files."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from servicezoo_bench.report.experiments import experiment_section, file_names, shown_metrics
from servicezoo_bench.report.section import Section
from servicezoo_bench.report.tables import Table, csv_text, markdown_text
from servicezoo_bench.sweep.metrics import METRICS
from servicezoo_bench.sweep.results import CELL, Results
from servicezoo_bench.sweep.statistics import CONFIDENCE
from servicezoo_bench.sweep.store import Store
from servicezoo_core.io.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUICK = "A quick run. It shows that the spec works; its figures and verdicts are no evidence."
READING = (
    f"Figures are means over seeds, with {CONFIDENCE:.0%} bootstrap intervals in brackets and as "
    "bands. IQM is the interquartile mean. A dashed line is a baseline that reads the problem."
)


def _failures(results: Results) -> list[Section]:
    failed = results.failed.fillna({"error": "not run"})
    rows = [
        [*names, ", ".join(map(str, runs["seed"])), error]
        for (*names, error), runs in failed.groupby([*CELL, "error"], sort=False)
    ]
    table = Table("failed", [*CELL, "seeds", "error"], rows)
    return [Section("Runs without a result", "The figures leave these out.", [table])] if rows else []


def sections(results: Results) -> list[Section]:
    """The failures, each experiment, and for a paper its verdicts."""
    from servicezoo_bench.papers import PAPERS

    experiments = zip(results.index["experiments"], file_names(results), strict=True)
    parts = [experiment_section(results, experiment, name) for experiment, name in experiments]
    paper = results.index["paper"]
    return _failures(results) + parts + ([] if paper is None else PAPERS[paper](results))


def _definitions(results: Results) -> dict[str, str]:
    experiments = results.index["experiments"]
    used = {name for one in experiments for name in shown_metrics(one, results.select(one["name"]))}
    return {metric.label: metric.meaning for name, metric in METRICS.items() if name in used}


def provenance(results: Results) -> str:
    versions = {pair for record in results.records.values() for pair in record.get("versions", {}).items()}
    return (
        f"{len(results.records):,} runs in {results.cpu_seconds:,.0f} CPU-seconds "
        + f"on {results.index['machine']}. "
        + ", ".join(f"{name} {version}" for name, version in sorted(versions))
    ).strip()


def _rendered(figure: "Figure", kind: str) -> bytes:
    import matplotlib

    data = io.BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse the default Type 3 fonts
        figure.savefig(data, format=kind, dpi=110)
    figure.set_layout_engine("none")  # the layout is settled, and is most of the cost
    return data.getvalue()


def _markdown(results: Results, parts: list[Section], preface: list[str]) -> str:
    lines = [f"# {markdown_text(results.index['title'])}", *map(markdown_text, preface)]
    for part in parts:
        lines += [f"## {markdown_text(part.title)}", markdown_text(part.text)]
        lines += [f"![{name}](figures/{name}.png)" for name in part.figures]
        lines += [table.markdown().rstrip() for table in part.tables]
    return "\n\n".join(filter(None, lines)) + "\n"


def _page_files(results: Results) -> Iterator[tuple[str, bytes]]:
    parts, images, index = sections(results), {}, results.index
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
    preface = [text for text in (index["description"].strip(), READING, provenance(results)) if text]
    warning = QUICK if index["quick"] else ""
    yield "report.md", _markdown(results, parts, [warning, *preface]).encode()
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    shown = {
        "title": index["title"],
        "warning": warning,
        "preface": preface,
        "definitions": _definitions(results),
    }
    yield "report.html", template.render(sections=parts, images=images, **shown).encode()


def write_report(results: Results, *, page: bool = True) -> None:
    """Write the report into the results' folder, in place of the last; without `page`, only CSV files."""
    frames = {"results.csv": results.runs, "curves.csv": results.curves, "summary.csv": results.summary}
    files = {name: csv_text(frame).encode() for name, frame in frames.items()}
    files.update(_page_files(results) if page else ())
    store = Store(results.folder)
    store.remove_report()
    store.list_report(files)
    for name, contents in files.items():
        with atomic_write(results.folder / name, overwrite=True) as file:
            file.write(contents)
