"""Where services come from: users' catalogs, the copula that extends them, and measured response times."""

from wsc_envs.catalogs.catalog import Catalog
from wsc_envs.catalogs.headings import attribute_name
from wsc_envs.catalogs.measurements import Measurements
from wsc_envs.catalogs.probabilities import CERTAIN, probability_unit
from wsc_envs.catalogs.reading import load_catalog
from wsc_envs.catalogs.synthesis import draw_services
from wsc_envs.catalogs.wsdream import load_measurements

__all__ = [
    "CERTAIN",
    "Catalog",
    "Measurements",
    "attribute_name",
    "draw_services",
    "load_catalog",
    "load_measurements",
    "probability_unit",
]
