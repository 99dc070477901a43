"""Our learners on envs that we did not write, and on every kind of space."""

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4, simple_v3

import agents

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
LEARNING = [name for name in agents.LEARNERS if name != "random-agent"]
TEAMS = ["multi-sarsa", "multi-q", "joint-q-learning", "prioritized-sweeping"]


def test_on_the_cliff_q_learning_finds_the_shortest_path_and_sarsa_earns_more():
    env, online = gymnasium.make("CliffWalking-v1"), {}
    for learner_class in (agents.Sarsa, agents.QLearning):
        learner = learner_class(env, seed=0, alpha=0.5, gamma=1.0, epsilon=0.1)
        online[learner_class] = agents.train(learner, env, 1000, seed=0).returns[200:].mean()
    assert agents.evaluate(learner, env, 1).mean == {"agent_0": -13}
    assert online[agents.Sarsa] > online[agents.QLearning] + 10


@pytest.mark.parametrize("name", ["sarsa", "q-learning"])
def test_the_general_settings_cross_the_cliff(name):
    env = gymnasium.make("CliffWalking-v1")
    learner = agents.LEARNERS[name](env, seed=0, preset="general")
    agents.train(learner, env, 500, seed=0)
    assert agents.evaluate(learner, env, 1, max_steps=100).mean["agent_0"] >= (
        -13 if name == "q-learning" else -17
    )


@pytest.mark.parametrize(("name", "episodes"), [("q-learning", 4000), ("prioritized-sweeping", 600)])
def test_masked_taxi_is_solved(name, episodes):
    class Strict(gymnasium.Wrapper):
        def __init__(self, env, starts):
            super().__init__(env)
            self.starts = starts

        def reset(self, **options):
            observation, info = super().reset(**options)
            self.starts.append(observation)
            return observation, info

        def step(self, action):
            assert self.unwrapped.action_mask(self.unwrapped.s)[action]
            return super().step(action)

    env = Strict(gymnasium.make(TAXI), [])
    learner = agents.LEARNERS[name](env, seed=0)
    agents.train(learner, env, episodes, seed=0)
    moves = np.array([[outcomes[0] for outcomes in state.values()] for state in env.unwrapped.P.values()])
    best = np.zeros(500)
    for _ in range(30):
        best = (moves[..., 2] + (1 - moves[..., 3]) * best[moves[..., 1].astype(int)]).max(axis=1)
    starts = []
    result = agents.evaluate(learner, Strict(env, starts), 50)
    assert result.returns["agent_0"].tolist() == best[starts].tolist()


def test_the_model_based_learner_crosses_the_slippery_lake():
    env = gymnasium.make("FrozenLake-v1")
    learner = agents.PrioritizedSweeping(env, seed=0)
    agents.train(learner, env, 1000, seed=0)
    assert agents.evaluate(learner, env).mean["agent_0"] > 0.6  # at best 0.74


@pytest.mark.parametrize("kind", ["parallel", "aec"])
@pytest.mark.parametrize("name", TEAMS)
def test_rock_paper_scissors(name, kind):
    env = pettingzoo.make(kind, "classic/rps-v2")
    learner = agents.LEARNERS[name](env, seed=0)
    frame = agents.train(learner, env, 20, seed=0).to_frame(by_agent=True)
    assert frame["steps"].eq(15).all()
    assert frame["return_player_0"].equals(0 - frame["return_player_1"])
    assert frame["return_player_0"].any()
    assert learner.q.any()


@pytest.mark.parametrize("name", TEAMS)
def test_tic_tac_toe_has_no_illegal_move_and_the_losers_reward_reaches_its_last_move(name):
    class Referee(pettingzoo.utils.BaseWrapper):
        def step(self, action):
            assert action is None or self.observe(self.agent_selection)["action_mask"][action]
            super().step(action)

    env = Referee(pettingzoo.make("aec", "classic/tictactoe-v3"))
    learner = agents.LEARNERS[name](env, seed=0)
    frame = agents.train(learner, env, 150, seed=0).to_frame(by_agent=True)
    assert frame["steps"].between(5, 9).all()
    assert set(frame["return_player_1"]) == {-1, 0, 1}
    assert frame["return"].eq(0).all()
    assert learner.q.min() < 0 < learner.q.max()
    assert learner.episodes == 150
    with pytest.raises(ValueError, match="take turns"):
        agents.MultiSarsa(env, form="joint")


def test_a_particles_table_through_bins_is_that_of_plain_q_learning():
    env = simple_v3.parallel_env()
    with pytest.raises(ValueError, match="Pass bins"):
        agents.MultiQ(env)
    with pytest.raises(ValueError, match="Give each number its edges"):
        agents.MultiQ(env, bins=4)
    bins = [[-0.2, 0.2]] * 2 + [[-0.6, -0.2, 0.2, 0.6]] * 2  # velocity, then the way to the landmark
    learner, plain = agents.MultiQ(env, seed=0, bins=bins), np.zeros((3, 3, 5, 5, 5))
    for seed in range(40):
        observations, infos = env.reset(seed=seed)
        while env.agents:
            before, actions = observations["agent_0"], learner.act(observations, infos)
            observations, rewards, terminations, truncations, infos = env.step(actions)
            learner.observe(actions, observations, rewards, terminations, truncations, infos)
            cell, after = (tuple(map(np.digitize, seen, bins)) for seen in (before, observations["agent_0"]))
            target = rewards["agent_0"] + 0.9 * plain[after].max()
            plain[cell][actions["agent_0"]] += 0.6 * (target - plain[cell][actions["agent_0"]])
    assert learner.q == pytest.approx(plain.reshape(-1, 5))


@pytest.mark.parametrize("name", TEAMS)
def test_a_team_of_particles_trains_on_a_table_that_grows(name):
    env = simple_spread_v4.parallel_env()
    learner = agents.LEARNERS[name](env, seed=0, bins=[[-0.3, 0.3]] * 18)
    assert agents.train(learner, env, 6, seed=0).invocations == 6 * 25 * 3
    assert 64 < len(learner.q) <= 6 * 26 * 3


BOX = spaces.Box(-1, 1, (2,))
POINTS = [np.float32([-0.9, 0.9]), np.float32([0.9, -0.9]), np.float32([1, 1])]
OBSERVATIONS = [
    (spaces.Discrete(3, start=-1), [-1, np.array(0), np.int8(1)], {}),
    (spaces.MultiDiscrete([2, 3], start=[5, -1]), [np.array(pair) for pair in ([5, 1], [6, -1], [6, 1])], {}),
    (spaces.MultiBinary([10, 10]), [np.eye(10, k=k, dtype=np.int8) for k in range(3)], {}),
    (spaces.Box(0, 255, (4,), np.uint8), [np.uint8([0, 0, 0, last]) for last in (0, 1, 255)], {}),
    (spaces.Tuple([spaces.Discrete(2), BOX]), [(0, POINTS[0]), (1, POINTS[0]), (1, POINTS[1])], {"bins": 2}),
    (
        spaces.Dict(a=spaces.Discrete(1), b=BOX),
        [{"b": point, "a": 0} for point in POINTS],
        {"bins": {"b": 2}},
    ),
    (BOX, POINTS, {"bins": [[0.0, 0.95], 1]}),
    (BOX, POINTS, {"encoder": lambda point: (point > 0, "side")}),
    (spaces.Text(5), ["a", "b", "ab"], {}),
]


def answers(learner, env):
    return [learner.policy({"agent_0": seen}, {"agent_0": env.info})["agent_0"] for seen in env.questions]


@pytest.mark.parametrize(("space", "questions", "options"), OBSERVATIONS)
@pytest.mark.parametrize("name", LEARNING)
def test_every_kind_of_observation_is_told_apart(quiz, name, space, questions, options):
    env = quiz(space, questions)
    learner = agents.LEARNERS[name](env, seed=0, **options)
    agents.train(learner, env, 150, seed=0)
    assert answers(learner, env) == [0, 1, 2]


@pytest.mark.parametrize(
    ("space", "right", "mask"),
    [
        (spaces.Discrete(3, start=7), [9, 7], np.int8([1, 0, 1])),
        (
            spaces.MultiDiscrete([2, 3], start=[1, -1]),
            [[2, -1], [1, 1]],
            (np.int8([1, 1]), np.int8([1, 0, 1])),
        ),
        (spaces.MultiBinary(2), [[1, 0], [0, 1]], None),
    ],
)
def test_every_kind_of_discrete_action(quiz, space, right, mask):
    env = quiz(spaces.Discrete(2), [0, 1], space, right, {"action_mask": mask})
    learner = agents.QLearning(env, seed=0)
    agents.train(learner, env, 200, seed=0)
    assert np.array(answers(learner, env)).tolist() == right


class Relay(pettingzoo.ParallelEnv):
    """Agent 7 plays steps 0 and 1 and leaves unobserved; agent ("b", 1) joins for steps 1 to 3."""

    def __init__(self):
        self.possible_agents = [7, ("b", 1)]

    def observation_space(self, agent):
        return spaces.Discrete(2 if agent == 7 else 5)

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == 7 else spaces.Discrete(4, start=1)

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, [7]
        return {7: 0}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        self.time += 1
        self.agents = [[7, ("b", 1)], [("b", 1)], [("b", 1)], []][self.time - 1]
        ended = {agent: agent not in self.agents for agent in actions}
        return dict.fromkeys(self.agents, self.time), dict(actions), ended, dict.fromkeys(actions, False), {}


@pytest.mark.parametrize("name", LEARNING)
def test_agents_that_differ_join_and_leave(name):
    env = Relay()
    learner = agents.LEARNERS[name](env, seed=0, gamma=0.0)
    history = agents.train(learner, env, 400, seed=0)
    assert (history.steps, history.invocations, learner.episodes) == (1600, 2000, 400)
    assert learner.policy({7: 0}) == {7: 1}
    assert learner.policy({("b", 1): 3}) == {("b", 1): 4}
    with pytest.raises(ValueError, match="cannot share a table"):
        agents.LEARNERS[name](env, share_table=True)


def test_agents_that_share_a_row_keep_their_own_masks(scripted):
    learner = agents.MultiSarsa(scripted(2, interchangeable=True), seed=0, form="factored")
    infos = {0: {"action_mask": [1, 0]}, 1: {"action_mask": [False, True]}}
    assert all(learner.act({0: 0, 1: 0}, infos) == {0: 0, 1: 1} for _ in range(20))


def test_a_choice_made_for_another_observation_is_not_played(scripted):
    learner = agents.Sarsa(scripted(), seed=0)
    for legal in [0, 1] * 10:
        actions = learner.act({0: 0})
        learner.observe(actions, {0: 1}, {0: 0.0}, {0: False}, {0: False}, {})
        assert learner.act({0: 1}, {0: {"action_mask": np.arange(2) == legal}}) == {0: legal}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"questions": [2]}, "observation 2 is outside its space"),
        ({"questions": [0.5]}, "outside its space"),
        ({"observation_space": spaces.MultiDiscrete([2, 2]), "questions": [[0, -1]]}, "outside its space"),
        ({"observation_space": spaces.MultiDiscrete([2, 2]), "questions": [[0]]}, "outside its space"),
        ({"observation_space": spaces.Sequence(BOX)}, "Pass encoder"),
        ({"action_space": BOX}, "needs discrete actions"),
        ({"info": {"action_mask": [0]}}, "is empty"),
        ({"info": {"action_mask": [1, 1]}}, "needs shape"),
        ({"prize": np.nan}, "one finite number"),
        ({"prize": [1.0, 2.0]}, "one finite number"),
    ],
)
def test_what_cannot_work_is_refused(quiz, arguments, message):
    env = quiz(**{"observation_space": spaces.Discrete(2), "questions": [0], **arguments})
    with pytest.raises(ValueError, match=message):
        agents.train(agents.QLearning(env), env, 3)
