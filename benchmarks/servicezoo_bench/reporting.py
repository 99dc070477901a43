"""A sweep's report: tidy CSV files, one HTML page, and each table and figure as files."""

from collections.abc import Callable, Iterable, Sequence

import pandas

from servicezoo_bench.papers import PAPERS
from servicezoo_bench.report.experiments import experiment_section, file_names, shown_metrics
from servicezoo_bench.report.page import page_files
from servicezoo_bench.report.section import Section
from servicezoo_bench.report.tables import Entry, Table, csv_text
from servicezoo_bench.sweep.results import CELL, Results
from servicezoo_bench.sweep.statistics import CONFIDENCE
from servicezoo_bench.sweep.store import Store

Page = Callable[[Results], Iterable[tuple[str, bytes]]]  # gives the name and contents of each file
QUICK = "A quick run. It shows that the spec works; its figures and verdicts are no evidence."
READING = (
    f"Figures are means over seeds, with {CONFIDENCE:.0%} bootstrap intervals in brackets and as "
    "bands; under 5 seeds they are too narrow. IQM is the interquartile mean. "
    "A dashed line is a baseline that does not train."
)


def _listed(name: str, title: str, runs: pandas.DataFrame) -> list[Section]:
    rows: list[list[Entry]] = [
        [*names, ", ".join(map(str, group["seed"])), error]
        for (*names, error), group in runs.fillna({"error": "not run"}).groupby([*CELL, "error"], sort=False)
    ]
    table = Table(name, [*CELL, "seeds", "error"], rows)
    return [Section(title, "The figures leave these out.", [table])] if rows else []


def identical_note(group: Sequence[tuple[str, str, str]]) -> str:
    """A sentence about one group of `Results.identical`."""
    _, envs, learners = (" and ".join(map(repr, dict.fromkeys(names))) for names in zip(*group, strict=True))
    return (
        f"{learners} on {envs} scored exactly the same at every evaluation of every seed. "
        "What the grid varies there may have no effect."
    )


def sections(results: Results) -> list[Section]:
    """What went wrong, each experiment, and for a paper its verdicts."""
    parts = _listed("failed", "Runs without a result", results.failed)
    parts += _listed("unsupported", "Envs that a learner cannot take", results.unsupported)
    if results.identical:
        parts.append(
            Section("Points of a grid that do not differ", " ".join(map(identical_note, results.identical)))
        )
    experiments = zip(results.index["experiments"], file_names(results), strict=True)
    parts += [experiment_section(results, experiment, name) for experiment, name in experiments]
    paper = results.index["paper"]
    return parts + ([] if paper is None else PAPERS[paper](results))


def _definitions(results: Results) -> dict[str, str]:
    experiments = results.index["experiments"]
    used = {name for one in experiments for name in shown_metrics(results, one, results.select(one["name"]))}
    return {metric.label: metric.meaning for name, metric in results.metrics.items() if name in used}


def provenance(results: Results) -> str:
    versions = {pair for record in results.records.values() for pair in record.get("versions", {}).items()}
    return (
        f"{len(results.records):,} runs in {results.cpu_seconds:,.0f} CPU-seconds "
        + f"on {results.index['machine']}. "
        + ", ".join(f"{name} {version}" for name, version in sorted(versions))
    ).strip()


def _sweep_page(results: Results) -> Iterable[tuple[str, bytes]]:
    index = results.index
    preface = [text for text in (index["description"].strip(), READING, provenance(results)) if text]
    return page_files(
        index["title"], QUICK * index["quick"], preface, _definitions(results), sections(results)
    )


def write_report(results: Results, *, page: bool | Page = True) -> None:
    """Write a sweep's report into its folder. The last one is replaced only once this one is ready.

    Args:
        results: From `bench` or `load_results`.
        page: With False, write only the three CSV files. A function of the results gives other files in
            place of the page's, as pairs of a name and its bytes.

    Examples:
        >>> import tempfile
        >>> from servicezoo_bench import bench, write_report
        >>> spec = {"envs": ["wsc/vacation-v0"], "learners": ["greedy"], "episodes": 1, "seeds": 2}
        >>> results = bench(spec, tempfile.mkdtemp(), workers=1, report=False)
        >>> write_report(results)
        >>> (results.folder / "report.html").exists()
        True
    """
    frames = {"results.csv": results.runs, "curves.csv": results.curves, "summary.csv": results.summary}
    files = {name: csv_text(frame).encode() for name, frame in frames.items()}
    if page:
        files.update((page if callable(page) else _sweep_page)(results))
    store = Store(results.folder)
    with store.locked():
        store.publish(results.index, files)
