"""Numbers as people write them in a table: either decimal mark, grouped thousands, a unit or a currency."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wsc_envs.catalogs.headings import CURRENCY, unit_name

_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<currency>{CURRENCY})\s*(?P<late_sign>[-+]?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '\xa0\u202f](?=\d{3}))*(?:[eE][-+]?\d+)?)"
    rf"(?(currency)|\s*(?P<unit>%|ms|s|{CURRENCY})?)"
)
_GAPS = frozenset(["", *"? - -- \u2013 \u2014 n/a #n/a n.a. na <na> nan null none missing unknown".split()])
DROP_HINT = (
    "To leave out the rows with gaps, pass drop_incomplete=True to load_catalog, or --drop-incomplete."
)
_ADDRESS = re.compile(r"[a-z]+://|www\.", re.IGNORECASE)
_SPACING = re.compile(r"[ '\xa0\u202f]")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand and more, or one and a bit
_OTHER_MARK = {".": ",", ",": "."}
_WRITTEN_WITH = {
    mark: re.compile(rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")
    for mark, other in _OTHER_MARK.items()
}

Place = Callable[[int], str]  # a row's file and line, for messages


def name_key(name: str) -> str:
    """What is the same for every spelling of a name that differs in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_address(cell: str) -> bool:
    return _ADDRESS.match(cell) is not None


def is_gap(cell: str) -> bool:
    """Whether a cell says that there is no value."""
    return cell.lower() in _GAPS


def cell_text(value: object) -> str:
    """A typed value as a cell. A float gets a last 0 where its point could pass for a thousands mark."""
    text = str(value).strip()
    return f"{text}0" if isinstance(value, float) and _EITHER.fullmatch(text) else text


def parse_columns(
    columns: Mapping[str, Sequence[str]], place: Place, semicolons: bool
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The numbers of each column, and the units that cells such as "95%" carry.

    Files with `semicolons` come from places where 1.234 may be a thousand and more.
    """
    if not semicolons:
        try:
            plain = {name: np.array(cells, np.float64) for name, cells in columns.items()}
            if all(np.isfinite(plain[name]).all() and "_" not in "".join(columns[name]) for name in plain):
                return plain, {}
        except ValueError:
            pass
    digits, units = {}, {}
    for name, cells in columns.items():
        digits[name], unit = _without_unit(name, cells, place)
        if unit:
            units[name] = unit_name(unit)
    mark = _decimal_mark(digits, place, semicolons)
    return {name: _numbers(name, cells, mark, place) for name, cells in digits.items()}, units


def _without_unit(name: str, cells: Sequence[str], place: Place) -> tuple[list[str], str | None]:
    digits: list[str] = []
    units: dict[str | None, str] = {}  # each with its first cell
    for row, cell in enumerate(cells):
        found = _NUMBER.fullmatch(cell)
        if not found:
            what = f"is {cell[:40]!r}, not a finite number" if cell else "is empty"
            remedy = DROP_HINT if is_gap(cell) else "Correct it, or remove the row or the column."
            raise ValueError(f"{place(row)}: {name} {what}. {remedy}")
        if cell != "0":  # which is the same in any unit
            units.setdefault(found["currency"] or found["unit"], cell)
        if len(units) > 1:
            first = next(iter(units.values()))
            raise ValueError(f"{place(row)}: {name} is {cell!r}, in another unit than {first!r} above it")
        digits.append(found["sign"] + (found["late_sign"] or "") + _SPACING.sub("", found["digits"]))
    return digits, next(iter(units), None)


def _decimal_mark(columns: Mapping[str, Sequence[str]], place: Place, semicolons: bool) -> str:
    """The mark that the first number to leave no doubt uses."""
    doubt = None
    for name, cells in columns.items():
        for row, cell in enumerate(cells):
            if _EITHER.fullmatch(cell):
                if semicolons or "," in cell:
                    doubt = doubt or (name, row, cell)
                continue
            marks = [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    if doubt:
        name, row, cell = doubt
        whole = cell.replace(",", "").replace(".", "")
        raise ValueError(
            f"{place(row)}: {name} is {cell}, and nothing in the file shows whether that is {whole} or "
            f"{int(whole) / 1000}. Drop the thousands separators, or write this one as {cell}0."
        )
    return "."


def _numbers(name: str, cells: Sequence[str], mark: str, place: Place) -> np.ndarray:
    numbers = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        if _WRITTEN_WITH[mark].fullmatch(cell):
            numbers[row] = float(cell.replace(_OTHER_MARK[mark], "").replace(mark, "."))
    if not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).argmin())
        raise ValueError(
            f"{place(row)}: {name} is {cells[row][:40]!r}, not a finite number "
            f"with the decimal mark {mark!r} that the file uses elsewhere"
        )
    return numbers
