"""Training through the PettingZoo API, for any env and any learner."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pettingzoo

from agents.tabular.learner import Learner, TabularLearner
from servicezoo_core.adapters.base import Adapter

_SEEDS = 2**31  # Some envs take no larger seed.


def _is_working(info: Mapping[str, Any] | None) -> bool:
    return not (info and (info.get("own_done") or info.get("waiting")))


class PythonLoop:
    def __init__(self, learner: Learner, env: Any, discount: float) -> None:
        self._learner, self._env, self._discount = learner, env, discount
        self._episode = self._take_turns if isinstance(env, pettingzoo.AECEnv) else self._move_together
        self._has_clock = isinstance(getattr(env, "unwrapped", None), Adapter)
        ours = self._has_clock and isinstance(learner, TabularLearner)
        self._reads_own_reward = ours and learner.describe()["reward_signal"] == "own_reward"  # type: ignore[attr-defined]
        self.finished = 0  # the episodes that the last `play` finished, even if it was interrupted

    def play(
        self, ledger: np.ndarray, invocations: int, seed: Any, first: int, tick: Callable[[], None]
    ) -> None:
        """Fill `ledger` with episodes from `first` on, unless `invocations` run out sooner."""
        self.finished = 0
        learner = self._learner
        offset = int(np.random.SeedSequence(seed or 0).generate_state(1)[0])
        messages = getattr(learner, "messages", 0)
        while self.finished < len(ledger) and invocations > 0:
            start: dict[str, Any] = {}
            if self._has_clock and not self.finished:
                start = {"seed": seed, "options": {"episode": first}}
            elif not self._has_clock and seed is not None:
                # With a seed for each episode, a run can resume without the env's hidden state.
                start = {"seed": (offset + first + self.finished) % _SEEDS}
            returns = dict.fromkeys(self._env.possible_agents, 0.0)
            discounted, steps, spent = self._episode(start, returns)
            before, messages = messages, getattr(learner, "messages", 0)
            ledger[self.finished] = discounted, steps, spent, messages - before, *returns.values()
            invocations -= spent
            self.finished += 1
            tick()

    def _move_together(self, start: dict[str, Any], returns: dict[Any, float]) -> tuple[float, int, int]:
        env, act, observe = self._env, self._learner.act, self._learner.observe
        observations, infos = env.reset(**start)
        discounted, weight, steps, invocations = 0.0, 1.0, 0, 0
        while agents := env.agents:
            shown = {}
            for agent in agents:
                if agent not in returns or agent not in observations:
                    raise ValueError(
                        f"the env's agent {agent!r} must be in `possible_agents` and be observed"
                    )
                shown[agent] = observations[agent]
                invocations += _is_working(infos.get(agent))
            actions = act(shown, infos)
            observations, rewards, terminations, truncations, infos = env.step(actions)
            if self._reads_own_reward:
                self._require_plain(rewards)
            observe(actions, observations, rewards, terminations, truncations, infos)
            going = False
            for agent in shown:
                going = going or not (terminations.get(agent) or truncations.get(agent))
            for agent, reward in rewards.items():
                if agent in returns:
                    returns[agent] += float(reward)
                    discounted += weight * float(reward)
            weight *= self._discount
            steps += 1
            if not going and all(agent in shown for agent in env.agents):
                break  # Some envs never empty `agents`.
        return discounted, steps, invocations

    def _require_plain(self, rewards: Mapping[Any, Any]) -> None:
        unchanged = self._env.unwrapped.batch.world.frame.reward[0].tolist()
        if not all(map(partial(math.isclose, rel_tol=1e-6, abs_tol=1e-6), rewards.values(), unchanged)):
            raise ValueError(
                'a wrapper changes the rewards, but this learner reads info["own_reward"]. '
                "Make the learner with own_reward=False."
            )

    def _take_turns(self, start: dict[str, Any], returns: dict[Any, float]) -> tuple[float, int, int]:
        """An agent observes the outcome of its action at its next turn, with the rewards in between."""
        env, learner = self._env, self._learner
        env.reset(**start)
        played: dict[Any, Any] = {}
        weights = dict.fromkeys(returns, 1.0)
        discounted, steps, invocations = 0.0, 0, 0
        for agent in env.agent_iter():
            if agent not in returns:
                raise ValueError(f"the env's agent {agent!r} must be in `possible_agents`")
            observation, reward, terminated, truncated, info = env.last()
            returns[agent] += float(reward)
            discounted += weights[agent] * float(reward)
            if agent in played:
                outcome = played.pop(agent), observation, reward, terminated, truncated, info
                learner.observe(*({agent: part} for part in outcome))
                weights[agent] *= self._discount
            if not (terminated or truncated):
                played[agent] = learner.act({agent: observation}, {agent: info})[agent]
                steps += 1
                invocations += _is_working(info)
            env.step(played.get(agent))
        return discounted, steps, invocations
