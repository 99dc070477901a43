"""Each learner's update and choice, on values worked by hand."""

import collections
import math

import numpy as np
import pytest

import agents

GREEDY = {"exploration": "epsilon-greedy", "epsilon": 0.0}


def test_q_learning_bootstraps_from_the_best_action(scripted, tell):
    learner = agents.QLearning(scripted(), seed=0)
    tell(learner, [1], [1], [10.0])
    tell(learner, [0], [0], [1.0], [1])
    assert learner.q == pytest.approx(np.array([[0.6 * (1 + 0.9 * 6), 0], [0, 6], [0, 0]]))


@pytest.mark.parametrize("seed", range(4))
def test_sarsa_bootstraps_from_the_action_that_it_then_plays(scripted, tell, seed):
    learner = agents.Sarsa(scripted(), seed=seed, epsilon=1.0)
    tell(learner, [1], [0], [-5.0])
    tell(learner, [1], [1], [10.0])
    (played,) = tell(learner, [0], [0], [1.0], [1])
    assert learner.q_values(0)[0] == pytest.approx(0.6 * (1 + 0.9 * [-3, 6][played]))


@pytest.mark.parametrize("name", ["q-learning", "sarsa", "multi-sarsa", "multi-q", "prioritized-sweeping"])
def test_truncation_is_bootstrapped_and_termination_is_not(scripted, tell, name):
    settings = {} if name == "prioritized-sweeping" else {"alpha": 1.0, **GREEDY}
    learner = agents.LEARNERS[name](scripted(), seed=0, gamma=0.5, **settings)
    tell(learner, [1], [1], [8.0])
    tell(learner, [0], [0], [1.0], [1], truncated=True)
    learner.act({0: 0})
    learner.observe({0: 1}, {0: 1}, {0: 1.0}, {0: True}, {0: False}, {})
    assert learner.q_values(0).tolist() == [5.0, 1.0]
    assert learner.episodes == 3


def test_a_masked_action_is_not_bootstrapped_from(scripted, tell):
    learner = agents.QLearning(scripted(), seed=0, alpha=1.0, gamma=1.0)
    tell(learner, [1], [0], [-2.0])
    learner.act({0: 0})
    learner.observe({0: 0}, {0: 1}, {0: 0.0}, {0: False}, {0: False}, {0: {"action_mask": [1, 0]}})
    assert learner.q_values(0)[0] == -2.0


@pytest.mark.parametrize(("own_reward", "expected"), [(True, [1 + 8, 1]), (False, [100, 100])])
def test_the_teams_end_is_not_an_agents_own(scripted, tell, own_reward, expected):
    learner = agents.QLearning(scripted(), seed=0, alpha=1.0, gamma=1.0, own_reward=own_reward)
    tell(learner, [1], [1], [8.0])
    for action, own_done in enumerate([False, True]):
        learner.act({0: 0})
        info = {"own_reward": 1.0, "own_done": own_done}
        learner.observe({0: action}, {0: 1}, {0: 100.0}, {0: True}, {0: False}, {0: info})
    assert learner.q_values(0).tolist() == expected
    assert learner.describe()["reward_signal"] == ("own_reward" if own_reward else "env")


@pytest.mark.parametrize("learner_class", [agents.MultiSarsa, agents.MultiQ])
def test_eq_7(scripted, tell, learner_class):
    team = learner_class(scripted(2), seed=0, **GREEDY)
    assert team.form == "joint"
    tell(team, [1, 2], [1, 0], [10.0, 10.0])
    assert tell(team, [0, 0], [0, 1], [2.0, 2.0], [1, 2]) == [1, 0]
    first = 0.6 * (2 + 0.9 * 6)
    assert team.joint_values({0: 0, 1: 0})[0, 1] == pytest.approx([first, first])
    tell(team, [0, 0], [0, 1], [3.0, 3.0], [1, 2])
    assert team.joint_values({0: 0, 1: 0})[0, 1][0] == pytest.approx(0.4 * first + 0.6 * (3 + 0.9 * 6))
    assert team.joint_values({0: 2, 1: 1}) == {}
    assert team.messages == 6


@pytest.mark.parametrize("form", ["joint", "factored"])
def test_multi_q_ignores_the_exploring_action_and_multi_sarsa_does_not(scripted, tell, form):
    learnt = collections.defaultdict(set)
    for learner_class in (agents.MultiSarsa, agents.MultiQ):
        team = learner_class(scripted(2), seed=0, form=form, alpha=1.0, gamma=1.0, temperature=1e6)
        tell(team, [1, 2], [1, 0], [4.0, 4.0])
        for _ in range(30):
            tell(team, [0, 1], [0, 0], [0.0, 0.0], [1, 2])
            value = team.joint_values({0: 0, 1: 1})[0, 0][0] if form == "joint" else team.q_values(0)[0]
            learnt[learner_class].add(value)
    assert learnt == {agents.MultiSarsa: {0.0, 4.0}, agents.MultiQ: {4.0}}


def share_of_action_1(team, count=20_000, n_agents=2):
    return np.mean([team.act(dict.fromkeys(range(n_agents), 0))[0] for _ in range(count)])


def logistic(gap):
    return 1 / (1 + math.exp(-gap))


# The other agent plays 0, 0, 1, 1, 1. Against its 0 our actions pay 4 and 0; against its 1, 0 and 6.
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"memory": 4, "samples": 4}, logistic((6 * 3 / 4 - 4 * 1 / 4) / 2)),  # Eq. 10 on the last four
        ({"memory": 4, "samples": 2}, (logistic(6 / 2) + logistic((3 - 2) / 2)) / 2),  # two of those four
        ({"beliefs": "counts"}, logistic((6 * 3 / 5 - 4 * 2 / 5) / 2)),  # Eq. 9
        ({"fictitious_play": False}, logistic((3 - 2) / 2)),
    ],
)
def test_eqs_9_10_and_11(scripted, tell, settings, expected):
    team = agents.MultiSarsa(scripted(2), seed=0, alpha=1.0, temperature=64.0, cooling=0.5, **settings)
    for joint, payoff in [([0, 0], 4.0), ([1, 0], 0.0), ([0, 1], 0.0), ([1, 1], 6.0), ([1, 1], 6.0)]:
        tell(team, [0, 0], joint, [payoff, payoff])  # Five visits leave a temperature of 2.
    assert share_of_action_1(team) == pytest.approx(expected, abs=0.01)
    assert team.messages == (10 if team.settings["fictitious_play"] else 0)


@pytest.mark.parametrize("beliefs", ["sampled", "counts"])
def test_the_factored_form_learns_what_company_costs_and_expects_it(scripted, tell, beliefs):
    team = agents.MultiSarsa(scripted(2), seed=0, form="factored", beliefs=beliefs, alpha=1.0, cooling=1.0)
    tell(team, [0, 0], [1, 0], [8.0, 0.0])
    tell(team, [0, 0], [1, 1], [-12.0, 0.0])  # The error of -20 is split evenly.
    assert team.q_values(0, agent=0).tolist() == [0.0, -2.0]
    assert share_of_action_1(team) == pytest.approx(logistic((-2 - 10 / 2) / 10), abs=0.01)
    assert team.q_values(0, agent=0).tolist() == [0.0, -2.0]  # Drawing left no trace.
    tell(team, [0, 1], [1, 1], [0.0, 0.0])
    assert team.messages == 4  # none between different states


def test_tables_are_shared_only_where_that_is_declared(scripted):
    assert len(agents.Sarsa(scripted(2)).q) == 6
    assert len(agents.Sarsa(scripted(2, interchangeable=True)).q) == 3
    assert len(agents.Sarsa(scripted(2), share_table=True).q) == 3
    assert len(agents.JointQLearning(scripted(2, interchangeable=True)).q) == 6


@pytest.mark.parametrize(("shape", "halfway"), [("linear", 0.625), ("exponential", 0.5), ("harmonic", 0.4)])
def test_a_schedule_sets_the_rate_of_each_episode(scripted, tell, shape, halfway):
    plain = {"start": 1.0, "end": 0.25, "episodes": 2, "shape": shape}
    for schedule in (plain, agents.Schedule(**plain)):
        learner = agents.QLearning(scripted(n_states=4), seed=0, alpha=schedule)
        for state in range(4):
            tell(learner, [state], [0], [1.0])
        assert learner.q[:, 0] == pytest.approx([1.0, halfway, 0.25, 0.25])
        assert learner.describe()["settings"]["alpha"] == plain


def test_epsilon_is_the_share_of_random_actions_and_follows_its_schedule(scripted, tell):
    learner = agents.QLearning(scripted(2), seed=0, epsilon=agents.Schedule(0.8, 0.0, 2))
    tell(learner, [0, 0], [0, 0], [1.0, 1.0])
    assert share_of_action_1(learner) == pytest.approx(0.4 / 2, abs=0.01)


def test_the_greedy_policy_is_steady_and_its_ties_favour_no_action(scripted):
    learner = agents.QLearning(scripted(n_states=2000, n_actions=4), seed=0)
    actions = [learner.policy({0: state})[0] for state in range(2000)]
    assert actions == [learner.policy({0: state})[0] for state in range(2000)]
    assert np.bincount(actions) / 2000 == pytest.approx([0.25] * 4, abs=0.04)


def test_varying_ties_are_uniform_in_one_state_and_repeat_after_a_reset(scripted):
    policy = agents.QLearning(scripted(n_actions=6), seed=0, ties="varying").policy
    actions = [policy(0) for _ in range(3000)]
    assert np.bincount(actions) / 3000 == pytest.approx([1 / 6] * 6, abs=0.03)
    assert np.mean(np.diff(actions) == 0) == pytest.approx(1 / 6, abs=0.03)
    policy.reset()
    assert [policy(0) for _ in range(3000)] == actions


def test_the_model_gives_the_expected_value_of_retrying(scripted, tell):
    learner = agents.PrioritizedSweeping(scripted(), seed=0, gamma=1.0, half_life=1e15)
    tell(learner, [0], [0], [-1.0], [1])
    for _ in range(3):
        tell(learner, [1], [0], [-2.0], [1])
    tell(learner, [1], [0], [-5.0])  # One trial in four ends, so three failures are expected.
    assert learner.q[:2, 0] == pytest.approx([-12.0, -11.0])
    assert learner.policy({0: 0}) == {0: 0}  # The other action's 0 is no knowledge.


def test_the_model_drops_what_it_knew_when_a_reward_jumps(scripted, tell, rng):
    learner = agents.PrioritizedSweeping(scripted(), seed=0)
    for reward in 1 + rng.uniform(-0.1, 0.1, 200):
        tell(learner, [0], [0], [reward])
    assert learner.q[0, 0] == pytest.approx(1.0, abs=0.02)
    tell(learner, [0], [0], [3.0])
    assert learner.q[0, 0] == pytest.approx(3.0)


@pytest.mark.parametrize("beliefs", ["sampled", "counts"])
def test_in_a_crowd_each_agent_expects_the_others_but_not_itself(scripted, tell, beliefs):
    n = 101
    team = agents.MultiSarsa(scripted(n), seed=0, beliefs=beliefs, alpha=1.0, temperature=0.5, cooling=1.0)
    tell(team, [0] * n, [1] * 2 + [0] * (n - 2), [-2.0] + [0.0] * (n - 1))  # q and crowding are now both -1
    assert team.messages == n * (n - 1)
    assert share_of_action_1(team, 4000, n) == pytest.approx(logistic((-1 - 1) / 0.5), abs=0.007)


@pytest.mark.parametrize("name", ["multi-sarsa", "prioritized-sweeping"])
def test_a_thousand_agents_find_their_own_company(scripted, tell, name):
    team = agents.LEARNERS[name](scripted(1000, n_states=500, interchangeable=True), seed=0)
    states = [agent // 2 for agent in range(1000)]
    tell(team, states, [0, 1] * 500, [1.0] * 1000)
    tell(team, states, [0, 0] * 500, [-9.0] * 1000)
    crowding = (
        team.memory.extra.crowding[:, 0] if name == "multi-sarsa" else team.memory.extra.states["crowding"]
    )
    assert np.unique(crowding).size == 1
    assert crowding[0] < -1


@pytest.mark.parametrize(("n_states", "n_actions"), [(60_000, 60_000), (10**12, 10**6), (2, 10**15)])
def test_a_table_too_large_is_refused_before_it_is_made(scripted, n_states, n_actions):
    with pytest.raises(ValueError, match=r"past the limit.*fewer states or actions"):
        agents.JointQLearning(scripted(2, n_states, n_actions))
