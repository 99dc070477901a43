"""The conventions of other people's envs: mask methods, Tuple teams, vector rewards and endless tasks."""

import itertools
import threading

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces

import agents
from agents.tabular.actions import Actions

pytestmark = pytest.mark.filterwarnings("ignore:.*must be a float")  # Gymnasium, on a list of rewards


class Moving(gymnasium.Env):
    """Never ends. One action in three is legal, by a method; an illegal one raises."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def action_masks(self):
        return np.arange(3) == self.place

    def step(self, action):
        assert action == self.place
        self.place = (self.place + 1) % 3
        return self.place, 1.0, False, False, {}


class MovingTeam(pettingzoo.ParallelEnv):
    render_mode = None

    def __init__(self):
        self.possible_agents, self.metadata, self.parts = ["a", "b"], {}, {"a": Moving(), "b": Moving()}

    def observation_space(self, agent):
        return Moving.observation_space

    action_space = observation_space

    def action_masks(self):
        return {agent: part.action_masks() for agent, part in self.parts.items()}

    def reset(self, seed=None, options=None):
        self.agents = ["a", "b"]
        return self.by_agent(part.reset() for part in self.parts.values())

    def step(self, actions):
        return self.by_agent(part.step(actions[agent]) for agent, part in self.parts.items())

    def by_agent(self, results):
        return tuple(dict(zip(self.parts, column, strict=True)) for column in zip(*results, strict=True))


class MovingTurns(pettingzoo.utils.conversions.parallel_to_aec_wrapper):
    def __init__(self):
        super().__init__(MovingTeam())
        self.metadata = {}

    def action_masks(self):
        return self.env.parts[self.agent_selection].action_masks()


ENDLESS = [lambda: gymnasium.wrappers.RecordEpisodeStatistics(Moving()), MovingTeam, MovingTurns]


@pytest.mark.parametrize("make", ENDLESS)
def test_masks_from_a_method_are_obeyed_and_an_endless_task_stops_at_its_budget(make):
    env = make()
    learner = agents.QLearning(env, seed=0)
    history = agents.train(learner, env, 5, seed=0, invocations=1000)
    assert (history.steps, history.cut_off, learner.episodes) == (1000, 1, 1)
    assert learner.q.max() == pytest.approx(1 / (1 - 0.9), rel=0.01)  # The cut is no termination.
    turns = 2 if make is MovingTurns else 1
    assert set(agents.evaluate(learner.policy, env, 2, max_steps=6 * turns).mean.values()) == {6.0}


def test_an_endless_task_needs_no_budget_to_stop():
    learner = agents.RandomAgent(Moving(), seed=0)
    assert agents.train(learner, Moving(), 1).steps == 10_000
    assert agents.train(learner, Moving(), 3, max_steps=7).steps == 21
    assert agents.train(learner, gymnasium.wrappers.TimeLimit(Moving(), 1500), steps=10).steps == 1500


def test_a_loop_that_drops_the_masks_is_refused():
    learner = agents.QLearning(Moving())
    for method in learner.act, learner.policy:
        with pytest.raises(ValueError, match=r"agents\.playable"):
            method({"agent_0": 0}, {})


TWO, THREE = spaces.Discrete(2), spaces.Discrete(3, start=1)


@pytest.mark.parametrize(
    ("space", "mask", "legal"),
    [
        (spaces.MultiDiscrete([2, 2]), [1, 0, 1, 0], [[0, 0]]),
        (spaces.MultiDiscrete([2, 2]), np.array([[0, 1], [1, 0]]), [[0, 1], [1, 0]]),
        (spaces.MultiDiscrete([2, 3]), np.array([0, 1, 1, 0, 1]), [[1, 0], [1, 2]]),
        (spaces.MultiDiscrete([2, 3]), [1, 0, 0, 0, 0, 1], [[0, 0], [1, 2]]),
        (spaces.MultiDiscrete([2, 2]), ([0, 1], [1, 1]), [[1, 0], [1, 1]]),
        (spaces.MultiBinary(2), [1, 1, 0, 1], [[0, 1], [1, 1]]),
        (spaces.MultiBinary(2), np.int8([2, 0]), [[0, 0], [1, 0]]),
        (spaces.Tuple([TWO, THREE]), ([0, 1], None), [(1, 1), (1, 2), (1, 3)]),
        (spaces.Tuple([TWO, THREE]), [0, 1, 0, 0, 1], [(1, 3)]),
        (spaces.Dict(x=TWO, y=THREE), {"y": [0, 1, 0], "x": [1, 0]}, [{"x": 0, "y": 2}]),
    ],
)
def test_masks_of_actions_with_parts(space, mask, legal):
    actions = Actions(space)
    allowed = [actions.action(column) for column in np.flatnonzero(actions.legal(mask))]
    np.testing.assert_equal(allowed, legal)


@pytest.mark.parametrize(
    ("space", "right"),
    [
        (spaces.Tuple([TWO, THREE]), [(1, 3), (0, 2)]),
        (spaces.Dict(x=TWO, y=spaces.Tuple([THREE])), [{"x": 1, "y": (1,)}, {"x": 0, "y": (3,)}]),
    ],
)
def test_one_agent_with_tuple_or_dict_actions(quiz, space, right):
    env = quiz(spaces.Tuple([TWO, TWO]), [(0, 0), (0, 1)], space, right)
    learner = agents.QLearning(env, seed=0)
    agents.train(learner, env, 150, seed=0)
    assert [learner.policy(seen) for seen in env.questions] == right


class Pair(gymnasium.Env):
    """Each agent is paid its action. The first finishes after one step, and the second after two."""

    observation_space = spaces.Tuple([spaces.Box(0, np.inf, (1,))] * 2)
    action_space = spaces.Tuple([TWO, THREE])
    tick = 1

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return (np.float32([0]),) * 2, {"action_mask": [[1, 1], [1, 1, 0]]}

    def step(self, actions):
        self.time += self.tick
        return (np.float32([self.time]),) * 2, list(actions), [True, self.time >= 2], False, {}


def test_tuple_spaces_with_a_list_of_rewards_are_a_team():
    env = Pair()
    learner = agents.QLearning(env, seed=0)
    agents.train(learner, env, 100, seed=0)
    assert agents.evaluate(learner, env, 2).mean == {"agent_0": 1, "agent_1": 2 + 3}
    env.tick = 0.5
    with pytest.raises(ValueError, match="pass bins"):
        agents.train(learner, env, 1)
    env.lock = threading.Lock()
    with pytest.raises(ValueError, match="team=True"):
        agents.playable(env)
    assert agents.playable(env, team=True).possible_agents == ["agent_0", "agent_1"]


def test_level_based_foraging_is_learnt_with_no_glue():
    from lbforaging.foraging import ForagingEnv

    env = ForagingEnv(2, 2, 2, 1, 1, (4, 4), 1, 4, max_episode_steps=6, force_coop=False)
    random = sum(agents.evaluate(agents.RandomAgent(env, seed=0), env, 100).mean.values())
    learner = agents.QLearning(env, seed=0, preset="general")
    agents.train(learner, env, 2000, seed=0)
    assert sum(agents.evaluate(learner, env, 100).mean.values()) > random + 0.2
    assert agents.train(agents.MultiSarsa(env, seed=0), env, 5, seed=0).episodes == 5


@pytest.mark.parametrize(
    ("env_id", "invocations"), [("rware:rware-tiny-2ag-v2", 40), ("minigrid:MiniGrid-Empty-5x5-v0", 20)]
)
def test_rware_and_minigrid_run_as_they_are(env_id, invocations):
    env = gymnasium.make(env_id, max_steps=20)
    learner = agents.MultiSarsa(env, seed=0)
    assert agents.train(learner, env, 1, seed=0).invocations == invocations
    assert len(learner.q) > 3


def test_a_vector_reward_is_weighted_or_refused_with_the_remedy(quiz):
    env = quiz(TWO, [0], prize=np.array([1.0, 10.0]))
    with pytest.raises(ValueError, match="reward_weights"):
        agents.evaluate(lambda observations, infos: {"agent_0": 0}, env)
    env = agents.playable(env, reward_weights=[2, 0.5])
    learner = agents.QLearning(env, alpha=1.0)
    assert agents.train(learner, env, 2).returns.tolist() == [learner.q[0, 0]] * 2 == [7, 7]


def test_an_encoder_may_return_a_dict_in_any_order(scripted, tell):
    orders = itertools.cycle([("a", "b"), ("b", "a")])
    learner = agents.QLearning(
        scripted(), encoder=lambda seen: {key: np.array([seen]) for key in next(orders)}
    )
    tell(learner, [1], [0], [10.0])
    assert [learner.q_values(seen)[0] for seen in (1, 1, 2)] == [6, 6, 0]


def test_a_lone_agents_policy_takes_a_bare_observation(scripted):
    lake = agents.QLearning(gymnasium.make("FrozenLake-v1"), seed=0)
    assert lake.policy(5) == lake.policy({"agent_0": 5})["agent_0"]
    assert lake.policy(5, {"action_mask": [0, 0, 1, 0]}) == 2
    for method in lake.act, agents.QLearning(scripted(2)).policy:
        with pytest.raises(ValueError, match="dict by agent"):
            method(5)
