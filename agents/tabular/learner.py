"""The interface that `train` needs, and the base of the tabular learners."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from agents.memory import STATE_POOL, Advance, Memory
from agents.tabular import checkpoint
from agents.tabular.encoding import Roster
from agents.tabular.index import Index, find, reindex
from agents.tabular.layout import Layout
from agents.tabular.python_bridge import Dialogue, legal_columns
from agents.tabular.records import Zeros
from agents.tabular.settings import checked_settings
from servicezoo_core.adapters.parallel import split_mask
from servicezoo_core.io.display import html_table
from servicezoo_core.io.files import FilePath
from servicezoo_core.jit import compiled
from servicezoo_core.streams import checked_seed, keyed, new_streams

Dicts = Mapping[Any, Any]
Ranges = dict[str, tuple[Any, Any]]


@runtime_checkable
class Learner(Protocol):
    """Anything with these two methods can be trained. Every argument is a dict by agent."""

    def act(self, observations: Dicts, infos: Dicts) -> Dicts:
        """An exploring action for each agent in `observations`."""

    def observe(
        self,
        actions: Dicts,
        observations: Dicts,
        rewards: Dicts,
        terminations: Dicts,
        truncations: Dicts,
        infos: Dicts,
    ) -> None:
        """Learn from `actions` and what `env.step(actions)` returned."""


class Situation(NamedTuple):
    """One agent, as the greedy policy finds it."""

    seat: int
    state: int
    row: int  # -1 in a state that training never met
    legal: np.ndarray  # [action] bool
    waiting: bool


class NoExtra(NamedTuple):
    nothing: np.ndarray


@compiled
def _sparse_row(index: Index, state: int, table: int) -> int:
    return find(index, keyed(state, table))


class TabularLearner:
    """A team of agents that learn tables, for the spaces of `env`.

    `bins` cuts a Box observation: a count, or for each number a count or a list of edges.
    `encoder` maps an observation, without its mask, to an int, a string or a tuple of them.
    The other keywords are the class's `defaults`.
    """

    name: ClassVar[str]
    defaults: ClassVar[dict[str, Any]]
    blind: ClassVar[bool] = False  # whether observations are ignored
    n_pools = 1

    def __init__(
        self,
        env: Any,
        seed: int | None = None,
        *,
        bins: Any = None,
        encoder: Callable[[Any], Any] | None = None,
        **settings: Any,
    ) -> None:
        self.seed = checked_seed(seed)
        self.bins = bins
        self.roster = Roster(env, bins, encoder, self.blind)
        self._settings = checked_settings(self.name, self.defaults, settings)
        self._resolve(self._settings)
        self.layout = Layout(self.roster, self._settings, self.n_pools)
        self.memory = self.allocate(self.layout.first_capacities)
        self.memory.streams[:] = new_streams(self.seed)
        self.position: tuple[int, int] | None = None  # the env's seed and next episode, kept by `train`
        self.saw_own_reward = False
        self._dialogue: Dialogue | None = None
        self.has_chosen = False
        self.note_env(env)

    # What a learner defines.

    @property
    def advance(self) -> Advance:
        """The kernel that learns from the last step and chooses the next."""
        raise NotImplementedError

    def _resolve(self, settings: dict[str, Any]) -> None:
        """Settle the settings that depend on the env."""
        if settings.get("share_table", False) is None:
            declared = self.roster.metadata.get("interchangeable_agents", False)
            settings["share_table"] = bool(declared and self.roster.alike)
        if settings.get("share_table") and not self.roster.alike:
            raise ValueError("agents whose spaces differ cannot share a table; pass share_table=False")

    def _extra(self, zeros: Zeros, capacities: Sequence[int]) -> Any:
        """`Memory.extra`, empty."""
        return NoExtra(np.zeros(0))

    def ranges(self, memory: Memory) -> Ranges:
        """The lowest and highest value that a checkpoint may hold in each array of `Memory.extra`."""
        return {}

    def refresh(self, memory: Memory) -> None:
        """Rebuild what follows from the rest of `memory`, after growing or loading."""
        reindex(memory.lookup, memory.used[STATE_POOL])
        memory.values.rows["ties"] = 0

    def _greedy(self, team: list[Situation]) -> list[int]:
        return [self._best(self._row_of(self.memory.values.q, one), one) for one in team]

    # The interface.

    def act(self, observations: Dicts, infos: Dicts | None = None) -> dict[Any, Any]:
        """An exploring action for each agent in `observations`."""
        # On-policy learners chose in `observe`, to bootstrap from the action that they will play.
        dialogue = self._tell(self.has_chosen, observations, infos or {})
        self.has_chosen = False
        actions = dialogue.choices(observations)
        if not actions:
            self._team(observations, {})  # raises, unless there is simply nobody to act
        return actions

    def observe(
        self,
        actions: Dicts,
        observations: Dicts,
        rewards: Dicts,
        terminations: Dicts,
        truncations: Dicts,
        infos: Dicts | None = None,
    ) -> None:
        """Learn from the actions played since `act`, and what `env.step(actions)` returned."""
        self._tell(False, observations, infos or {}, actions, rewards, terminations, truncations)
        self.has_chosen = True

    def policy(self, observations: Dicts, infos: Dicts | None = None) -> dict[Any, Any]:
        """The greedy actions under what has been learnt so far. Calling it never changes training."""
        team = self._team(observations, infos or {})
        members = [self.roster.members[one.seat] for one in team]
        columns = zip(members, self._greedy(team), strict=True)
        return {member.agent: member.actions.action(column) for member, column in columns}

    def q_values(self, observation: Any, agent: Any = None) -> np.ndarray:
        """A copy of the values of every action at one observation, for `agent` or the first."""
        agents = [member.agent for member in self.roster.members]
        if agent is not None and agent not in agents:
            raise ValueError(f"this learner's agents are {agents}, not {agent!r}")
        seat = 0 if agent is None else agents.index(agent)
        return self._row_of(self.q, self._situation(seat, observation, None)).copy()

    @property
    def q(self) -> np.ndarray:
        """The values, [row, action], read-only. With a table for each agent, their rows follow each other."""
        table = self.memory.values.q[: self.memory.used[STATE_POOL]]
        table.flags.writeable = False
        return table

    @property
    def settings(self) -> dict[str, Any]:
        return copy.deepcopy(self._settings)

    @property
    def episodes(self) -> int:
        """The episodes learnt from, which is what schedules count."""
        return int(self.memory.clock["episodes"][0])

    @property
    def messages(self) -> int:
        """How often an agent has told another its action, for fictitious play."""
        return int(self.memory.clock["messages"][0])

    def describe(self) -> dict[str, Any]:
        """What a result should quote, as plain JSON values."""
        own = self.saw_own_reward and self.memory.setup.plan["own_reward"][0]
        return {
            "learner": self.name,
            "form": self._settings.get("form", "shared" if self.layout.shared else "independent"),
            "reward_signal": "own_reward" if own else str(self.roster.metadata.get("reward", "env")),
            "seed": self.seed,
            "episodes": self.episodes,
            "settings": self.settings,
        }

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write a checkpoint, from which training continues as if it had never stopped."""
        checkpoint.save(self, path, overwrite)

    @classmethod
    def load(cls, path: FilePath, env: Any, *, encoder: Callable[[Any], Any] | None = None) -> Self:
        """Read a checkpoint of this class. An encoder is not saved, so pass it again."""
        return checkpoint.load(path, env, encoder, {cls.name: cls})

    # What the training loops use.

    def note_env(self, env: Any) -> None:
        """Find out whether one of our envs shows `own_reward`; another's shows it at the first step."""
        batch = getattr(getattr(env, "unwrapped", None), "batch", None)
        if hasattr(batch, "world"):
            self.saw_own_reward = "own_reward" in batch.world.info._fields  # type: ignore[union-attr]

    def abandon_episode(self) -> None:
        self.memory.seats["acting"] = self.memory.seats["live"] = False

    def grow(self) -> None:
        """Double the pools that are nearly full."""
        old = self.memory
        full = old.used > old.setup.limits
        new = self.allocate(
            [size * 2 if twice else size for size, twice in zip(self.capacities, full, strict=True)]
        )
        targets = checkpoint.changing_arrays(new)
        for path, array in checkpoint.changing_arrays(old).items():
            targets[path][: len(array)] = array
        self.refresh(new)
        self.memory = new

    @property
    def capacities(self) -> list[int]:
        later = self.memory.setup.limits[1:] + self.layout.n_agents
        return [len(self.memory.values.q), *later.tolist()]

    def allocate(self, capacities: Sequence[int]) -> Memory:
        return self.layout.allocate(capacities, self._extra)

    def _tell(self, reuse: bool, *dicts: Dicts) -> Dialogue:
        while True:
            dialogue = self._dialogue
            if dialogue is None or dialogue.memory is not self.memory:
                dialogue = self._dialogue = Dialogue(self.roster, self.memory, self.advance)
            if dialogue.tell(reuse, *dicts):
                self.saw_own_reward = dialogue.saw_own_reward
                return dialogue
            self.grow()

    def _team(self, observations: Dicts, infos: Dicts) -> list[Situation]:
        agents = [member.agent for member in self.roster.members]
        seated = [(seat, agent) for seat, agent in enumerate(agents) if agent in observations]
        if observations and not seated:
            raise ValueError(f"observations must be a dict by agent, and this learner's agents are {agents}")
        return [self._situation(seat, observations[agent], infos.get(agent)) for seat, agent in seated]

    def _situation(self, seat: int, observation: Any, info: Dicts | None) -> Situation:
        member, (table, first_row) = self.roster.members[seat], self.layout.places[seat].item()
        observation, mask = split_mask(observation, info)
        state = member.encoder.encode(observation)
        row = first_row + state if self.layout.dense else _sparse_row(self.memory.lookup, state, table)
        legal = np.ones(member.actions.count, bool) if mask is None else legal_columns(member, mask)
        waiting = bool(info and info.get("own_done") and self._settings.get("own_reward"))
        return Situation(seat, state, row, legal, waiting)

    @staticmethod
    def _row_of(table: np.ndarray, one: Situation) -> np.ndarray:
        return table[one.row, : len(one.legal)] if one.row >= 0 else np.zeros(len(one.legal))

    def _best(self, values: np.ndarray, one: Situation) -> int:
        """The best legal column. Ties fall the same way each time, but favour no action."""
        values = np.where(one.legal, values, -np.inf)
        ties = np.flatnonzero((values == values.max()) & one.legal)
        return int(ties[hash((self.seed, one.seat, one.state)) % 1_000_003 % len(ties)])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_dialogue": None}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings.items())
        return f"{type(self).__name__}({settings})"

    def _repr_html_(self) -> str:
        facts = self.describe()
        facts.update(facts.pop("settings"))
        return html_table(type(self).__name__, ["", "value"], facts.items())
