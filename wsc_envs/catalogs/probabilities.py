"""Whether a column of probabilities is in percent or in fractions."""

from wsc_envs.catalogs.catalog import Catalog
from wsc_envs.catalogs.headings import attribute_name

CERTAIN = {"%": 100.0, "fraction": 1.0}  # the value that means "always", by unit


def probability_unit(catalog: Catalog, attribute: str, *, assume_fractions: bool = False) -> str:
    """The unit of a column of probabilities. Ask it of the whole catalog, before any rows are drawn.

    A stated unit decides. Otherwise the column is in percent if every value but 0 is above 1. One
    with values on both sides of 1 is refused, as it may be fractions with a slip or poor percentages.

    Args:
        catalog: the services.
        attribute: the column's name.
        assume_fractions: read a column with no unit and no value above 1 as fractions, rather than refuse it.

    Returns:
        "%" or "fraction". Every value then lies from 0 to `CERTAIN[unit]`.

    Examples:
        >>> probability_unit(Catalog({"availability": [99.5, 80]}), "availability")
        '%'
    """
    name = attribute_name(attribute)
    values, unit = catalog[name], catalog.units[name]

    def shown(row: int) -> str:
        return f"{values[row]:g} for {catalog.name(row)}"

    how = f"Pass --unit {name}=fraction or --unit {name}=%, or units={{{name!r}: ...}}"
    if unit is None:
        above, below = values > 1, (values > 0) & (values <= 1)
        if above.any() and below.any():
            raise ValueError(
                f"{name} is {shown(int(below.argmax()))} and {shown(int(above.argmax()))}, so its unit "
                f"could be fraction or %. {how}, and correct any value that is not in that unit"
            )
        unit = "%" if above.any() else "fraction" if assume_fractions else None
    if unit is None or unit not in CERTAIN:
        raise ValueError(f"{name} is a probability, so its unit must be stated as % or fraction. {how}")
    wrong = (values < 0) | (values > CERTAIN[unit])
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"{name} of {catalog.name(row)} is {values[row]:g}; "
            f"with the unit {unit}, a probability is from 0 to {CERTAIN[unit]:g}"
        )
    return unit
