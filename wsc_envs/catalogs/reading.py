"""Reading a catalog: by header where there is one, and by position only where the layout is certain."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from servicezoo_core.checks import choice
from servicezoo_core.io.files import blaming
from wsc_envs.catalogs.catalog import Catalog
from wsc_envs.catalogs.cells import is_number, parse_columns
from wsc_envs.catalogs.headings import KNOWN_KINDS, QWS_UNITS, attribute_name, split_heading
from wsc_envs.catalogs.layouts import header_and_data, is_address, qws_layout, unlike_qws
from wsc_envs.catalogs.tables import SAMPLE_ROWS, Row, Table, frame_table, read_table

Columns = Sequence[str | None] | Mapping[str, str | None]

# Columns that are not QoS, even if they hold numbers. Where several could serve, the earliest here does.
_NAMES = ("service_name", "name", "service", "web_service", "web_service_name")
_IDS = ("service_id", "id", "ws_id", "index", "no", "nr", "number", "row", "unnamed_0")
_TASKS = ("task", "task_name", "task_id", "activity", "abstract_service")
_OTHERS = ("wsrf", "ws_rf", "class", "classification", "service_classification", "provider", "provider_id")
_NOT_QOS = {name.replace("_", ""): name for name in (*_NAMES, *_IDS, *_TASKS, *_OTHERS)}
_CURRENCY = "$€£¥₹ \xa0"
_SUMMARIES = ("total", "totals", "grand_total", "sum", "average", "mean")
_HOW_TO_NAME = (
    "Add a header row, or give the column names in order: "
    "load_catalog(path, columns=['response_time', 'availability', ...]), "
    "or `servicezoo catalog FILE --columns response_time,availability,... --out DIR` to save a named copy."
)


def load_catalog(
    source: Any, columns: Columns | None = None, units: Mapping[str, str | None] | None = None
) -> Catalog:
    """Read services and their QoS.

    Args:
        source: the path of a text, CSV, ARFF, xlsx or zip file; a DataFrame; or a catalog.
        columns: for a table with no header, every column's name in order (None skips one). For a table
            with a header, a list of the attributes to keep, or a dict that renames (or, with None, drops).
        units: a unit by attribute, where the table states none: `{"availability": "%"}`.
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
    if isinstance(source, str | os.PathLike):
        return _catalog(read_table(source), columns, units)
    if hasattr(source, "itertuples"):
        return _catalog(frame_table(source), columns, units)
    raise ValueError(f"a catalog comes from a path, a DataFrame or a Catalog, not {type(source).__name__}")


def _catalog(table: Table, columns: Columns | None, units: Mapping[str, str | None] | None) -> Catalog:
    header, data = header_and_data(table)
    headings = _headings(table, header, data, columns)
    _check_widths(table, headings, data)
    cells = _cells_by_heading(table, headings, data)
    labels = {_role(heading): column for heading, column in cells.items() if _role(heading)}
    others = {heading: column for heading, column in cells.items() if not _role(heading)}
    qos = {heading: column for heading, column in others.items() if _holds_qos(heading, column)}
    texts = [column for heading, column in others.items() if heading not in qos and all(column)]
    if header is not None and isinstance(columns, list | tuple):
        qos = _chosen(table, others, columns)
    if not qos:
        raise ValueError(f"{table.origin} has no column of QoS values among {list(cells)[:20]}")

    def place(row: int) -> str:
        return table.place(data[row])

    values, cell_units = parse_columns(qos, place, table.semicolons)
    by_name = {attribute_name(heading): column for heading, column in values.items()}
    for name in by_name.keys() & QWS_UNITS:
        if by_name[name].min() < 0:
            row = int(by_name[name].argmin())
            raise ValueError(
                f"{place(row)}: {name} is {by_name[name][row]:g}; remove rows that were not measured"
            )
    for heading, column in values.items():
        percent = "%" in (split_heading(heading)[1], cell_units.get(heading))
        if percent and KNOWN_KINDS.get(attribute_name(heading)) == "product" and column.max() > 100:
            raise ValueError(f"{place(int(column.argmax()))}: {heading} is {column.max():g}, above 100%")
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
        raise ValueError(f"{place(tasks.index(''))}: the task is empty. Give every service its task.")
    with blaming(table.origin):
        catalog = Catalog(values, names, tasks, cell_units).with_units(units)
    if doubt or any(catalog.units[name] not in (None, unit) for name, unit in QWS_UNITS.items()):
        return catalog
    return catalog.with_units(QWS_UNITS)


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


def _holds_qos(heading: str, column: list[str]) -> bool:
    """Whether a column must be numbers, so that a cell that is not one gets reported."""
    name, unit = split_heading(heading)
    filled = [cell for cell in column if cell][:SAMPLE_ROWS]
    n_numbers = sum(is_number(cell.strip(_CURRENCY)) for cell in filled)
    return name in KNOWN_KINDS or (n_numbers > 0 and (unit is not None or 2 * n_numbers >= len(filled)))


def _chosen(table: Table, cells: dict[str, list[str]], wanted: Sequence[str | None]) -> dict[str, list[str]]:
    headings = {attribute_name(heading): heading for heading in cells}
    try:
        names = [
            choice("column", attribute_name(name), headings) for name in wanted if name and not _role(name)
        ]
    except ValueError as error:
        hint = "It has a header, so a list picks among its columns; a dict renames them"
        raise ValueError(f"{table.origin}: {error}. {hint}.") from None
    return {headings[name]: cells[headings[name]] for name in names}
