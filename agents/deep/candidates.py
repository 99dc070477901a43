"""The candidates view as a set: each candidate's standing among the others, and a memory of each service."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from servicezoo_core.jit import compiled

SET_KEY = "task"  # the agent feature that says which services the candidates are
OUTCOME_PREFIX = "last_"  # of the agent features that report on the last call
SUMMARIES = 3  # of each feature over the set: its mean, its spread, and that of the best candidate


class CandidateView(NamedTuple):
    """The names of an observation's numbers: each candidate's in turn, and then the agent's."""

    candidate_features: tuple[str, ...]
    agent_features: tuple[str, ...]

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> Self | None:
        """From an env's metadata; None in any other view."""
        if not metadata.get("candidate_features"):
            return None
        return cls(tuple(metadata["candidate_features"]), tuple(metadata["agent_features"]))

    @property
    def outcomes(self) -> list[int]:
        """The places of the agent features that `ServiceMemory` keeps; none if it cannot work here."""
        names = self.agent_features if SET_KEY in self.agent_features else ()
        return [place for place, name in enumerate(names) if name.startswith(OUTCOME_PREFIX)]

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether one agent's observation may have this shape, with any number of candidates."""
        width = shape[0] - len(self.agent_features) if len(shape) == 1 else 0
        return width > 0 and width % len(self.candidate_features) == 0

    def split(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[..., candidate, feature], and [..., agent feature]."""
        *sets, width = observations.shape
        end = width - len(self.agent_features)
        return observations[..., :end].reshape(*sets, -1, len(self.candidate_features)), observations[
            ..., end:
        ]


@compiled
def _standings(
    features: np.ndarray, present: np.ndarray, worth: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_sets, n_candidates, width = features.shape
    rows = np.zeros((n_sets, n_candidates, 2 * width + 2), np.float32)
    summary = np.zeros((n_sets, SUMMARIES * width), np.float32)
    mean, scale = np.zeros(width + 1, np.float32), np.zeros(width + 1, np.float32)  # the last is the worth's
    for at in range(n_sets):
        mean[:], scale[:], count = 0, 0, 0
        for one in range(n_candidates):
            if present[at, one]:
                count += 1
                mean[width] += worth[at, one]
                for part in range(width):
                    mean[part] += features[at, one, part]
        for part in range(width + 1):
            mean[part] /= max(count, 1)
        for one in range(n_candidates):
            if present[at, one]:
                scale[width] += (worth[at, one] - mean[width]) ** 2
                for part in range(width):
                    scale[part] += (features[at, one, part] - mean[part]) ** 2
        for part in range(width + 1):
            spread = np.sqrt(scale[part] / max(count, 1))
            scale[part] = 1 / (spread + 1e-3)
            if part < width:
                summary[at, part], summary[at, width + part] = mean[part], spread
        better, rank, previous = 0, 0, np.inf
        for one in order[at]:
            if not present[at, one]:
                continue
            if worth[at, one] < previous:  # equals share a rank
                rank, previous = better, worth[at, one]
            for part in range(width):
                rows[at, one, part] = features[at, one, part]
                rows[at, one, width + part] = (features[at, one, part] - mean[part]) * scale[part]
                if better == 0:
                    summary[at, 2 * width + part] = features[at, one, part]
            rows[at, one, 2 * width] = (worth[at, one] - mean[width]) * scale[width]
            rows[at, one, 2 * width + 1] = 1 - rank / count
            better += 1
    return rows, summary


def standings(
    features: np.ndarray, masks: np.ndarray | None, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Describe each candidate beside the others. Masked candidates and rows of zeros do not count.

    Args:
        features: [..., candidate, feature].
        masks: [..., candidate], if some are illegal.
        weights: [feature], which give each candidate's worth: an estimate of its immediate reward.

    Returns:
        For each candidate, its features, their z-scores in the set, and the z-score and quantile of its
        worth. For each set, `SUMMARIES` numbers for each feature.
    """
    *sets, n_candidates, width = features.shape
    flat = np.ascontiguousarray(features, np.float32).reshape(-1, width)
    present = (np.abs(flat) @ np.ones(width, np.float32) > 0).reshape(-1, n_candidates)
    if masks is not None:
        present &= masks.reshape(present.shape) != 0
    worth = (flat @ weights.astype(np.float32)).reshape(present.shape)
    rows, summary = _standings(flat.reshape(*present.shape, width), present, worth, np.argsort(-worth))
    return rows.reshape(*sets, n_candidates, -1), summary.reshape(*sets, -1)


class ServiceMemory:
    """For each agent and service: whether the agent has called it in this episode, and the mean outcome.

    A call's outcome shows one step later, beside other candidates. This files it under the service.
    """

    def __init__(self, view: CandidateView, observations: np.ndarray) -> None:
        *team, n_candidates, _ = view.split(observations)[0].shape
        self._key, self._outcomes = view.agent_features.index(SET_KEY), view.outcomes
        self._slots: dict[float, int] = {}
        # [env, agent, set, candidate]: the number of calls, and then each outcome's sum
        self._sums = np.zeros((*team, 0, n_candidates, 1 + len(self._outcomes)), np.float32)
        self._team = tuple(np.indices(team))
        self._sets, self._calls = np.zeros(team, np.int64), np.full(team, -1)

    def recall(self, agent_features: np.ndarray) -> np.ndarray:
        """File the last call's outcome, and return [env, agent, candidate, 1 + outcome] for this step."""
        called = self._calls >= 0
        if called.any():
            last = (*(axis[called] for axis in self._team), self._sets[called], self._calls[called])
            self._sums[last] += np.insert(agent_features[called][:, self._outcomes], 0, 1, axis=1)
            self._calls[:] = -1
        keys, places = np.unique(agent_features[..., self._key], return_inverse=True)
        slots = np.array([self._slots.setdefault(key, len(self._slots)) for key in keys.tolist()])
        if missing := len(self._slots) - self._sums.shape[2]:
            self._sums = np.pad(self._sums, [(0, 0), (0, 0), (0, missing), (0, 0), (0, 0)])
        self._sets = slots[places.reshape(called.shape)]
        sums = self._sums[(*self._team, self._sets)]
        return sums / np.maximum(sums[..., :1], 1)

    def note(self, actions: np.ndarray) -> None:
        """The calls made in this step."""
        self._calls = actions.copy()

    def forget(self, envs: np.ndarray) -> None:
        """These envs start a new episode."""
        self._sums[envs], self._calls[envs] = 0, -1
