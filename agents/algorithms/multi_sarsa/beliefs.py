"""What the two forms of Multi-Sarsa share of fictitious play."""

import numpy as np

from servicezoo_core.jit import kernel, record
from servicezoo_core.streams import below

BELIEFS = record(fictitious_play=bool, counts=bool, off_policy=bool, samples=np.int64)


@kernel
def is_sampled(wanted: int, left: int, streams: np.ndarray) -> bool:
    """Whether to take the next of `left` remembered plays, so that `wanted` are drawn without replacement."""
    return wanted >= left or (wanted > 0 and below(streams, 0, left) < wanted)
