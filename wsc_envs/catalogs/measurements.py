"""Measured response times, for invocations to replay: WS-DREAM's matrices and time slices."""

from typing import Any, Self

import numpy as np

from servicezoo_core.checks import fits_memory, number
from wsc_envs.catalogs.catalog import Catalog

MISSING = -1.0


class Measurements:
    """Response times in seconds, grouped by time slice and service.

    The measurements of `service` in slice `t` are `values[start[g] : start[g + 1]]`, with
    `g = t * n_services + service`. No group is empty: a service or a slice with no measurement at all
    is left out, and a service unmeasured in one slice repeats its last measured slice (or, before
    its first, that one). -1, 0, NaN and infinity mean "not measured".

    Args:
        times: an array [user, service], or [user, service, slice].

    Examples:
        >>> Measurements([[0.2, 1.5, -1], [0.4, -1, 0.8]])
        Measurements(4 of 3 services in 1 slices)
    """

    n_services: int
    n_slices: int
    values: np.ndarray  # float64, all above 0
    start: np.ndarray  # [n_slices * n_services + 1] int64
    service_ids: np.ndarray  # [n_services], each kept service's number in the source
    slice_ids: np.ndarray  # [n_slices], likewise

    def __init__(self, times: Any) -> None:
        array = _floats(times)
        if array.ndim not in (2, 3):
            raise ValueError(f"need an array [user, service] or [user, service, slice], not {array.shape}")
        array = np.atleast_3d(array)
        measured = _measured(array)
        _, services, slices = np.nonzero(measured)
        self._group(services, slices, array[measured])

    @classmethod
    def from_records(cls, services: Any, slices: Any, times: Any) -> Self:
        """From three lists with an entry for each measurement."""
        services, slices, times = _floats(services), _floats(slices), _floats(times)
        if times.ndim != 1 or not services.shape == slices.shape == times.shape:
            raise ValueError("services, slices and times must be flat lists of one length")
        for what, ids in (("service", services), ("slice", slices)):
            if not are_ids(ids).all():
                raise ValueError(
                    f"a {what} must be a whole number from 0, not {ids[are_ids(ids).argmin()]:g}"
                )
        measured = _measured(times)
        measurements = object.__new__(cls)
        measurements._group(
            services[measured].astype(np.int32), slices[measured].astype(np.int32), times[measured]
        )
        return measurements

    def _group(self, services: np.ndarray, slices: np.ndarray, times: np.ndarray) -> None:
        if not len(times):
            raise ValueError("there is no measurement: every value is missing")
        self.service_ids, self.slice_ids = np.unique(services), np.unique(slices)
        shape = self.n_slices, self.n_services = len(self.slice_ids), len(self.service_ids)
        what, remedy = f"{self.n_slices:,} slices of {self.n_services:,} services", "Use fewer slices."
        fits_memory(what, 48 * self.n_slices * self.n_services, remedy)
        group = self.slice_ids.searchsorted(slices) * self.n_services + self.service_ids.searchsorted(
            services
        )
        counts = np.bincount(group, minlength=self.n_slices * self.n_services)
        self._filled = filled = counts.reshape(shape) > 0
        stand_in = np.where(filled, np.arange(self.n_slices)[:, None], filled.argmax(axis=0))
        source = (np.maximum.accumulate(stand_in) * self.n_services + np.arange(self.n_services)).ravel()
        self.start = np.concatenate(([0], counts[source].cumsum()), dtype=np.int64)
        fits_memory(what, 8 * int(self.start[-1]), remedy)
        self.values = times[group.argsort(kind="stable")]
        if not filled.all():
            shift = (counts.cumsum() - counts)[source] - self.start[:-1]
            self.values = self.values[shift.repeat(counts[source]) + np.arange(self.start[-1])]
        self.values.flags.writeable = self.start.flags.writeable = False

    def to_catalog(self, percentile: float | None = None) -> Catalog:
        """A catalog with one `response_time` for each service, in seconds, over all users and slices.

        Args:
            percentile: from 0 to 100, such as 95. By default the mean is taken.

        Returns:
            The services that were measured, each named "service-N" after its number in the source.

        Examples:
            >>> Measurements([[0.25, 1.5], [0.75, -1]]).to_catalog()["response_time"].tolist()
            [0.5, 1.5]
        """
        if percentile is not None and 0 < number("percentile", percentile, 0, 100) < 1:
            raise ValueError(
                f"a percentile is from 0 to 100: for {percentile:.0%}, pass {100 * percentile:g}"
            )
        times = []
        for service, filled in enumerate(self._filled.T):
            groups = np.flatnonzero(filled) * self.n_services + service  # stand-ins would count twice
            own = np.concatenate([self.values[self.start[group] : self.start[group + 1]] for group in groups])
            times.append(own.mean() if percentile is None else np.percentile(own, percentile))
        return Catalog({"response_time (s)": times}, [f"service-{index}" for index in self.service_ids])

    def __repr__(self) -> str:
        return (
            f"Measurements({len(self.values):,} of {self.n_services:,} services in {self.n_slices:,} slices)"
        )


def are_ids(values: np.ndarray) -> np.ndarray:
    """Which values could number a user, a service or a slice."""
    return (values >= 0) & (values < 2**31) & (values == np.floor(values))


def are_impossible(times: np.ndarray) -> np.ndarray:
    """Which values are neither a time nor a mark for a missing one."""
    return (times < 0) & (times != MISSING)


def _floats(values: Any) -> np.ndarray:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"measurements must be an array of numbers: {error}") from None


def _measured(times: np.ndarray) -> np.ndarray:
    impossible = are_impossible(times)
    if impossible.any():
        raise ValueError(f"a response time cannot be {times[impossible][0]:g}; write -1 for a missing one")
    return np.isfinite(times) & (times > 0)
