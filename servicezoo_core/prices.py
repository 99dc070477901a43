"""The Iterative Price Adjustment rule, which the IPA market and the service marketplace share."""

from servicezoo_core.jit import kernel


@kernel
def adjusted_price(price: float, step: float, excess: float, highest: float) -> float:
    """The next price, from 0 to `highest`, when demand exceeds supply by `excess`."""
    return min(max(price + step * excess, 0.0), highest)
