"""Rows of text from whatever holds a table: delimited text, ARFF, JSON, xlsx, zip or a DataFrame."""

import contextlib
import csv
import io
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from servicezoo_core.io.files import FilePath, decode, read_bytes
from wsc_envs.catalogs.arff import is_arff, read_arff
from wsc_envs.catalogs.cells import cell_text, is_number
from wsc_envs.catalogs.headings import CURRENCY
from wsc_envs.catalogs.records import flat_record, is_json, read_records

MAX_BYTES = 128 * 2**20  # of a file, and of what an archive unpacks to
MAX_ROWS = 2**20
MAX_COLUMNS = 1024
MAX_CELLS = 2**24
MAX_LINE_LENGTH = 2**16
SAMPLE_ROWS = 200  # how many rows decide a table's separator and shape

_TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".dat", ".data", ".arff", ".json", ".jsonl", ".xlsx")
_NOT_DATA = re.compile(r"read_?me|licen[cs]e|copying|__macosx|(^|/)\.", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and without empty ones at the end


class Table(NamedTuple):
    origin: str
    rows: list[Row]  # none is empty
    semicolons: bool = False
    counted_in: str = "line"
    header: list[str] | None = None  # where the format says which it is; every row is then a service
    numeric: list[bool] | None = None  # by column, where the format declares types

    def place(self, row: Row) -> str:
        return f"{self.origin}, {self.counted_in} {row.line}"


def read_table(path: FilePath) -> Table:
    """The table in a file, whose kind is told by its contents."""
    return _table(read_bytes(path, MAX_BYTES), str(path), in_archive=False)


def frame_table(frame: Any) -> Table:
    """A DataFrame's header and rows, counted from 0."""
    origin = "the DataFrame"
    if frame.columns.nlevels > 1 or any(isinstance(name, str) and is_number(name) for name in frame.columns):
        raise ValueError(
            f"{origin} needs one row of column names, not {list(frame.columns[:3])}. If pandas took a row of "
            "data for the header, give load_catalog the file's path instead."
        )
    if frame.index.nlevels > 1 or frame.index.name is not None:
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.dtype.kind == "O":
        frame = frame.reset_index(names="id", allow_duplicates=True)
    _check_size(origin, len(frame), len(frame.columns), frame.size)
    named = any(isinstance(name, str) for name in frame.columns)
    header = [(-1, [name if isinstance(name, str) else "" for name in frame.columns])] if named else []
    body = enumerate(frame.astype(object).where(frame.notna(), "").itertuples(index=False))
    return Table(origin, _rows(itertools.chain(header, body), origin), counted_in="row")


def records_table(records: list[Any], origin: str) -> Table:
    """A row for each record, counted from 1. A key that a record lacks is an empty cell."""
    flat = [flat_record(record, f"{origin}, record {number}") for number, record in enumerate(records, 1)]
    header = list(dict.fromkeys(key for record in flat for key in record))
    _check_size(origin, len(flat), len(header), len(flat) * len(header))
    body = enumerate(([record.get(key, "") for key in header] for record in flat), 1)
    return Table(origin, _rows(body, origin, keep_empty=True), counted_in="record", header=header)


def _check_size(origin: str, n_rows: int, n_columns: int, n_cells: int) -> None:
    sizes = (n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns"), (n_cells, MAX_CELLS, "cells")
    for size, limit, what in sizes:
        if size > limit:
            raise ValueError(f"{origin} has more than the limit of {limit:,} {what}")


def _rows(numbered: Iterable[tuple[int, Iterable[Any]]], origin: str, keep_empty: bool = False) -> list[Row]:
    rows, n_cells = [], 0
    for line, values in numbered:
        cells = [value.strip() if type(value) is str else cell_text(value) for value in values]
        n_cells += len(cells)
        while cells and not cells[-1]:
            cells.pop()
        if line > MAX_ROWS or len(cells) > MAX_COLUMNS or n_cells > MAX_CELLS:
            _check_size(origin, line, len(cells), n_cells)
        if cells or keep_empty:
            rows.append(Row(line, cells or [""]))
    return rows


def _table(data: bytes, origin: str, in_archive: bool) -> Table:
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{origin} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if not data.startswith(b"PK\x03\x04"):
        text = decode(data, origin)
        if is_json(text):
            return records_table(read_records(text, origin), origin)
        _check_size(origin, max(map(text.count, "\r\n")), 0, max(map(text.count, ",;\t|")))
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if max(map(len, lines)) > MAX_LINE_LENGTH:
            line = lines.index(max(lines, key=len)) + 1
            raise ValueError(
                f"{origin}, line {line}: longer than the limit of {MAX_LINE_LENGTH:,} characters"
            )
        return _arff(lines, origin) if is_arff(lines) else _delimited(lines, origin)
    with _reporting_damage(origin):
        archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise ValueError(f"{origin} unpacks to more than the limit of {MAX_BYTES // 2**20} MiB")
    if "xl/workbook.xml" in archive.namelist():
        return _workbook(data, origin)
    if in_archive:
        raise ValueError(f"{origin} is an archive inside an archive. Unpack it first.")
    member = _only_table(archive.namelist(), origin)
    with _reporting_damage(origin), archive.open(member) as file:
        data = file.read(MAX_BYTES)
    return _table(data, f"{origin}:{member}", in_archive=True)


@contextlib.contextmanager
def _reporting_damage(origin: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{origin} is a damaged or encrypted archive: {error}") from None


def _only_table(members: list[str], origin: str) -> str:
    tables = [
        name
        for name in members
        if PurePosixPath(name).suffix.lower() in _TABLE_SUFFIXES and not _NOT_DATA.search(name)
    ]
    if len(tables) != 1:
        found = f"several tables, {tables[:10]}" if tables else f"no {', '.join(_TABLE_SUFFIXES)} file"
        raise ValueError(f"{origin} holds {found}. Unpack it and name the file to read.")
    return tables[0]


def _split(lines: Iterable[str], origin: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    ended, line = (f"{text}\n" for text in lines), 1  # so that a quoted cell keeps its line breaks
    reader = csv.reader(ended, skipinitialspace=True, strict=True, delimiter=separator)
    try:
        for cells in reader:
            yield line, cells
            line = 1 + reader.line_num
    except csv.Error as error:
        raise ValueError(f"{origin}, line {line}: {error}. Look for a stray quotation mark.") from None


def _delimited(lines: list[str], origin: str) -> Table:
    filled = (line for line in lines if line.strip() and not line.startswith("#"))
    sample = list(itertools.islice(filled, SAMPLE_ROWS))

    def numbers_found(separator: str) -> int:
        split = (line.split(separator) for line in sample if separator in line)
        return sum(is_number(cell.strip().strip('"')) for cells in split for cell in cells)

    # The comma comes last, so that it loses a tie: in "1,5;2,5" it is the decimal mark.
    separator = max("\t;|,", key=numbers_found)
    if not numbers_found(separator):
        found = (mark for mark in "\t;|," if sample and mark in sample[-1])
        separator = " " if numbers_found(" ") else next(found, ",")
    return Table(origin, _rows(_split(lines, origin, separator), origin), separator == ";")


def _arff(lines: list[str], origin: str) -> Table:
    columns, body = read_arff(lines, origin)
    _check_size(origin, 0, len(columns), 0)
    header, numeric = [column.name for column in columns], [column.numeric for column in columns]
    return Table(origin, _rows(body, origin, keep_empty=True), header=header, numeric=numeric)


def _shown(cell: Any) -> Any:
    """A spreadsheet cell as its user sees it: 0.95 as a percentage is 95%, and money has its sign."""
    if isinstance(cell.value, int | float) and (style := cell.number_format):
        if re.search(r'(?<!["\\])%', style):
            return f"{cell_text(float(f'{cell.value * 100:.15g}'))}%"
        if currency := re.search(CURRENCY, style.replace("[$", "[")):  # "[$" only opens a locale's tag
            return f"{cell_text(cell.value)} {currency[0]}"
    return "" if cell.value is None else cell.value


def _workbook(data: bytes, origin: str) -> Table:
    import openpyxl

    tables = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers state them wrongly, which would cut rows off
                rows = _rows(enumerate((map(_shown, row) for row in sheet.iter_rows()), 1), "it")
                if sum(any(map(is_number, row.cells)) for row in rows[:SAMPLE_ROWS]):
                    tables[sheet.title] = Table(f"{origin}, sheet {sheet.title!r}", rows, counted_in="row")
    except (*_DAMAGE, KeyError, IndexError, TypeError, SyntaxError) as error:
        raise ValueError(f"{origin} cannot be read as an xlsx workbook: {error}") from None
    if len(tables) > 1:
        raise ValueError(
            f"{origin} has numbers on several sheets, {list(tables)}. Save the one to read as a file of "
            "its own, or pass pandas.read_excel(path, sheet_name=...) to load_catalog."
        )
    return next(iter(tables.values()), Table(origin, []))
