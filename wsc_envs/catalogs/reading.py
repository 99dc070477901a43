"""Reading a catalog: by header where there is one, and by position only where the layout is certain."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from servicezoo_core.checks import choice
from servicezoo_core.io.files import blaming
from wsc_envs.catalogs.catalog import Catalog
from wsc_envs.catalogs.cells import DROP_HINT, Place, is_address, is_gap, is_number, parse_columns
from wsc_envs.catalogs.headings import KNOWN_KINDS, QWS_UNITS, attribute_name, same_currency, split_heading
from wsc_envs.catalogs.layouts import header_and_data, qws_layout, unlike_qws
from wsc_envs.catalogs.measurements import Measurements
from wsc_envs.catalogs.tables import SAMPLE_ROWS, Row, Table, frame_table, read_table, records_table

Columns = Sequence[str | None] | Mapping[str, str | None]

# Columns that are not QoS, even if they hold numbers. Where several could serve, the earliest here does.
_NAMES = ("service_name", "name", "service", "web_service", "web_service_name")
_IDS = ("service_id", "id", "ws_id", "index", "no", "nr", "number", "row", "unnamed_0")
_TASKS = ("task", "task_name", "task_id", "activity", "abstract_service")
_SITES = ("site", "region", "location", "zone")
_OTHERS = ("wsrf", "ws_rf", "class", "classification", "service_classification", "provider", "provider_id")
_NOT_QOS = {name.replace("_", ""): name for name in (*_NAMES, *_IDS, *_TASKS, *_SITES, *_OTHERS)}
_SUMMARIES = ("total", "totals", "grand_total", "sum", "average", "mean")
_HOW_TO_NAME = (
    "Add a header row, or give the column names in order: "
    "load_catalog(path, columns=['response_time', 'availability', ...]), "
    "or `servicezoo catalog FILE --columns response_time,availability,... --out DIR` to save a named copy. "
    "For a matrix of measured times, use load_measurements(path).to_catalog()."
)


def load_catalog(
    source: Any,
    columns: Columns | None = None,
    units: Mapping[str, str | None] | None = None,
    *,
    drop_incomplete: bool = False,
) -> Catalog:
    """Read services and their QoS.

    Args:
        source: the path of a text, CSV, JSON, ARFF, xlsx or zip file; a DataFrame; a list of dicts; or a
            catalog.
        columns: for a table with no header, every column's name in order (None skips one). For a table
            with a header, a list of the attributes to keep, or a dict that renames (or, with None, drops).
        units: a unit by attribute, where the table states none: `{"availability": "%"}`.
        drop_incomplete: leave out the rows that lack a QoS value or their task, rather than refuse the
            table. A warning and `Catalog.n_dropped` say how many.

    Returns:
        The catalog.

    Examples:
        >>> catalog = load_catalog([{"name": "Ash", "Price": "$0.25"}, {"name": "Elm", "Price": "$1.10"}])
        >>> catalog["price"].tolist(), catalog.units
        ([0.25, 1.1], {'price': '$'})
    """
    if columns is not None:
        names = columns.values() if isinstance(columns, Mapping) else columns
        listed = isinstance(columns, Mapping | list | tuple)
        if not listed or not all(isinstance(name, str | None) for name in names):
            raise ValueError(f"columns must be a list of names, or a dict that renames; got {columns!r}")
    if isinstance(source, Catalog):
        if isinstance(columns, Mapping):
            raise ValueError("a Catalog's attributes cannot be renamed; give a list of those to keep")
        source = source if columns is None else source.select([name for name in columns if name])
        return source if units is None else source.with_units(units)
    return _catalog(_table(source), columns, units, drop_incomplete)


def _table(source: Any) -> Table:
    if isinstance(source, str | os.PathLike):
        return read_table(source)
    if hasattr(source, "itertuples"):
        return frame_table(source)
    if isinstance(source, list):
        return records_table(source, "the list")
    if isinstance(source, Measurements):
        raise ValueError("measurements become a catalog by to_catalog(), or to_catalog(percentile=95)")
    raise ValueError(
        f"a catalog comes from a path, a DataFrame, a list of dicts or a Catalog, not {type(source).__name__}"
    )


def _catalog(
    table: Table, columns: Columns | None, units: Mapping[str, str | None] | None, drop_incomplete: bool
) -> Catalog:
    header, data = header_and_data(table)
    headings = _headings(table, header, data, columns)
    _check_widths(table, headings, data)
    cells = _cells_by_heading(table, headings, data)
    declared = dict(zip(headings, table.numeric or (), strict=False))
    others = {heading: column for heading, column in cells.items() if not _role(heading)}
    chosen = [heading for heading in others if _holds_qos(heading, cells[heading], declared.get(heading))]
    text_headings = [heading for heading in others if heading not in chosen]
    if header is not None and isinstance(columns, list | tuple):
        chosen = _chosen(table, others, columns)
    if not chosen:
        raise ValueError(f"{table.origin} has no column of QoS values among {list(cells)[:20]}")
    n_rows = len(data)
    if drop_incomplete:
        data = _complete_rows(table, data, cells, chosen)
        cells = _cells_by_heading(table, headings, data)
    labels = {_role(heading): column for heading, column in cells.items() if _role(heading)}
    qos = {heading: cells[heading] for heading in chosen}
    texts = [
        column
        for column in map(cells.__getitem__, text_headings)
        if all(column) and not all(is_number(cell) or is_gap(cell) for cell in column)
    ]

    def place(row: int) -> str:
        return table.place(data[row])

    values, cell_units = parse_columns(qos, place, table.semicolons)
    by_name = {attribute_name(heading): column for heading, column in values.items()}
    _check_ranges(values, cell_units, place)
    doubt = unlike_qws(by_name)
    if doubt and header is None and columns is None:
        raise ValueError(f"{table.origin} has QWS's shape but not its columns: {doubt}. {_HOW_TO_NAME}")

    named = [labels[role] for role in _NAMES if any(labels.get(role, []))]
    names = next(iter([*named, *texts, *(labels[role] for role in _IDS if role in labels)]), None)
    for cell in (data[-1].cells[0], *(column[-1] for column in (*named, *texts))) if len(data) > 1 else ():
        if attribute_name(cell) in _SUMMARIES:
            raise ValueError(f"{place(-1)}: {cell!r} looks like a summary, not a service. Remove the row.")
    if len(data) > 2 and named and not named[0][-1] and all(named[0][:-1]):
        raise ValueError(
            f"{place(-1)}: only this last row has no name. Name it, or remove it if it is a total."
        )
    tasks = next((labels[role] for role in _TASKS if role in labels), None)
    if tasks is not None and not all(tasks):
        raise ValueError(
            f"{place(tasks.index(''))}: the task is empty. Give every service its task. {DROP_HINT}"
        )
    sites = next((labels[role] for role in _SITES if role in labels), None)
    with blaming(table.origin):
        catalog = _with_cell_units(Catalog(values, names, tasks, units, sites=sites), cell_units)
    if n_dropped := n_rows - len(data):
        warnings.warn(
            f"{table.origin}: left out {n_dropped:,} of {n_rows:,} rows for their gaps", stacklevel=3
        )
        catalog = catalog._with(n_dropped=n_dropped)
    if doubt or any(catalog.units[name] not in (None, unit) for name, unit in QWS_UNITS.items()):
        return catalog
    return catalog.with_units(QWS_UNITS)


def _complete_rows(table: Table, data: list[Row], cells: dict[str, list[str]], qos: list[str]) -> list[Row]:
    gaps = {
        row
        for heading in cells
        if _role(heading) in _TASKS
        for row, cell in enumerate(cells[heading])
        if not cell
    }
    for heading in qos:
        marks = ("-1", "-1.0") if attribute_name(heading) in QWS_UNITS else ()  # as WS-DREAM marks a gap
        gaps.update(row for row, cell in enumerate(cells[heading]) if is_gap(cell) or cell in marks)
    if len(gaps) == len(data):
        raise ValueError(f"{table.origin}: every row has a gap. Pick fewer of the columns {qos[:20]}.")
    return [row for number, row in enumerate(data) if number not in gaps]


def _check_ranges(values: Mapping[str, Any], cell_units: Mapping[str, str], place: Place) -> None:
    for heading, column in values.items():
        name, unit = split_heading(heading)
        if name in QWS_UNITS and column.min() < 0:
            row = int(column.argmin())
            raise ValueError(f"{place(row)}: {name} is {column[row]:g}; remove rows that were not measured")
        if (
            "%" in (unit, cell_units.get(heading))
            and KNOWN_KINDS.get(name) == "product"
            and column.max() > 100
        ):
            raise ValueError(f"{place(int(column.argmax()))}: {heading} is {column.max():g}, above 100%")


def _with_cell_units(catalog: Catalog, cell_units: Mapping[str, str]) -> Catalog:
    """A stated "USD per call" says more than the cells' "$", and stays."""
    stated = catalog.units
    return catalog.with_units(
        {
            key: unit
            for key, unit in cell_units.items()
            if not same_currency(unit, stated[attribute_name(key)])
        }
    )


def _role(heading: str) -> str | None:
    return _NOT_QOS.get(attribute_name(heading).replace("_", ""))


def _headings(
    table: Table, header: list[str] | None, data: list[Row], columns: Columns | None
) -> list[str | None]:
    """Each column's heading: None for one to skip, and "" where the header has a gap."""
    if header is None:
        if isinstance(columns, list | tuple):
            width = max(len(row.cells) for row in data)
            if width < len(columns):
                raise ValueError(f"{table.place(data[0])}: {width} cells, but {len(columns)} column names")
            return [name or None for name in columns]
        layout = qws_layout(data) if columns is None else None
        if layout is None:
            raise ValueError(
                f"{table.origin} has {len(data[0].cells)} columns and no column names. {_HOW_TO_NAME}"
            )
        return list(layout)
    headings: list[str | None] = [heading if attribute_name(heading) else "" for heading in header]
    # A first column with no name numbers or names the rows, as pandas and R write it.
    if not headings[0] and _counts_or_names([row.cells[0] for row in data]):
        headings[0] = "unnamed_0"
    if isinstance(columns, Mapping):
        known = [attribute_name(heading) for heading in header]
        for old, new in columns.items():
            column = known.index(choice(f"column of {table.origin}", attribute_name(old), known))
            unit = split_heading(header[column])[1]
            headings[column] = (
                f"{new} ({unit})" if new and unit and not split_heading(new)[1] else new or None
            )
    return headings


def _counts_or_names(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(cell.isdigit() or not is_number(cell) for cell in cells)


def _check_widths(table: Table, headings: list[str | None], data: list[Row]) -> None:
    """Refuse a row whose cells may have shifted. Only a web address at the end may hold bare commas."""
    width = len(headings)
    for row in data:
        if len(row.cells) > width and not is_address(row.cells[width - 1]):
            raise ValueError(
                f"{table.place(row)}: {len(row.cells)} cells, but {width} column names. Name every "
                "column, and put quotation marks around a cell that holds the separator."
            )


def _cells_by_heading(table: Table, headings: list[str | None], data: list[Row]) -> dict[str, list[str]]:
    cells: dict[str, list[str]] = {}
    for index, heading in enumerate(headings):
        column = [row.cells[index] if index < len(row.cells) else "" for row in data]
        if heading == "" and any(column):
            raise ValueError(f"{table.origin}: column {index + 1} has values but no name in the header")
        if heading in cells:
            raise ValueError(f"{table.origin}: two columns are named {heading!r}; rename one")
        if heading:
            cells[heading] = column
    return cells


def _holds_qos(heading: str, column: list[str], declared: bool | None) -> bool:
    """Whether a column must be numbers, so that a cell that is not one gets reported."""
    name, unit = split_heading(heading)
    filled = [cell for cell in column if not is_gap(cell)][:SAMPLE_ROWS]
    n_numbers = sum(map(is_number, filled))
    if declared is not None:
        return declared and (name in KNOWN_KINDS or n_numbers > 0 or not filled)
    return name in KNOWN_KINDS or (n_numbers > 0 and (unit is not None or 2 * n_numbers >= len(filled)))


def _chosen(table: Table, cells: dict[str, list[str]], wanted: Sequence[str | None]) -> list[str]:
    headings = {attribute_name(heading): heading for heading in cells}
    try:
        names = [
            choice("column", attribute_name(name), headings) for name in wanted if name and not _role(name)
        ]
    except ValueError as error:
        hint = "It has a header, so a list picks among its columns; a dict renames them"
        raise ValueError(f"{table.origin}: {error}. {hint}.") from None
    return [headings[name] for name in names]
