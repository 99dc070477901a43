"""Telling problems apart, in a way that holds in another release and on another machine."""

import hashlib
from typing import Self

import numpy as np

from servicezoo_core import __version__
from servicezoo_core.adapters.batch import Batch
from servicezoo_core.game import Game
from servicezoo_core.io.schema import Schema

_PROBED_EPISODES, _PROBED_ENVS, _PROBED_STEPS = (0, 5000), 32, 64
_GOLDEN = 0.6180339887498949  # its multiples spread evenly over [0, 1)


class ProblemIdentity(Schema):
    """Which problem a checkpoint was trained on.

    A fingerprint sees every number of a problem, but the tables that it hashes may be laid out anew in
    another release, and their last bits depend on the processor. Trajectories stay, up to rounding, so
    between releases or processors a few of those are compared instead.
    """

    fingerprint: str
    release: str = ""  # with a hash of how the machine rounds
    probe: list[float] = []  # noqa: RUF012 - pydantic copies it

    @classmethod
    def of(cls, game: Game) -> Self:
        """The identity of `game`'s problem."""
        return cls(fingerprint=game.fingerprint(), release=f"{__version__}+{_rounding()}", probe=_probe(game))

    def matches(self, other: "ProblemIdentity") -> bool:
        """Whether `other` is of the same problem."""
        if self.release == other.release or len(self.probe) != len(other.probe):
            return self.fingerprint == other.fingerprint
        return bool(np.allclose(self.probe, other.probe, rtol=1e-9, atol=1e-9))


def _rounding() -> str:
    """NumPy takes its logarithms and exponentials from the C library, or with AVX-512 from its own code."""
    values = np.arange(1, 4097) * _GOLDEN / 100
    results = np.array([np.log(values), np.log1p(values), np.exp(-values)])
    return hashlib.sha256(results.tobytes()).hexdigest()[:8]


def _probe(game: Game) -> list[float]:
    """Weighted sums of the rewards and observations that some fixed actions meet."""
    batch, space, sums = Batch(game, _PROBED_ENVS), game.action_space, []
    frame, places = batch.world.frame, np.arange(batch.actions.size).reshape(batch.actions.shape)
    low, high = (0, space.n) if batch.discrete else (space.low, space.high)  # type: ignore[attr-defined]
    watch, Batch.watch = Batch.watch, None  # These steps are no training, so a sweep must not count them.
    try:
        step_batch = batch.step
    finally:
        Batch.watch = watch
    for episode in _PROBED_EPISODES:
        batch.reset(0, {"episode": episode})
        rewards = observations = 0.0
        for step in range(_PROBED_STEPS):
            fractions = (places + 1) * (step + 1) * _GOLDEN % 1
            batch.actions[...] = low + fractions * (high - low)
            step_batch()
            weights = 1 + fractions.reshape(*frame.reward.shape, -1)[..., 0]
            rewards += float((weights * frame.reward).sum())
            observations += float((weights * frame.observation.sum(axis=2)).sum())
        sums += [rewards, observations]
    return sums
