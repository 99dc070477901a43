"""The base of the tabular learners, as users see it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from agents.adapters.conventions import our_core
from agents.tabular import checkpoint
from agents.tabular.encoding import NO_MASK
from agents.tabular.greedy import AgentState, GreedyPolicy, locate, row_of
from agents.tabular.observations import UserEncoder
from agents.tabular.tables import Tables
from servicezoo_core.adapters.parallel import split_mask
from servicezoo_core.checks import choice
from servicezoo_core.io.display import html_table
from servicezoo_core.io.files import FilePath

Dicts = Mapping[Any, Any]
Encode = Callable[[Any], Any]


class TabularLearner(Tables):
    """A team of agents that learn tables. One object plays all of an env's agents.

    A subclass has a `name`, a kernel in `advance`, and its settings: a dataclass in `Settings`, or just
    a dict of `defaults`. It gets the other of the two.

    Args:
        env: Any Gymnasium or PettingZoo env with discrete actions. Its spaces shape the tables.
        seed: Of exploration and of ties.
        bins: Cuts a Box observation: a count, or for each number a count or a list of edges. A dict gives
            bins by agent, or by key of a Dict or Tuple space.
        encoder: Maps an observation, without its mask, to numbers or strings, or a tuple or dict of them.
        preset: A named set of settings from `presets`. `"general"` suits other people's envs.
        **settings: The fields of the class's `Settings`. They override the preset.

    Examples:
        >>> import gymnasium, agents
        >>> pole = gymnasium.make("CartPole-v1")
        >>> learner = agents.QLearning(pole, seed=0, bins=[1, 1, 6, [-0.5, 0.5]], preset="general")
        >>> learner.q.shape
        (18, 2)
    """

    def __init_subclass__(cls) -> None:
        if "defaults" in vars(cls):
            cls.Settings = cls.Settings.extended(cls.defaults)
            cls.Settings.__module__, cls.Settings.__qualname__ = (
                cls.__module__,
                f"{cls.__qualname__}.Settings",
            )
        cls.defaults = cls.Settings.defaults()
        shared = list(inspect.signature(Tables.__init__).parameters.values())[1:-1]
        own = [
            inspect.Parameter(name, shared[-1].kind, default=value) for name, value in cls.defaults.items()
        ]
        # `help` and editors then show the real keywords.
        cls.__signature__ = inspect.Signature(shared + own) if cls.__init__ is Tables.__init__ else None  # type: ignore[attr-defined]

    def act(self, observations: Dicts, infos: Dicts | None = None) -> dict[Any, Any]:
        """Choose while exploring.

        Args:
            observations: By agent, for those that must act.
            infos: By agent.

        Returns:
            An action for each of them.
        """
        if type(observations) is not dict and not isinstance(observations, Mapping):
            raise self.encoding.not_by_agent(observations)
        with self.lock:
            # On-policy learners chose in `observe`, to bootstrap from the action that they will play.
            actions = self._step(self._has_chosen, observations, infos or {}).choices(observations)
            self._has_chosen = False
        if observations and not actions:
            raise self.encoding.not_by_agent(observations)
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
        """Learn from the `actions` played since `act`, and what `env.step(actions)` returned."""
        if type(actions) is not dict and not isinstance(actions, Mapping):
            raise self.encoding.not_by_agent(observations)
        with self.lock:
            self._step(False, observations, infos or {}, actions, rewards, terminations, truncations)
            self._has_chosen, self.episode = True, self.provenance.episode_just_played()

    @property
    def policy(self) -> GreedyPolicy:
        """The greedy policy: `policy(observations, infos)` gives the actions by agent.

        Its `episode` is the last of the env's clock that was trained on, at which `evaluate` scores it.
        """
        return GreedyPolicy(self)

    def greedy_actions(self, observations: Dicts, infos: Dicts) -> dict[Any, Any]:
        """What `policy` returns for dicts by agent."""
        team = self._agent_states(observations, infos)
        if getattr(self.config, "ties", None) == "varying":
            stream = self.tie_stream = self.tie_stream or np.random.default_rng([self.seed, 2])
            team = [one._replace(tiebreak=one.tiebreak + int(stream.random() * 2**30)) for one in team]
        chosen = zip((self.encoding.members[one.seat] for one in team), self._greedy(team), strict=True)
        return {member.agent: member.actions.action(column) for member, column in chosen}

    def _agent_states(self, observations: Dicts, infos: Dicts) -> list[AgentState]:
        encoding, by_agent = self.encoding, isinstance(observations, Mapping)
        seats = (
            sorted(encoding.seats[agent] for agent in observations if agent in encoding.seats)
            if by_agent
            else []
        )
        if not by_agent or (observations and not seats):
            raise encoding.not_by_agent(observations)
        team = []
        for seat in seats:
            member = encoding.members[seat]
            seen, info = observations[member.agent], infos.get(member.agent) or {}
            if encoding.needs_mask and "action_mask" not in info and split_mask(seen, info)[1] is None:
                raise ValueError(NO_MASK)
            team.append(locate(self.memory, member, seat, self.seed, seen, info))
        return team

    def q_values(self, observation: Any, agent: Any = None) -> np.ndarray:
        """Look up one state.

        Args:
            observation: One agent's.
            agent: Whose it is; by default, the first agent's.

        Returns:
            A copy of the value of every action.
        """
        if agent is not None and agent not in self.encoding.seats:
            raise ValueError(f"this learner's agents are {list(self.encoding.seats)}, not {agent!r}")
        table, seat = self._own_values(), 0 if agent is None else self.encoding.seats[agent]
        one = locate(self.memory, self.encoding.members[seat], seat, self.seed, observation, None)
        return row_of(table, one, self.memory.setup.plan["initial_value"][0]).copy()

    @property
    def q(self) -> np.ndarray:
        """The values [row, action], read-only. With a table for each agent, their rows follow each other.

        Multi-Sarsa's joint form gives [joint state and action, agent].
        """
        table = self._table().view()
        table.flags.writeable = False
        return table

    @property
    def episodes(self) -> int:
        """The episodes learnt from, which is what schedules count."""
        return int(self.memory.clock["episodes"][0])

    @property
    def messages(self) -> int:
        """How often an agent has told another its action, for fictitious play."""
        return self.memory.clock["messages"].item()

    def describe(self) -> dict[str, Any]:
        """What a result should quote, as JSON values: the form, the reward learnt from, and the settings."""
        return {
            "learner": self.name,
            "form": getattr(self.config, "form", "shared" if self.layout.shared else "independent"),
            "reward_signal": "own_reward" if self.reads_own_reward else self.provenance.reward,
            "seed": self.seed,
            "episodes": self.episodes,
            "settings": self.settings,
        }

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write a checkpoint, from which training continues as if it had never stopped.

        Args:
            path: Of an .npz file.
            overwrite: Whether to replace a file that is there.
        """
        with self.lock:
            header = checkpoint.Header(
                learner=self.name,
                seed=self.seed,
                settings=self.settings,
                bins=checkpoint.plain_bins(self.bins),
                encoder=isinstance(self.encoding.members[0].encoder, UserEncoder),
                spaces=self.encoding.signature,
                capacities=self.layout.capacities(self.memory),
                position=self.position,
                has_chosen=self._has_chosen,
                saw_own_reward=self.provenance.shows_own_reward,
                episode=self.episode,
                problem=self.provenance.identity,
            )
            checkpoint.write(path, header, self.memory, overwrite)

    @classmethod
    def load(cls, path: FilePath, env: Any, *, encoder: Encode | None = None, transfer: bool = False) -> Self:
        """Read a checkpoint of this class, with the arguments of `agents.load`."""
        return load_any({cls.name: cls}, path, env, encoder, transfer)

    def _restore(self, header: checkpoint.Header, arrays: dict[str, np.ndarray], transfer: bool) -> None:
        if self.encoding.signature != header.spaces:
            raise ValueError("it was trained on an env with other agents or spaces")
        here = None if transfer or header.problem is None else self.provenance.identity
        if here is not None and header.problem is not None and not here.matches(header.problem):
            raise ValueError(
                "it was trained on another problem, or with other settings of the env. "
                "Pass transfer=True to use it here all the same."
            )
        checkpoint.check_capacities(self.layout, header.capacities)
        memory = self.layout.allocate(header.capacities, self._extra)
        memory.setup.plan[:] = self.memory.setup.plan
        checkpoint.fill(memory, arrays)
        counts = [member.actions.count for member in self.encoding.members]
        checkpoint.check_contents(memory, self.layout, counts, self.ranges(memory))
        self.refresh(memory)
        self.memory, self._bridge, self._has_chosen = memory, None, header.has_chosen
        self.position, self.episode = header.position, header.episode
        self.provenance.shows_own_reward |= header.saw_own_reward and not self.provenance.has_clock

    def __repr__(self) -> str:
        changed = {name: value for name, value in self.settings.items() if value != self.defaults[name]}
        shown = ", ".join(f"{name}={value!r}" for name, value in {"seed": self.seed, **changed}.items())
        return f"<{type(self).__name__}({shown}): {self.layout.n_agents} agents, {self.episodes:,} episodes>"

    def _repr_html_(self) -> str:
        facts = self.describe()
        facts.update(facts.pop("settings"))
        return html_table(type(self).__name__, ["", "value"], facts.items())


def load_any(
    classes: Mapping[str, Any], path: FilePath, env: Any, encoder: Encode | None, transfer: bool
) -> Any:
    """Read a checkpoint of one of `classes`, which are by name."""
    header, arrays = checkpoint.read(path)
    try:
        if header.encoder != (encoder is not None):
            wanted = "with an encoder; pass the same one" if header.encoder else "without an encoder"
            raise ValueError(f"it was trained {wanted}")
        kind = classes[choice("learner", header.learner, classes)]
        unused = kind.Settings(**header.settings).unused()  # Version 1 let some of these be set.
        settings = {name: value for name, value in header.settings.items() if name not in unused}
        learner = kind(
            env, header.seed, bins=checkpoint.restored_bins(header.bins), encoder=encoder, **settings
        )
        learner._restore(header, arrays, transfer)
    except (KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be loaded: {error}") from None
    core = our_core(env)
    if core is not None and not core.batch.seeded and learner.position is not None:
        # A new env takes up the run's clock, so that `solve` too sees the moment that the learner knows.
        core.reset(seed=learner.position[0], options={"episode": max(learner.position[1] - 1, 0)})
    return learner
