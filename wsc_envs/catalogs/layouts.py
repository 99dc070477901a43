"""Finding a table's header and data, and recognising the two layouts of QWS that need no header."""

import re
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from wsc_envs.catalogs.cells import is_address, is_gap, is_number
from wsc_envs.catalogs.headings import QWS_UNITS
from wsc_envs.catalogs.tables import SAMPLE_ROWS, Row, Table

QWS_LAYOUTS = (
    (*QWS_UNITS, "service_name", "wsdl_address"),  # version 2.0
    (*QWS_UNITS, "wsrf", "class", "service_name", "wsdl_address"),  # version 1.0
)
_COMMENT = re.compile(r"#(?:[#\s]|[-+\d.,]+$)")


def _count_numbers(row: Row) -> int:
    return sum(map(is_number, row.cells))


def _is_comment(row: Row) -> bool:
    """A row that starts with #, unless that begins the name of a service, as in "#1 Maps,120,99"."""
    return row.cells[0].startswith("#") and bool(_COMMENT.match(row.cells[0]) or not _count_numbers(row))


def _is_unmeasured(row: Row, n_numbers: int) -> bool:
    return sum(is_gap(cell) for cell in row.cells if cell) >= n_numbers


def header_and_data(table: Table) -> tuple[list[str] | None, list[Row]]:
    """The headings, if there are any, and the rows of services. Titles, banners and comments go."""
    if table.header is not None:
        if not table.rows:
            raise ValueError(f"{table.origin} holds no services")
        return table.header, table.rows
    rows = [row for row in table.rows if not _is_comment(row)]
    sample = [(row, count) for row in rows[:SAMPLE_ROWS] if (count := _count_numbers(row))]
    if not sample:
        raise ValueError(f"{table.origin} holds no services: no row has a number in a cell of its own")
    n_numbers = statistics.median_high(count for _, count in sample)
    width = statistics.median_high(len(row.cells) for row, _ in sample)
    # A title may hold a number, such as a year, but not in a row as wide as the data.
    first = next(row for row, count in sample if 2 * count > n_numbers or len(row.cells) >= width)
    # Services with nothing but gaps may come before it.
    first = next(
        row for row in rows if row is first or (len(row.cells) >= width and _is_unmeasured(row, n_numbers))
    )

    def could_be_header(row: Row) -> bool:
        if _is_comment(row):  # as numpy.savetxt writes it
            return len(row.cells) == width > 1 and not _count_numbers(row)
        n_words = sum(not is_gap(cell) for cell in row.cells)
        return 2 * n_words >= n_numbers and len(row.cells) >= min(width, 2)

    above = [row for row in table.rows[: table.rows.index(first)] if could_be_header(row)]
    if not above:
        return None, rows[rows.index(first) :]
    # The first of the fullest, so that a broken first service is reported rather than taken for the header.
    header = max(above, key=lambda row: (min(sum(map(bool, row.cells)), width), not _is_comment(row)))
    if width == 1:
        header = above[-1]
    data = [row for row in rows if row.line > header.line and row.cells != header.cells]
    return [header.cells[0].lstrip("# "), *header.cells[1:]], data


def qws_layout(data: Sequence[Row]) -> Sequence[str] | None:
    """QWS's headings, if most rows have its shape: its count of numbers, a name, and a web address."""
    sample = [row.cells for row in data[:SAMPLE_ROWS]]
    for headings in QWS_LAYOUTS:
        last = len(headings) - 1
        matches = sum(
            len(cells) > last and all(map(is_number, cells[: last - 1])) and is_address(cells[last])
            for cells in sample
        )
        if 2 * matches > len(sample) and not all(
            is_number(cells[last - 1]) for cells in sample if cells[last:]
        ):
            return headings
    return None


def unlike_qws(columns: Mapping[str, np.ndarray]) -> str | None:
    """Why these cannot be QWS's nine attributes in QWS's units, or None if they can."""
    for name, unit in QWS_UNITS.items():
        if name not in columns:
            return f"there is no {name}"
        if (
            unit == "%"
            and not 1 < columns[name].max() <= 100
            and (name != "documentation" or columns[name].max() > 100)
        ):
            return f"{name} would reach {columns[name].max():g}, and QWS gives it in percent"
    for low, high in (
        ("latency", "response_time"),
        ("throughput", "availability"),
        ("throughput", "reliability"),
    ):
        if np.median(columns[low]) > np.median(columns[high]):
            return f"{low} would be above {high}"
    if np.median(columns["response_time"]) < 10:
        return "response_time would be too short for milliseconds"
    return None
