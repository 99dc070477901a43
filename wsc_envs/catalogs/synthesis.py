"""More services than a catalog has, from a Gaussian copula (ours, not the paper's).

The draw uses no BLAS and rounds what passes through the maths library, so that a seed gives
the same services on any machine.
"""

import functools
import json
import math
from collections.abc import Iterable
from importlib import resources
from typing import NamedTuple

import numpy as np

from servicezoo_core.checks import fits_memory, whole
from servicezoo_core.streams import checked_seed
from wsc_envs.catalogs.catalog import Catalog

MAX_SERVICES = 2**26
_CHUNK = 2**14  # rows at a time, which keeps the scratch arrays in cache
_Z_LIMIT, _Z_STEPS = 6.0, 2**13  # the grid of normal scores on which quantiles are tabulated


class _Statistics(NamedTuple):
    levels: np.ndarray  # [level], from 0 to 1
    quantiles: Catalog  # a row for each level
    spearman: np.ndarray  # [attribute, attribute]


@functools.cache
def _qws() -> _Statistics:
    data = json.loads(resources.files(__package__).joinpath("qws2-statistics.json").read_bytes())
    columns = {name: data["quantiles"][name] for name in data["attributes"]}
    quantiles = Catalog(columns, units=dict(zip(columns, data["units"], strict=True)))
    return _Statistics(np.array(data["levels"]), quantiles, np.array(data["spearman"]))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ranks about their mean, ties sharing one, scaled to length 1; zeros for a constant."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2 - len(values) / 2)[group]
    return ranks / (math.sqrt(np.square(ranks).sum()) or 1.0)


def _spearman(values: np.ndarray) -> np.ndarray:
    ranks = np.array([_ranks(column) for column in values.T])
    return (ranks @ ranks.T).round(6)


def _mixing(spearman: np.ndarray) -> np.ndarray:
    """The lower triangle that gives independent normal scores these rank correlations."""
    pearson = 2 * np.sin(np.pi * spearman / 6)
    np.fill_diagonal(pearson, 1.0)
    # Few rows, or attributes that move as one, leave no valid matrix: shrink it until it is one.
    lift = max(0.0, round(1e-4 - float(np.linalg.eigvalsh(pearson)[0]), 6))
    return np.linalg.cholesky((pearson + lift * np.eye(len(pearson))) / (1 + lift)).round(7)


@functools.cache
def _grid_levels() -> np.ndarray:
    scores = np.linspace(-_Z_LIMIT, _Z_LIMIT, _Z_STEPS + 1)
    return np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in scores.tolist()]).round(10)


def _sample(quantiles: np.ndarray, spearman: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """[n, attribute] draws with these quantiles (at the levels of `_qws`) and rank correlations."""
    mixing = _mixing(spearman) * (_Z_STEPS / (2 * _Z_LIMIT))
    tables = [np.interp(_grid_levels(), _qws().levels, column) for column in quantiles.T]
    slopes = [np.diff(table) for table in tables]
    values = np.empty((n, len(tables)))
    for first in range(0, n, _CHUNK):
        chunk = values[first : first + _CHUNK]
        scores = rng.standard_normal(chunk.shape[::-1])
        for column, (table, slope) in enumerate(zip(tables, slopes, strict=True)):
            place = np.full(len(chunk), _Z_STEPS / 2)
            for earlier in range(column + 1):
                place += mixing[column, earlier] * scores[earlier]
            cell = place.clip(0, _Z_STEPS - 1, out=place).astype(np.intp)
            chunk[:, column] = table[cell] + (place - cell) * slope[cell]
    return values


def draw_services(
    catalog: Catalog | None, n: int, seed: int | None, attributes: Iterable[str] | None = None
) -> Catalog:
    """`n` services in random order: the catalog's own first, and the rest from a copula fitted to them.

    Args:
        catalog: the real services. With None, all are drawn from the statistics of QWS 2.0.
        n: how many to return.
        seed: decides the draw.
        attributes: those to keep; by default all.

    Returns:
        A catalog whose `real` tells the rows apart. Tasks and sites are kept only if no row was made up.

    Examples:
        >>> draw_services(None, 1000, seed=0, attributes=["response_time", "availability"])
        Catalog(1,000 services, 0 real; response_time, availability)
    """
    n = whole("the number of services", n, 1, MAX_SERVICES)
    if not isinstance(catalog, Catalog | None):
        raise ValueError(
            f"need a Catalog or None, not {type(catalog).__name__}; read a file with load_catalog"
        )
    rng = np.random.default_rng(checked_seed(seed))
    everything = _qws().quantiles if catalog is None else catalog
    source = everything if attributes is None else everything.select(attributes)
    if catalog is not None and n <= len(source):
        return source.take(rng.choice(len(source), n, replace=False))
    fits_memory(f"{n:,} services", n * (8 * len(source.attributes) + 5), "Use fewer services or attributes.")

    # Attributes are drawn in one order, so that the order of a file's columns or of weights changes nothing.
    ordered = source.select(sorted(source.attributes))
    if catalog is None:
        columns = [everything.attributes.index(name) for name in ordered.attributes]
        quantiles, spearman = ordered.values, _qws().spearman[np.ix_(columns, columns)]
    else:
        quantiles, spearman = np.quantile(ordered.values, _qws().levels, axis=0), _spearman(ordered.values)
    values = _sample(quantiles, spearman, n, rng)
    order = [ordered.attributes.index(name) for name in source.attributes]
    for first in range(0, n, _CHUNK):
        values[first : first + _CHUNK] = values[first : first + _CHUNK, order]

    real, numbers = np.zeros(n, bool), np.arange(n, dtype=np.int32)
    if catalog is not None:
        # Drawn rows are independent, so scattering the catalog's among them shuffles the whole.
        rows = rng.choice(n, len(source), replace=False)
        numbers += max(len(source._labels), source._numbers.max() + 1)
        values[rows], real[rows], numbers[rows] = source.values, source.real, source._numbers
    return source._with(values=values, real=real, tasks=None, sites=None, _numbers=numbers)
