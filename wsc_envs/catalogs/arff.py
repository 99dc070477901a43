"""Weka's ARFF, by its specification. SciPy's reader takes no strings, and liac-arff no tabs or comments."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wsc_envs.catalogs.cells import is_address

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[^\s,{}%'"][^\s,{}%]*|[{}'"]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")


class Column(NamedTuple):
    name: str
    numeric: bool
    omitted: str  # the value where a sparse row leaves it out


def is_arff(lines: list[str]) -> bool:
    return any(line.lstrip().lower().startswith("@relation") for line in lines)


def read_arff(lines: list[str], origin: str) -> tuple[list[Column], Iterator[tuple[int, list[str]]]]:
    """The declared columns, and each row with its line. A missing value is an empty cell."""
    numbered = ((number, _tokens(line, f"{origin}, line {number}")) for number, line in enumerate(lines, 1))
    filled = ((number, tokens) for number, tokens in numbered if tokens)
    columns: list[Column] = []
    for number, tokens in filled:
        if tokens[0].lower() == "@data":
            return columns, ((line, _row(row, columns, f"{origin}, line {line}")) for line, row in filled)
        if tokens[0].lower() == "@attribute":
            columns.append(_column(tokens, f"{origin}, line {number}"))
    raise ValueError(f"{origin} is an ARFF file with no @data line")


def _tokens(line: str, place: str) -> list[str]:
    tokens = [token for token in _TOKEN.findall(line) if not token.startswith("%")]
    if "'" in tokens or '"' in tokens:
        raise ValueError(f"{place}: a quotation mark is not closed")
    return tokens


def _text(token: str) -> str:
    if token[0] in "'\"":
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])
    return "" if token == "?" else token


def _column(tokens: list[str], place: str) -> Column:
    kind = tokens[2].lower() if len(tokens) > 2 else ""
    if kind == "{" and len(tokens) > 3:
        return Column(_text(tokens[1]), False, _text(tokens[3]))
    if kind not in (*_NUMERIC, "string", "date"):
        raise ValueError(
            f"{place}: an attribute needs a name, in quotation marks if it has spaces, and one of the types "
            f"numeric, real, integer, string, date or {{a, list}}; found {kind[:40]!r}"
        )
    return Column(_text(tokens[1]), kind in _NUMERIC, "0" if kind in _NUMERIC else "")


def _row(tokens: list[str], columns: list[Column], place: str) -> list[str]:
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        tokens = tokens[:-3]  # the instance's weight
    if tokens[0] != "{":
        if 0 < len(columns) < len(tokens) and is_address(tokens[len(columns) - 1]):
            tokens = tokens[: len(columns)]  # copies of QWS leave the commas of a closing address unquoted
        if len(tokens) != len(columns):
            raise ValueError(
                f"{place}: {len(tokens)} values, but {len(columns)} attributes. Write ? for a missing value, "
                "and put quotation marks around one that holds a space, a comma, a brace or %."
            )
        return list(map(_text, tokens))
    indices, values = tokens[1:-1:2], tokens[2:-1:2]
    given = {str(index): column.omitted for index, column in enumerate(columns)}
    if tokens[-1] != "}" or not len(set(indices) & given.keys()) == len(indices) == len(values):
        raise ValueError(
            f"{place}: a sparse ARFF row is {{index value, ...}}, with distinct indices below {len(columns)}"
        )
    return list((given | dict(zip(indices, map(_text, values), strict=True))).values())
