"""Playing through the PettingZoo API, for any env and any learner."""

import math
import struct
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pettingzoo

from agents.adapters.conventions import checked_reward, declared_limit, our_core
from agents.training.interface import Counts, Tick
from servicezoo_core.checks import whole
from servicezoo_core.game import OWN_DONE, WAITING

SEEDS = 2**31  # Some envs take no larger seed.
# An episode that the env does not end is truncated: after the first many steps, or the second if the budget
# is spent. An env's own limit raises both.
LONGEST_EPISODE, LONGEST_OVERRUN = 10_000, 1000
_STEPS_PER_TICK = 64
Left = tuple[int, int]  # of the budget: invocations and steps


def _is_working(info: Mapping[str, Any] | None) -> bool:
    return not (info and (info.get(OWN_DONE) or info.get(WAITING)))


class Player:
    """Plays one episode at a time of a `playable` env, with a learner's two methods."""

    def __init__(
        self,
        env: Any,
        act: Callable[..., Any],
        observe: Callable[..., Any],
        discount: float,
        max_steps: int | None,
    ) -> None:
        self._env, self._act, self._observe, self._discount = env, act, observe, discount
        turns = isinstance(env, pettingzoo.AECEnv)
        self.play = self._take_turns if turns else self._move_together
        self.cut_off = 0
        if max_steps is None:
            declared = declared_limit(env) * (len(env.possible_agents) if turns else 1)
            self._longest, self._overrun = max(declared, LONGEST_EPISODE), max(declared, LONGEST_OVERRUN)
        else:
            self._longest = self._overrun = whole("max_steps", max_steps, 1)

    def _is_too_long(self, steps: int, invocations: int, left: Left) -> bool:
        too_long = steps >= self._longest or invocations >= left[0] or steps >= left[1]
        self.cut_off += too_long
        return too_long

    def _move_together(
        self, start: dict[str, Any], returns: dict[Any, float], left: Left
    ) -> tuple[float, int, int]:
        """Adds to `returns`. Gives the discounted sum of all rewards, the steps and the invocations."""
        env, act, observe = self._env, self._act, self._observe
        observations, infos = env.reset(**start)
        discounted, weight, steps, invocations, going = 0.0, 1.0, 0, 0, True
        while going and (agents := env.agents):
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
            steps += 1
            for agent in shown:
                if not (terminations.get(agent) or truncations.get(agent)):
                    break
            else:  # Some envs never empty `agents`.
                going = not shown.keys() >= set(env.agents)
            overran = steps >= self._overrun and going and env.agents
            if overran and self._is_too_long(steps, invocations, left):
                truncations = {agent: not terminations.get(agent) for agent in {**shown, **observations}}
                going = False
            observe(actions, observations, rewards, terminations, truncations, infos)
            for agent, paid in rewards.items():
                if agent in returns:
                    reward = paid if type(paid) in (float, int) else checked_reward(agent, paid)
                    returns[agent] += reward
                    discounted += weight * reward
            weight *= self._discount
        return discounted, steps, invocations

    def _take_turns(
        self, start: dict[str, Any], returns: dict[Any, float], left: Left
    ) -> tuple[float, int, int]:
        """An agent observes the outcome of its action at its next turn, with the rewards in between."""
        env = self._env
        env.reset(**start)
        played: dict[Any, Any] = {}
        weights = dict.fromkeys(returns, 1.0)
        discounted, steps, invocations = 0.0, 0, 0

        def settle(agent: Any, observation: Any, paid: Any, *flags_and_info: Any) -> None:
            nonlocal discounted
            if agent not in returns:
                raise ValueError(f"the env's agent {agent!r} must be in `possible_agents`")
            reward = checked_reward(agent, paid)
            returns[agent] += reward
            discounted += weights[agent] * reward
            if agent in played:
                outcome = played.pop(agent), observation, reward, *flags_and_info
                self._observe(*[{agent: part} for part in outcome])
                weights[agent] *= self._discount

        for agent in env.agent_iter():
            observation, reward, terminated, truncated, info = env.last()
            ended = terminated or truncated
            if steps >= self._overrun and not ended and self._is_too_long(steps, invocations, left):
                settle(agent, observation, reward, False, True, info)
                for other in (other for other in env.agents if other != agent):
                    done, info = env.terminations[other], {"action_mask": None, **env.infos[other]}
                    settle(other, env.observe(other), env._cumulative_rewards[other], done, not done, info)
                break
            settle(agent, observation, reward, terminated, truncated, info)
            if not ended:
                played[agent] = self._act({agent: observation}, {agent: info})[agent]
                steps += 1
                invocations += _is_working(info)
            env.step(played.get(agent))
        return discounted, steps, invocations


class PythonLoop:
    """Trains any learner. With `plain_rewards`, no wrapper may change what one of our envs pays."""

    def __init__(
        self,
        learner: Any,
        env: Any,
        discount: float,
        max_steps: int | None,
        central: bool,
        plain_rewards: bool,
    ) -> None:
        self._learner, self._env = learner, env
        act = (lambda *seen: learner.act(*seen, state=env.state())) if central else learner.act
        self._player = Player(
            env, act, self._observe_plain if plain_rewards else learner.observe, discount, max_steps
        )
        self.finished = 0  # the episodes that the last `play` finished, even if it was interrupted

    @property
    def cut_off(self) -> int:
        return self._player.cut_off

    def play(self, ledger: np.ndarray, budget: Counts, seed: Any, first: int, tick: Tick) -> None:
        """Write episodes from `first` on into `ledger`, until one of them ends with the budget spent."""
        learner, has_clock, agents = self._learner, our_core(self._env) is not None, self._env.possible_agents
        offset = int(np.random.SeedSequence(seed or 0).generate_state(1)[0])
        row, rows = struct.Struct(f"{ledger.shape[1]}d"), ledger.data  # quicker than NumPy
        (episodes, invocations, steps), play = budget, self._player.play  # These count down.
        messages, next_tick, self.finished = getattr(learner, "messages", 0), steps, 0
        for episode in range(episodes):
            start: dict[str, Any] = {}
            if has_clock and not episode:
                start = {"seed": seed, "options": {"episode": first}}
            elif not has_clock and seed is not None:
                # With a seed for each episode, a run can resume without the env's hidden state.
                start = {"seed": (offset + first + episode) % SEEDS}
            returns = dict.fromkeys(agents, 0.0)
            discounted, length, spent = play(start, returns, (invocations, steps))
            before, messages = messages, getattr(learner, "messages", 0)
            row.pack_into(
                rows, episode * row.size, discounted, length, spent, messages - before, *returns.values()
            )
            self.finished, invocations, steps = episode + 1, invocations - spent, steps - length
            if invocations <= 0 or steps <= 0:
                break
            if steps <= next_tick:
                tick(self.finished, budget.invocations - invocations, budget.steps - steps)
                next_tick = steps - _STEPS_PER_TICK

    def _observe_plain(self, actions: Any, observations: Any, rewards: Mapping[Any, Any], *rest: Any) -> None:
        unchanged = self._env.unwrapped.batch.world.frame.reward[0].tolist()
        if not all(map(partial(math.isclose, rel_tol=1e-6, abs_tol=1e-6), rewards.values(), unchanged)):
            raise ValueError(
                'a wrapper changes the rewards, but this learner reads info["own_reward"]. '
                "Make the learner with own_reward=False."
            )
        self._learner.observe(actions, observations, rewards, *rest)
