"""Reading WS-DREAM's two kinds of file."""

import array
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from servicezoo_core.checks import choice, fits_memory
from servicezoo_core.io.files import FilePath
from wsc_envs.catalogs.cells import is_number
from wsc_envs.catalogs.headings import split_heading
from wsc_envs.catalogs.measurements import Measurements, are_ids, are_impossible

MAX_BYTES = 2**30
MAX_LINE_LENGTH = 2**24
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #DIV/0!
_HEADER_WORDS = (("user",), ("service", "ws"), ("slice", "time"), ("value", "response", "rt"))


def load_measurements(source: FilePath | Measurements, layout: str | None = None) -> Measurements:
    """Read response times in seconds.

    Args:
        source: a text file, or measurements already read.
        layout: "matrix" (a row for each user, a column for each service, -1 for missing) or "slices"
            (lines of `user service slice value`). Needed only for four columns that could be either.

    Returns:
        The measurements, for a graph to replay or for `Measurements.to_catalog`.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "rtMatrix.txt")
        ...     _ = path.write_text("0.23 1.5 -1\\n0.31 -1 0.8\\n")
        ...     load_measurements(path).n_services
        3
    """
    if isinstance(source, Measurements):
        return source
    if layout is not None:
        choice("layout", layout, ("matrix", "slices"))
    if Path(source).stat().st_size > MAX_BYTES:
        raise ValueError(f"{source} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    table, lines, has_header = _read(source)
    layout = layout or ("slices" if has_header else _layout(table, source))
    if layout == "slices" and table.shape[1] != 4:
        raise ValueError(
            f"{source} has {table.shape[1]} columns; time slices have 4: user service slice value"
        )
    if layout == "matrix" and has_header:
        raise ValueError(f"{source} has the header of time slices, so it is not a matrix")
    n_ids = 3 if layout == "slices" else 0
    for wrong, first, rule in (
        (~are_ids(table[:, :n_ids]), 0, "users, services and slices are whole numbers from 0"),
        (are_impossible(table[:, n_ids:]), n_ids, "a time is positive, or -1 if missing"),
    ):
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(f"{source}, line {lines[row]}: found {table[row, first + column]:g}, but {rule}")
    try:
        return Measurements.from_records(*table.T[1:]) if n_ids else Measurements(table)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _layout(table: np.ndarray, path: FilePath) -> str:
    if table.shape[1] != 4:
        return "matrix"
    whole_columns = ((table == np.floor(table)) | np.isnan(table)).all(axis=0).tolist()
    if whole_columns == [True, True, True, False]:
        return "slices"
    if not any(whole_columns):
        return "matrix"
    raise ValueError(
        f"{path} could be a matrix of four services, or lines of `user service slice value`. "
        'Say which, with load_measurements(path, layout="matrix") or layout="slices".'
    )


def _split(line: str) -> list[str]:
    """Cells apart by semicolons or tabs (with either decimal mark), by commas, or by spaces."""
    line = line.replace('"', "")
    for separator in ";\t":
        if separator in line:
            return line.replace(",", ".").rstrip(f"{separator} \r\n").split(separator)
    return line.rstrip(", \r\n").split(",") if "," in line else line.split()


def _is_header(cells: list[str]) -> bool:
    headings = [split_heading(cell) for cell in cells]
    return len(cells) == 4 and all(
        any(word in name for word in words) and unit in (None, "s")
        for (name, unit), words in zip(headings, _HEADER_WORDS, strict=True)
    )


def _is_title(cells: list[str]) -> bool:
    """Words alone, which could not be a header that puts the four columns in another order."""
    text = " ".join(cells).lower()
    return len(cells) != 4 and not any(map(is_number, cells)) and not ("user" in text and "slice" in text)


def _lines(path: FilePath) -> Iterator[str]:
    """The file's lines, one at a time, as the published time slices take half a gigabyte."""
    # A byte that is not UTF-8 is reported with its line, as any other thing that is not a number.
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise ValueError(f"{path} has a line past the limit of {MAX_LINE_LENGTH:,} characters")
            yield line


def _read(path: FilePath) -> tuple[np.ndarray, "array.array[int]", bool]:
    """The numbers [row, column], each row's line in the file, and whether a header names time slices."""
    values, lines, width, has_header = array.array("d"), array.array("i"), 0, False
    for line, text in enumerate(_lines(path), 1):
        cells = _split(text)
        if not any(cells) or _COMMENT.match(text):
            continue
        try:
            values.extend(map(float, cells))
        except ValueError as error:
            if not values and not has_header and _is_header(cells):
                has_header = True
            elif values or not _is_title(cells):
                raise ValueError(
                    f"{path}, line {line}: {str(error)[:100]}. Need numbers in UTF-8 text, with -1 for a "
                    "missing one; start any other line with #."
                ) from None
            continue
        width = width or len(cells)
        if len(cells) != width:
            raise ValueError(f"{path}, line {line}: {len(cells)} values, but line {lines[0]} has {width}")
        lines.append(line)
        if not len(lines) % 1024:
            fits_memory(f"the numbers in {path}", 8 * len(values), "Keep fewer users or slices.")
    if not lines:
        raise ValueError(f"{path} holds no measurements")
    return np.frombuffer(values).reshape(-1, width), lines, has_header
