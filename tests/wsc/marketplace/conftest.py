import pathlib

import pytest


@pytest.fixture
def stored():
    """Three clients, with latency weights 1, 0.5 and 2. Scaled latencies: pay 1, 0.5, 0.25; ship 0, 0.75."""
    return pathlib.Path(__file__).parent / "data" / "marketplace-v1.json"
