"""What a learner knows of the env that it trains on: which problem it is, its reward and its clock."""

import functools
import hashlib
import json
from typing import Any

import numpy as np

from agents.adapters.conventions import our_core
from agents.problem_identity import ProblemIdentity
from servicezoo_core.game import OWN_REWARD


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
            return ProblemIdentity.of(self._game)
        if not hasattr(self._spec, "kwargs"):
            return None
        given = [[key, value] for key, value in sorted(self._spec.kwargs.items()) if key != "render_mode"]
        text = json.dumps([self._spec.id, given], skipkeys=True, default=_plain)
        return ProblemIdentity(fingerprint=hashlib.sha256(text.encode()).hexdigest()[:16])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "identity": self.identity, "_game": None, "_frame": None, "_spec": None}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
