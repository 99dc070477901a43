"""What a learner knows of the env that it trains on: which problem it is, its reward and its clock."""

import functools
import hashlib
import json
from typing import Any

import numpy as np

from agents.adapters.conventions import our_core
from servicezoo_core import __version__
from servicezoo_core.adapters.batch import Batch
from servicezoo_core.game import OWN_REWARD, Game
from servicezoo_core.io.schema import Schema

_PROBED_EPISODES, _PROBED_ENVS, _PROBED_STEPS = (0, 5000), 32, 64
_GOLDEN = 0.6180339887498949  # its multiples spread evenly over [0, 1)


class ProblemIdentity(Schema):
    """Which problem a checkpoint was trained on.

    A fingerprint sees every number of a problem, but the tables that it hashes may be laid out anew in
    another release. Trajectories stay, so between releases a few of those are compared instead.
    """

    fingerprint: str
    release: str = ""
    probe: list[float] = []  # noqa: RUF012 - pydantic copies it

    def matches(self, other: "ProblemIdentity") -> bool:
        if self.release == other.release or len(self.probe) != len(other.probe):
            return self.fingerprint == other.fingerprint
        return bool(np.allclose(self.probe, other.probe, rtol=1e-9, atol=1e-9))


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


class Provenance:
    """Made from a `playable` env. A copy keeps what it knows, but not the env."""

    def __init__(self, env: Any) -> None:
        core = our_core(env)
        self.reward = str(getattr(env, "metadata", {}).get("reward", "env"))
        self.prefers_own_reward = core is None or core.game.prefers_own_reward
        self.shows_own_reward = core is not None and OWN_REWARD in core.batch.world.info._fields
        self._game: Any = None if core is None else core.game
        self._frame: Any = None if core is None else core.batch.world.frame
        self._spec: Any = getattr(getattr(env, "unwrapped", None), "spec", None)
        self.has_clock = core is not None
        self._moment: tuple[int, int] | None = None
        self.episode_just_played()

    def episode_just_played(self) -> int | None:
        """The env's clock if it has moved since the last call. If not, the learner is playing another env."""
        if self._frame is None:
            return None
        before, self._moment = self._moment, (self._frame.episode.item(), self._frame.cycles.item())
        return None if self._moment == before else self._moment[0]

    @functools.cached_property
    def identity(self) -> ProblemIdentity | None:
        """Of one of our games, or of a Gymnasium id and its arguments. Other envs have none."""
        if self._game is not None:
            return ProblemIdentity(
                fingerprint=self._game.fingerprint(), release=__version__, probe=_probe(self._game)
            )
        if not hasattr(self._spec, "kwargs"):
            return None
        given = [[key, value] for key, value in sorted(self._spec.kwargs.items()) if key != "render_mode"]
        text = json.dumps([self._spec.id, given], skipkeys=True, default=_plain)
        return ProblemIdentity(fingerprint=hashlib.sha256(text.encode()).hexdigest()[:16])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "identity": self.identity, "_game": None, "_frame": None, "_spec": None}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
