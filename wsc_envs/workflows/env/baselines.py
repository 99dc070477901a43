"""Rules of a few lines. They see only the candidates view."""

from typing import Any

import numpy as np

from servicezoo_core.policies import BatchPolicy, Observed


class BestUtility(BatchPolicy):
    """Takes the candidate that forgoes the least utility, and ignores the SLA."""

    def __init__(self, game: Any, *, seed: int = 0, episode: int = 0) -> None:
        self.shape = int(game.action_space.n), len(game.candidate_features)
        self.n_bounds = game.candidate_features.index("utility_loss") // 2
        self.n_tasks = max(len(problem.tasks) for problem in game.problems)

    def cost(self, loss: np.ndarray, left: np.ndarray, use: np.ndarray, budgets: np.ndarray) -> np.ndarray:
        """[env, agent, action], from the candidates' features and the budgets [env, agent, 1, bound]."""
        return loss

    def act(self, observed: Observed) -> np.ndarray:
        seen, n, own = observed.observations, self.n_bounds, self.shape[0] * self.shape[1]
        if seen.ndim != 3 or seen.shape[2] != own + 2 * n + 2:
            raise ValueError(
                'this rule reads the candidates view as the env makes it: pass view="candidates"'
            )
        rows = seen[..., :own].reshape(*seen.shape[:2], *self.shape)
        cost = self.cost(
            rows[..., 2 * n], rows[..., :n], rows[..., n : 2 * n], seen[..., None, own : own + n]
        )
        return np.where(observed.masks, cost, np.inf).argmin(axis=-1)  # type: ignore[arg-type]


class WithinBudget(BestUtility):
    """The same, among the candidates that break no bound."""

    def cost(self, loss: np.ndarray, left: np.ndarray, use: np.ndarray, budgets: np.ndarray) -> np.ndarray:
        return loss + 100 * (left < 0).any(axis=-1) - 100 * left.clip(None, 0).sum(axis=-1)


class FairShare(WithinBudget):
    """Also pays for its use of the task's fair share of each budget, and for the budget that it gives up."""

    USE_PRICE, BUDGET_PRICE = 0.15, 0.1  # from a grid, on pools of seed 1000

    def cost(self, loss: np.ndarray, left: np.ndarray, use: np.ndarray, budgets: np.ndarray) -> np.ndarray:
        prices = self.USE_PRICE * use**2 + self.BUDGET_PRICE * self.n_tasks * (budgets - left)
        return super().cost(loss, left, use, budgets) + prices.sum(axis=-1)
