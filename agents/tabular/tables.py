"""The half of a tabular learner that faces its kernel: settings, arrays, and the hooks of a subclass."""

import copy
import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from agents.adapters.conventions import playable
from agents.memory import STATE_POOL, Advance, Memory
from agents.primitives.index import reindex
from agents.primitives.records import Zeros, writable
from agents.tabular.checkpoint import Ranges
from agents.tabular.encoding import TeamEncoding
from agents.tabular.greedy import AgentState, best_action, row_of
from agents.tabular.layout import Layout
from agents.tabular.provenance import Provenance
from agents.tabular.python_bridge import PythonBridge
from agents.tabular.settings import Settings as BaseSettings
from servicezoo_core.checks import choice
from servicezoo_core.streams import checked_seed, new_streams


class NoExtra(NamedTuple):
    nothing: np.ndarray


class Tables:
    """See `TabularLearner`, which adds the methods that users call."""

    name: ClassVar[str]
    Settings: ClassVar[type[BaseSettings]] = BaseSettings
    defaults: ClassVar[dict[str, Any]] = {}
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    blind: ClassVar[bool] = False  # whether observations are ignored
    n_pools = 1  # the tables that grow, each with its count in `Memory.used`
    learns_own_reward = True  # whether `own_reward` changes the reward, and not only where bootstrapping ends

    def __init__(
        self,
        env: Any,
        seed: int | None = None,
        *,
        bins: Any = None,
        encoder: Callable[[Any], Any] | None = None,
        preset: str | None = None,
        **settings: Any,
    ) -> None:
        env = playable(env)
        self.seed, self.bins = checked_seed(seed), bins
        self.encoding = TeamEncoding(env, bins, encoder, self.blind)
        self.config = self._configure(preset, settings)
        self.layout = Layout(self.encoding, self.settings, self.n_pools)
        self.memory = self.layout.allocate(self.layout.first_capacities, self._extra)
        self.memory.streams[:] = new_streams(self.seed)
        self.position: tuple[int, int] | None = None  # the env's seed and next episode, kept by `train`
        self.episode: int | None = None  # the last of a ServiceZoo env's clock that was trained on
        self.tie_stream: np.random.Generator | None = None  # the policy's, if its ties vary
        self.lock = threading.RLock()  # Kernels run without the GIL.
        self._bridge: PythonBridge | None = None
        self._has_chosen = False
        self._follow(env)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, as plain JSON values."""
        return copy.deepcopy(vars(self.config))

    def _configure(self, preset: str | None, given: dict[str, Any]) -> Any:
        for name in given:
            choice(f"{self.name} setting", name, self.defaults)
        base = {} if preset is None else self.presets[choice("preset", preset, self.presets)]
        config = self._resolve(self.Settings(**base | given))
        unused = config.unused()
        for (
            name,
            needed,
        ) in unused.items():  # An ablation of such a setting would only seem to find no effect.
            if name in given and getattr(config, name) != self.defaults[name]:
                raise ValueError(f"{name} has no effect unless {needed}")
        return dataclasses.replace(config, **{name: self.defaults[name] for name in unused})

    def _follow(self, env: Any) -> None:
        """Learn from the reward that the user asked this env for."""
        source = self.provenance = Provenance(env)
        own = getattr(self.config, "own_reward", False)
        until_own_end = own
        if own is None:
            own = source.prefers_own_reward
            # A value outlasts the team's episode if it is the sum of the very steps that are still to come.
            stepwise = ("individual",) if self.learns_own_reward else ("individual", "team")
            until_own_end = own or source.reward in stepwise
        plan = self.memory.setup.plan
        plan["own_reward"], plan["own_done"] = own and self.learns_own_reward, until_own_end

    # What a learner defines.

    @property
    def advance(self) -> Advance:
        """The kernel that learns from the last step and chooses the next."""
        raise NotImplementedError

    def ranges(self, memory: Memory) -> Ranges:
        """The lowest and highest value that a checkpoint may hold in each array of `Memory.extra`."""
        return {}

    def refresh(self, memory: Memory) -> None:
        """Rebuild what follows from the rest of `memory`, after growing or loading."""
        reindex(memory.lookup, memory.used[STATE_POOL])
        memory.values.rows["ties"] = 0

    def _resolve(self, config: Any) -> Any:
        """The settings, with those that depend on the env settled."""
        share = getattr(config, "share_table", False)
        if share and not self.encoding.alike:
            raise ValueError("agents whose spaces differ cannot share a table; pass share_table=False")
        if share is None:
            return dataclasses.replace(
                config, share_table=bool(self.encoding.interchangeable and self.encoding.alike)
            )
        return config

    def _extra(self, zeros: Zeros, capacities: Sequence[int]) -> Any:
        """`Memory.extra`, empty."""
        return NoExtra(np.zeros(0))

    def _table(self) -> np.ndarray:
        """What `q` shows."""
        return self.memory.values.q[: self.memory.used[STATE_POOL]]

    def _own_values(self) -> np.ndarray:
        """The table [row, action] in which `q_values` looks."""
        return self._table()

    def _greedy(self, team: list[AgentState]) -> list[int]:
        """Each agent's best column."""
        return [best_action(row_of(self.memory.values.q, one), one) for one in team]

    # What the training loops use.

    def attach(self, env: Any) -> None:
        """Get ready to train on a `playable` env, which must have the same agents and spaces."""
        self.encoding, self._bridge = self.encoding.for_env(env), None
        self._follow(env)

    @property
    def reads_own_reward(self) -> bool:
        """Whether it learns from `info["own_reward"]`, and not from the env's rewards."""
        return bool(self.provenance.shows_own_reward and self.memory.setup.plan["own_reward"][0])

    def abandon_episode(self) -> None:
        """Forget the step in hand, so that the next one starts an episode."""
        self.memory.seats["acting"] = self.memory.seats["live"] = False

    def grow(self) -> None:
        """Double the pools that are nearly full."""
        memory = self.layout.grown(self.memory, self._extra)
        self.refresh(memory)
        self.memory, self._bridge = memory, None

    def _step(self, reuse: bool, *dicts: Any) -> PythonBridge:
        while True:
            bridge = self._bridge
            if bridge is None:
                bridge = self._bridge = PythonBridge(self.encoding, self.memory, self.advance)
            if bridge.advance(reuse, *dicts):
                if bridge.saw_own_reward:
                    self.provenance.shows_own_reward = True
                return bridge
            self.grow()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_bridge": None, "lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib hands large arrays to its workers as read-only maps of a file.
        vars(self).update(state, memory=writable(state["memory"]), lock=threading.RLock())
