"""A table of services and their QoS."""

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from servicezoo_core.checks import choice, fits_memory
from servicezoo_core.io.display import MAX_ROWS, html_table
from wsc_envs.catalogs.headings import attribute_name, split_heading, unit_name

MAX_ATTRIBUTES = 256
MAX_NAME_LENGTH = 1000


class Catalog:
    """Services, each with a name and one number for each attribute. It never changes once made.

    Args:
        columns: the values of each attribute. A key may carry its unit: "Response Time (ms)".
        names: one for each service; they may repeat. By default "service-0", "service-1", ...
        tasks: the task that each service performs, if the catalog assigns them.
        units: a unit by attribute, such as "ms", "s", "%" or "fraction".
        real: which rows came from the user rather than from the copula; by default, all.
        sites: where each service runs, for network-aware composition.

    Attributes:
        attributes: the columns' names, in one spelling: "Response Time (ms)" is "response_time".
        values: float64 [service, attribute], finite and read-only. `catalog["cost"]` is one column.
        n_dropped: how many rows of its source `load_catalog(drop_incomplete=True)` left out.

    Examples:
        >>> catalog = Catalog({"Response Time (ms)": [120, 80], "cost": [2, 3]}, names=["Ash", "Birch"])
        >>> catalog
        Catalog(2 services, 2 real; response_time, cost)
        >>> catalog.take(catalog["cost"] > 2).name(0)
        'Birch'
    """

    attributes: tuple[str, ...]
    values: np.ndarray
    n_dropped: int = 0
    real: np.ndarray  # [service] bool
    tasks: np.ndarray | None  # [service] str
    sites: np.ndarray | None  # [service] str

    def __init__(
        self,
        columns: Mapping[str, Any],
        names: Iterable[Any] | None = None,
        tasks: Iterable[Any] | None = None,
        units: Mapping[str, str | None] | None = None,
        real: Any = None,
        sites: Iterable[Any] | None = None,
    ) -> None:
        if not isinstance(columns, Mapping) or not 1 <= len(columns) <= MAX_ATTRIBUTES:
            raise ValueError(
                f"a catalog needs a dict of 1 to {MAX_ATTRIBUTES} attributes, "
                "such as {'response_time': [120, 80]}"
            )
        self._units = _units(columns, units)
        self.attributes = tuple(self._units)
        arrays = [
            _numbers(name, column) for name, column in zip(self.attributes, columns.values(), strict=True)
        ]
        count = len(arrays[0])
        for name, array in zip(self.attributes, arrays, strict=True):
            _check_length(name, array, count)
        self.values = np.column_stack(arrays)
        self.real = np.ones(count, bool) if real is None else np.array(real, bool)
        _check_length("real", self.real, count)
        self.tasks = None if tasks is None else _texts("tasks", tasks, count)
        self.sites = None if sites is None else _texts("sites", sites, count)
        # Millions of drawn rows hold a number each, not a string: `_labels[number]` where there is one.
        self._labels = _texts("names", [], 0) if names is None else _texts("names", names, count)
        self._numbers = np.arange(count, dtype=np.int32)
        self._freeze()

    def _freeze(self) -> None:
        for array in (self.values, self.real, self.tasks, self.sites):
            if array is not None:
                array.flags.writeable = False

    def _with(self, **fields: Any) -> Self:
        """A catalog like this one but for `fields`, which the caller vouches for."""
        twin = copy.copy(self)
        vars(twin).update(fields)
        twin._freeze()
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "names"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._freeze()

    def __len__(self) -> int:
        return len(self.values)

    def __contains__(self, attribute: object) -> bool:
        return attribute_name(attribute) in self.attributes

    def __getitem__(self, attribute: str) -> np.ndarray:
        return self.values[:, self._column(attribute)]

    def _column(self, attribute: str) -> int:
        return self.attributes.index(choice("attribute", attribute_name(attribute), self.attributes))

    @property
    def units(self) -> dict[str, str | None]:
        """The unit of each attribute, or None where nothing states it."""
        return dict(self._units)

    def name(self, service: int) -> str:
        """One service's name, without building `names`."""
        number = int(self._numbers[service])
        if number < len(self._labels):
            return str(self._labels[number])
        return f"{'service' if self.real[service] else 'synthetic'}-{number}"

    @functools.cached_property
    def names(self) -> np.ndarray:
        """Every service's name. Built on first use, so prefer `name` on a large catalog."""
        width = max(self._labels.itemsize, 4 * len(f"synthetic-{self._numbers.max()}"))
        fits_memory(f"{len(self):,} names", len(self) * width, "Use name(service) instead.")
        names = np.array([self.name(service) for service in range(len(self))], str)
        names.flags.writeable = False
        return names

    def take(self, indices: Any) -> Self:
        """The services at `indices` (whole numbers, a slice or a bool mask), in that order."""
        try:
            rows = self._numbers[indices]
        except IndexError as error:
            raise ValueError(f"cannot take those services from a catalog of {len(self):,}: {error}") from None
        if rows.ndim != 1 or not len(rows):
            raise ValueError("take needs a flat list of at least one service")
        labels = {key: column[indices] for key, column in self._groupings().items()}
        return self._with(values=self.values[indices], real=self.real[indices], _numbers=rows, **labels)

    def _groupings(self) -> dict[str, np.ndarray]:
        return {key: vars(self)[key] for key in ("tasks", "sites") if vars(self)[key] is not None}

    def select(self, attributes: Iterable[str]) -> Self:
        """The same services with only `attributes`, in that order."""
        columns = [
            self._column(name) for name in ([attributes] if isinstance(attributes, str) else attributes)
        ]
        if not columns or len(set(columns)) < len(columns):
            raise ValueError(f"name at least one attribute, and each once; got {attributes!r}")
        units = {self.attributes[column]: self._units[self.attributes[column]] for column in columns}
        return self._with(values=self.values.take(columns, axis=1), attributes=tuple(units), _units=units)

    def with_units(self, units: Mapping[str, str | None] | None) -> Self:
        """The same services, with units stated for attributes that had none. Nothing is converted."""
        return self._with(_units=_merged(self.units, units))

    def __repr__(self) -> str:
        return f"Catalog({len(self):,} services, {int(self.real.sum()):,} real; {', '.join(self.attributes)})"

    def _repr_html_(self) -> str:
        header = [f"{name} ({unit})" if unit else name for name, unit in self._units.items()]
        shown = range(min(len(self), MAX_ROWS))
        rows: list[list[Any]] = [[self.name(row), *self.values[row].tolist()] for row in shown]
        for key, column in self._groupings().items():
            header.append(key.removesuffix("s"))
            rows = [[*row, label] for row, label in zip(rows, column, strict=False)]
        title = f"Catalog of {len(self):,} services, {int(self.real.sum()):,} of them real"
        return html_table(
            title + (f" (first {MAX_ROWS})" if len(self) > MAX_ROWS else ""), ["name", *header], rows
        )


def _units(headings: Iterable[str], given: Mapping[str, str | None] | None) -> dict[str, str | None]:
    units: dict[str, str | None] = {}
    for heading in headings:
        name, unit = split_heading(heading)
        if not name:
            raise ValueError(f"{heading!r} cannot name an attribute: it has no letter or digit")
        if name in units:
            raise ValueError(f"two columns are both the attribute {name!r}; rename one")
        units[name] = unit
    return _merged(units, given)


def _merged(units: dict[str, str | None], given: Mapping[str, str | None] | None) -> dict[str, str | None]:
    if not isinstance(given, Mapping | None):
        raise ValueError(f"units must be a dict such as {{'response_time': 'ms'}}, not {given!r}")
    for heading, text in (given or {}).items():
        name = choice("attribute", attribute_name(heading), units)
        if text is None:
            continue
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"the unit of {name} must be text such as 'ms' or '%', not {text!r}")
        if units[name] not in (None, unit_name(text)):
            raise ValueError(f"{name} is stated to be in {units[name]}, so its unit cannot also be {text}")
        units[name] = unit_name(text)
    return units


def _numbers(name: str, column: Any) -> np.ndarray:
    try:
        array = np.asarray(column, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if array.ndim != 1 or not len(array):
        raise ValueError(f"{name} must be a flat list with a number for each service, and at least one")
    if not np.isfinite(array).all():
        service = int(np.isfinite(array).argmin())
        value = "NaN" if np.isnan(array[service]) else array[service]
        raise ValueError(f"{name} of service {service} is {value}; QoS values must be finite")
    return array


def _check_length(what: str, array: np.ndarray, count: int) -> None:
    if array.shape != (count,):
        raise ValueError(f"{what} has {array.size:,} entries, but the catalog has {count:,} services")


def _texts(what: str, items: Iterable[Any], count: int) -> np.ndarray:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise ValueError(f"{what} must be a list with an entry for each service, not {items!r}")
    texts = [str(item) for item in items]
    longest = max(map(len, texts), default=0)
    if longest > MAX_NAME_LENGTH:
        raise ValueError(f"one of the {what} has {longest:,} characters; the limit is {MAX_NAME_LENGTH:,}")
    fits_memory(f"the {what}", 4 * longest * len(texts), "Shorten the longest.")
    array = np.array(texts, str)
    _check_length(what, array, count)
    return array
