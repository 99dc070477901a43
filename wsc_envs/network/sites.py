"""Sites, and the table of delays between them."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from servicezoo_core.checks import choice, whole
from servicezoo_core.io.files import FilePath, blaming
from wsc_envs.catalogs.cells import is_gap, is_number, name_key, parse_columns
from wsc_envs.catalogs.tables import Row, Table, read_table

MAX_SITES = 1000
MAX_DELAY = 1e30
_LAYOUTS = "a square table with the sites' names above and beside it, or three columns: from, to and delay"


class Delays(NamedTuple):
    """The time that a unit of data takes between each two sites."""

    sites: tuple[str, ...]
    table: np.ndarray  # [site, site], symmetric

    def numbers(self, names: Iterable[Any]) -> np.ndarray:
        """Each name's place in `sites`. Letter case and spacing are ignored."""
        places = {name_key(site): place for place, site in enumerate(self.sites)}
        distinct, which = np.unique(np.array(list(names), str), return_inverse=True)
        for name in distinct.tolist():
            if not name.strip():
                raise ValueError("a service has no site: fill in the catalog's site column")
            if name_key(name) not in places:
                choice("site", name, self.sites)
        return np.array([places[name_key(name)] for name in distinct.tolist()])[which]


def site_names(sites: Any) -> tuple[str, ...]:
    """A list of distinct names, checked."""
    if isinstance(sites, str) or not isinstance(sites, Iterable):
        raise ValueError(f"sites must be a list of names, not {sites!r:.60}; n_sites takes a number")
    names = tuple(map(str, itertools.islice(sites, MAX_SITES + 1)))
    if not 1 <= len(names) <= MAX_SITES or len(set(map(name_key, names)) - {""}) < len(names):
        raise ValueError(
            f"sites must name 1 to {MAX_SITES:,} sites, each once; got {names!r:.80}. "
            "To say where each service runs, give the catalog a site column."
        )
    return names


def as_delays(delays: Any, sites: Sequence[str] | None = None) -> Delays:
    """A checked table from an array, a DataFrame, a dict by pair of sites, or a file.

    `sites` names the rows of a table that has no names of its own; by default they are "0", "1", ...
    """
    if isinstance(delays, str | os.PathLike):
        names, table = _read(delays)
        with blaming(delays):
            return _checked(names, table, sites)
    if isinstance(delays, Delays):
        return _checked(*delays, sites)
    if hasattr(delays, "columns"):  # a DataFrame, whose columns may be in another order than its rows
        rows = zip(delays.index, delays.to_numpy().tolist(), strict=True)
        delays = {(a, b): one for a, row in rows for b, one in zip(delays.columns, row, strict=True)}
    if isinstance(delays, Mapping):
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in delays):
            raise ValueError('a dict of delays has pairs of sites as keys, such as {("eu", "us"): 80}')
        return _checked(*_square([(str(a), str(b), delay) for (a, b), delay in delays.items()]), sites)
    return _checked(None, delays, sites)


def _checked(names: Sequence[str] | None, values: Any, sites: Sequence[str] | None) -> Delays:
    try:
        whole("the number of sites", len(values), 1, MAX_SITES)
        table = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"delays must be a square table of numbers: {error}") from None
    if table.shape != (len(table),) * 2:
        raise ValueError(f"delays must be a square table, not one of shape {table.shape}")
    if names is not None and sites is not None:
        raise ValueError("these delays name their sites, so sites cannot be set as well")
    names = site_names(next(one for one in (names, sites, range(len(table))) if one is not None))
    if len(names) != len(table):
        raise ValueError(f"there are {len(names):,} sites, but delays has {len(table):,} rows")
    for a, b in np.argwhere(~((table >= 0) & (table <= MAX_DELAY)))[:1]:
        fault = "negative" if table[a, b] < 0 else "not a finite number"
        raise ValueError(f"the delay from {names[a]!r} to {names[b]!r} is {fault}: {table[a, b]:g}")
    for a, b in np.argwhere(~np.isclose(table, table.T, rtol=1e-9, atol=0))[:1]:
        raise ValueError(
            f"the delays are asymmetric: {table[a, b]:g} from {names[a]!r} to {names[b]!r}, but "
            f"{table[b, a]:g} back. They must be symmetric; use the mean of the two, say."
        )
    table = (table + table.T) / 2
    table.flags.writeable = False
    return Delays(names, table)


def _square(links: Sequence[tuple[str, str, Any]]) -> tuple[list[str], list[list[Any]]]:
    """A link that is given one way holds both ways, and a site's own delay is 0 unless given."""
    names: dict[str, str] = {}
    given: dict[tuple[str, str], Any] = {}
    for a, b, delay in links:
        pair = names.setdefault(name_key(a), a), names.setdefault(name_key(b), b)
        if pair in given and given[pair] != delay:
            raise ValueError(f"the delay from {a!r} to {b!r} is given twice")
        given[pair] = delay
    sites = list(names.values())
    whole("the number of sites", len(sites), 1, MAX_SITES)
    known = {(site, site): 0.0 for site in sites} | {(b, a): one for (a, b), one in given.items()} | given
    for a, b in itertools.combinations(sites, 2):
        if (a, b) not in known:
            raise ValueError(f"there is no delay between {a!r} and {b!r}")
    return sites, [[known[a, b] for b in sites] for a in sites]


def _read(path: FilePath) -> tuple[list[str] | None, Any]:
    table = read_table(path)
    rows = [row for row in table.rows if not row.cells[0].startswith("#")]
    rows = list(itertools.dropwhile(lambda row: len(row.cells) < 2, rows))  # a title
    if rows and all(len(row.cells) == len(rows) and all(map(is_number, row.cells)) for row in rows):
        return None, _numbers(table, [(row, cell) for row in rows for cell in row.cells]).reshape(
            len(rows), -1
        )
    links = _matrix_links(rows) or _listed_links(rows)
    if not links:
        raise ValueError(f"{path} is not a table of delays: {_misfit(rows)}. It should be {_LAYOUTS}.")
    delays = _numbers(table, [(row, cell) for _, _, row, cell in links]).tolist()
    with blaming(path):
        return _square([(a, b, delay) for (a, b, _, _), delay in zip(links, delays, strict=True)])


def _matrix_links(rows: list[Row]) -> list[tuple[str, str, Row, str]]:
    """The cells of a table whose header ends with the sites' names; either triangle may be empty."""
    if len(rows) < 2 or rows[0].cells[1].casefold() in ("to", "target", "destination"):
        return []
    body = rows[1:]
    columns = rows[0].cells[-len(body) :]
    if len(rows[0].cells) - len(body) not in (0, 1) or any(len(row.cells) > len(body) + 1 for row in body):
        return []
    if {name_key(row.cells[0]) for row in body} == set(map(name_key, columns)):
        named = [(row.cells[0], row, row.cells[1:]) for row in body]
    elif all(len(row.cells) == len(rows[0].cells) == len(body) and is_number(row.cells[0]) for row in body):
        named = [(site, row, row.cells) for site, row in zip(columns, body, strict=True)]
    else:
        return []
    return [
        (a, b, row, cell)
        for a, row, cells in named
        for b, cell in zip(columns, cells, strict=False)
        if not is_gap(cell)
    ]


def _listed_links(rows: list[Row]) -> list[tuple[str, str, Row, str]]:
    if not rows or any(len(row.cells) != 3 or not all(row.cells) for row in rows):
        return []
    has_header = not is_number(rows[0].cells[2]) and not is_gap(rows[0].cells[2])
    return [(row.cells[0], row.cells[1], row, row.cells[2]) for row in rows[has_header:]]


def _misfit(rows: list[Row]) -> str:
    if len(rows) < 2:
        return "it has no rows of numbers"
    columns = set(map(name_key, rows[0].cells))
    if len(rows[0].cells) == 3 and (
        odd := [row for row in rows if len(row.cells) != 3 or not all(row.cells)]
    ):
        return f"line {odd[0].line} does not have three entries"
    for row in rows[1:]:
        if name_key(row.cells[0]) not in columns:
            return f"line {row.line} begins with {row.cells[0][:40]!r}, which heads no column"
    return "its rows and columns differ in number"


def _numbers(table: Table, cells: list[tuple[Row, str]]) -> np.ndarray:
    for row, cell in cells:
        if not is_number(cell):
            raise ValueError(f"{table.place(row)}: the delay {cell[:40]!r} is not a finite number")
    column = {"a delay": [cell for _, cell in cells]}
    return parse_columns(column, lambda place: table.place(cells[place][0]), table.semicolons)[0]["a delay"]
