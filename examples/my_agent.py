"""An agent for the suite. In this folder: servicezoo suite my_agent:MyAgent --quick"""

import numpy as np
from gymnasium.spaces import flatdim

import wsc_envs


class MyAgent(wsc_envs.BatchPolicy):
    """Learns what each action pays at once: in a table, or from the action's features."""

    def __init__(self, env, seed, alpha=0.1):
        self.rng, self.alpha = np.random.default_rng(seed), alpha
        self.width = len(env.metadata.get("candidate_features", ()))  # 0 in the index view

    def features(self, seen):  # [env, agent, action, feature]
        return seen[..., : self.n_actions * self.width].reshape(*seen.shape[:2], -1, self.width)

    def row(self, seen):  # where agents must act differently, an id follows the state
        return np.arange(seen.shape[1]), np.atleast_3d(seen)[..., 0]

    def values(self, seen):  # [env, agent, action]
        return self.features(seen) @ self.weights if self.width else self.weights[self.row(seen)]

    def act(self, observed):
        return np.where(observed.masks, self.values(observed.observations), -np.inf).argmax(axis=-1)

    def train(self, envs, budget, report):
        seen, _ = envs.reset()
        self.n_actions, at = envs.agent_action_space.n, tuple(np.indices(seen.shape[:2]))
        table = seen.shape[1], flatdim(envs.agent_observation_space), self.n_actions
        self.weights = np.zeros(self.width or table)
        for epsilon in np.linspace(1, 0, budget // envs.num_envs):
            values, explores = self.values(seen), self.rng.random((*seen.shape[:2], 1)) < epsilon
            scores = np.where(explores, self.rng.random(values.shape), values)
            actions = np.where(envs.action_masks(), scores, -np.inf).argmax(axis=-1)
            following, rewards, *_ = envs.step(actions)
            error = rewards - values[*at, actions]
            if self.width:
                taken = self.features(seen)[*at, actions].reshape(-1, self.width)
                self.weights += self.alpha * np.linalg.lstsq(taken, error.ravel(), rcond=1e-3)[0]
            else:
                self.weights[*self.row(seen), actions] += self.alpha * error
            seen = following
            report(self)  # scored only when an evaluation is due
