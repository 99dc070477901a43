"""Refresh the tables and figures of the two pages of results from finished sweeps.

    python benchmarks/update_results.py [FOLDER]

FOLDER, by default results/, holds a sweep for each shipped spec, under the spec's name. A table lies
between `<!-- SPEC/TABLE -->` and `<!-- end -->`, and `<!-- SPEC/TABLE: A | B -->` keeps only those
columns. A figure is images/results-SPEC--FIGURE.png. The prose is left for you to check.
"""

import dataclasses
import functools
import re
import sys
from pathlib import Path

from PIL import Image

from servicezoo_bench import load_results
from servicezoo_bench.report.tables import Table
from servicezoo_bench.reporting import sections

DOCS = Path(__file__).parents[1] / "docs"
FOLDER = Path(sys.argv[1] if len(sys.argv) > 1 else "results")
TABLE = re.compile(r"(<!-- ([\w-]+)/([\w-]+)(?:: ([^\n]*?))? -->\n).*?(<!-- end -->)", re.DOTALL)
FIGURE = re.compile(r"images/results-([\w-]+?)--([\w-]+)\.png")


@functools.cache
def tables_of(spec: str) -> dict[str, Table]:
    """Empty if the sweep has not been run, so that its tables stay as they are."""
    if not (FOLDER / spec).exists():
        print(f"{spec}: not in {FOLDER}, so left as it is")
        return {}
    results = load_results(FOLDER / spec)
    if results.index["quick"] or len(results.failed):
        sys.exit(f"{spec}: the sweep is a quick one, or has runs without a result")
    print(f"{spec}: {len(results.records):,} runs in {results.cpu_seconds:,.0f} CPU-seconds")
    return {table.name: table for section in sections(results) for table in section.tables}


def refreshed(match: re.Match[str]) -> str:
    opening, spec, name, columns, closing = match.groups()
    if not tables_of(spec):
        return match[0]
    table = tables_of(spec)[name]
    if columns:
        header = columns.split(" | ")
        rows = [[row[table.header.index(title)] for title in header] for row in table.rows]
        table = dataclasses.replace(table, header=header, rows=rows)
    return f"{opening}\n{table.markdown()}\n{closing}"


for page in DOCS / "results.md", DOCS / "reference" / "result-tables.md":
    page.write_text(TABLE.sub(refreshed, page.read_text("utf-8")), "utf-8")
    for figure in FIGURE.finditer(page.read_text("utf-8")):
        if tables_of(figure[1]):
            picture = Image.open(FOLDER / figure[1] / "figures" / f"{figure[2]}.png").convert("RGB")
            picture.quantize(128, Image.Quantize.FASTOCTREE).save(DOCS / figure[0], optimize=True)
