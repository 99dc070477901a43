"""What a run has used, and holding it to its budget."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import agents
from servicezoo_core.adapters.batch import OUTSIDE_SPACE, Batch
from servicezoo_core.game import OWN_DONE, WAITING

UNITS = ("episodes", "invocations", "steps")
DISCOUNT = 0.9  # of the recorded return: the composition paper's, and the same for every learner
_MARK_STREAM = 7


class BudgetSpent(BaseException):
    """Raised in place of a step past the budget. It is no `Exception`, so a learner does not swallow it."""


def marks(budget: int, count: int, seed: int) -> list[int]:
    """The totals at which to evaluate: a random one in each of `count` equal spans of the budget.

    Round totals would keep in step with a periodic change, and see only its calm moments.
    """
    places = np.arange(count) + np.random.default_rng([seed, _MARK_STREAM]).random(count)
    return [min(int(place * budget / count) + 1, budget) for place in places]


@contextlib.contextmanager
def _watched_by(watch: Any) -> Iterator[None]:
    before, Batch.watch = Batch.watch, watch
    try:
        yield
    finally:
        Batch.watch = before


def uncounted() -> contextlib.AbstractContextManager[None]:
    """A block, such as an evaluation, whose steps no budget counts."""
    return _watched_by(None)


class Budget:
    """A run's limit, in one of `UNITS`, and its totals in all of them.

    Attributes:
        used: The total in each unit.
        returns: For each episode of training, the agents' mean return and its discounted form.
        counted_elsewhere: A batch that `counting` leaves out, since `add` will get its history.
    """

    def __init__(self, unit: str, limit: int) -> None:
        self.unit, self.limit = unit, limit
        self.used, self.messages = dict.fromkeys(UNITS, 0), 0
        self.returns: list[np.ndarray] = [np.zeros((0, 2))]
        self.counted_elsewhere: Batch | None = None

    @property
    def spent(self) -> int:
        return self.used[self.unit]

    def add(self, history: agents.History) -> None:
        """Count a call of `agents.train`."""
        self.used = {unit: total + getattr(history, unit) for unit, total in self.used.items()}
        self.messages += history.messages
        self.returns.append(np.column_stack((history.returns, history.discounted_returns)))

    def take(self, steps: int, invocations: int) -> None:
        """Count a step of `steps` envs that is about to be made, or raise `BudgetSpent`."""
        if self.spent + (steps if self.unit == "steps" else 1) > self.limit:
            raise BudgetSpent
        self.used["steps"] += steps
        self.used["invocations"] += invocations

    def counting(
        self, *, returns: bool, shared_clock: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        """A block in which every step of our envs is counted, whoever made them.

        Args:
            returns: Whether their episodes are the run's own, whose returns are recorded.
            shared_clock: Whether a new episode takes the number of those finished in all envs. A batch
                then meets as much of a changing problem as one env would.
        """
        return _watched_by(lambda batch, step: _CountedStep(self, batch, step, returns, shared_clock))


class Returns:
    """The returns so far of each env's episode: plain and discounted."""

    def __init__(self, n_envs: int) -> None:
        self.sums = np.full((n_envs, 2), np.nan)  # unknown for an episode that began before a copy was made

    def add(self, rewards: Any, steps_before: Any) -> None:
        self.sums[steps_before == 0] = 0.0
        self.sums[:, 0] += rewards
        self.sums[:, 1] += rewards * DISCOUNT**steps_before

    def of(self, ended: Any) -> np.ndarray:
        sums = self.sums[ended]
        return sums[~np.isnan(sums[:, 0])]


class _CountedStep:
    def __init__(
        self, budget: Budget, batch: Batch, step: Callable[[], int], returns: bool, shared_clock: bool
    ) -> None:
        self._budget, self._batch, self._step, self._shared_clock = budget, batch, step, shared_clock
        self._returns = Returns(len(batch.actions)) if returns else None
        info = batch.world.info
        self._idle = [getattr(info, key) for key in (OWN_DONE, WAITING) if key in info._fields]

    def __call__(self) -> int:
        budget, frame = self._budget, self._batch.world.frame
        if Batch.watch is None or self._batch is budget.counted_elsewhere:
            return self._step()
        running = ~(frame.terminated | frame.truncated)  # the others only start their next episode
        working = running.repeat(frame.reward.shape[1])
        for idle in self._idle:
            working &= idle.ravel() == 0
        budget.take(int(np.count_nonzero(running)), int(np.count_nonzero(working)))
        steps_before, status = frame.cycles.copy(), self._step()
        if status == OUTSIDE_SPACE:
            return status
        ended = np.flatnonzero(frame.terminated | frame.truncated)
        if self._returns is not None:
            self._returns.add(frame.reward.mean(axis=1), steps_before)
            if len(ended):
                budget.returns.append(self._returns.of(ended))
        if self._shared_clock:
            frame.episode[ended] = budget.used["episodes"] + np.arange(len(ended))
        budget.used["episodes"] += len(ended)
        return status
