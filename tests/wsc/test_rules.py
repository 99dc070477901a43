import networkx as nx
import numpy as np
import pytest

import wsc_envs
from servicezoo_core.envs import vectorize
from wsc_envs import Problem, Service


def start_at(env, nodes):
    """Reset with the first seed that puts the agents on these nodes."""
    names = env.game.problem.graph.nodes
    for seed in range(5000):
        observations, _ = env.reset(seed=seed)
        if [names[seen["observation"]] for seen in observations.values()] == nodes:
            return
    raise AssertionError(f"no seed starts at {nodes}")


def act(env, *actions):
    return env.step(dict(zip(env.agents, actions, strict=True)))


def test_eq_3_by_hand(by_hand):
    assert by_hand.rewards == pytest.approx([0.5, -0.5, 0, 0.25, -0.5])
    env = wsc_envs.single_env(by_hand)
    env.reset(seed=0)
    _, reward, terminated, _, info = env.step(1)
    assert (reward, terminated, info["qos"].tolist()) == (pytest.approx(-0.5), False, [300, 80])
    assert env.step(1)[1:3] == (pytest.approx(0.25), True)


def test_a_constant_attribute_adds_nothing():
    services = [Service(name, "a", "b", {"cost": cost, "trust": 7}) for name, cost in (("x", 1), ("y", 3))]
    problem = Problem.from_services(services, "a", ["b"], weights={"cost": -1, "trust": 5})
    assert problem.rewards.tolist() == [0, -1]
    assert problem.reward_range == (-1, 0)


@pytest.mark.parametrize(
    ("signal", "expected"),
    [("team", [0.75, 0.75]), ("individual", [0.5, 0.25]), ("composition", [0.75, 0.75])],
)
def test_eq_6_and_the_other_signals_by_hand(by_hand, signal, expected):
    env = wsc_envs.parallel_env(by_hand, 2, reward=signal)
    start_at(env, ["a", "b"])
    _, rewards, terminations, _, infos = act(env, 0, 1)
    assert list(rewards.values()) == pytest.approx(expected)
    assert all(terminations.values())
    assert [info["own_done"] for info in infos.values()] == [False, True]
    assert list(wsc_envs.joined_path(env)) == ["fast", "sure"]


def test_the_composition_signal_pays_only_the_joined_path(by_hand):
    env = wsc_envs.parallel_env(by_hand, 2, reward="composition")
    start_at(env, ["a", "a"])
    assert act(env, 1, 0)[1]["agent_0"] == 0
    assert act(env, 0, 1)[1]["agent_0"] == pytest.approx(-0.5 + 0)  # agent_0's services, though worse


def test_def_4_one_agent_starts_on_the_initial_node_and_none_on_a_terminal():
    env = wsc_envs.parallel_env(wsc_envs.vacation_problem(1), 3)
    start_at(env, ["s0", "s2", "s5"])  # the paper's candidate initial state
    envs = vectorize(env, 2000)
    nodes, _ = envs.reset(seed=0)
    assert set(nodes[:, 0]) == {0}  # so its s1 x s2 x s5 never occurs
    assert set(nodes[:, 1]) == set(range(10))


def test_def_5_a_possible_terminal_state_does_not_end_the_episode():
    env = wsc_envs.parallel_env(wsc_envs.vacation_problem(1), 3)
    start_at(env, ["s0", "s2", "s9"])
    observations, _, terminations, _, _ = act(env, 0, 2, 0)
    assert [seen["observation"] for seen in observations.values()] == [1, 4, 10]
    assert not any(terminations.values())
    assert wsc_envs.joined_path(env) is None
    assert observations["agent_2"]["action_mask"].tolist() == [1, 0, 0]

    _, _, terminations, _, infos = act(env, 0, 1, 2)  # s1 -> s2 and s4 -> s7; the third agent waits
    assert (infos["agent_2"]["own_reward"], infos["agent_2"]["illegal"]) == (0, False)
    assert not any(terminations.values())
    assert all(act(env, 0, 1, 0)[2].values())  # s7 -> s9 closes the gap
    assert wsc_envs.joined_path(env).nodes == (0, 1, 2, 4, 7, 9, 10)


@pytest.mark.parametrize("seed", range(12))
def test_the_episode_ends_exactly_when_the_walked_edges_join(ragged_problem, seed):
    problem = ragged_problem(seed, n_nodes=9, random_transitions=seed % 2)
    env = wsc_envs.parallel_env(problem, 1 + seed % 4, observe="team" if seed % 4 else "own")
    rng = np.random.default_rng(seed)
    for episode in range(15):
        env.reset(seed=episode)
        walked, n = nx.empty_graph(9, nx.DiGraph), len(env.agents)
        while env.agents:
            before = env.state()[:n].astype(int)
            observations, _, terminations, _, _ = act(env, *rng.integers(problem.n_actions, size=n))
            after = env.state()[:n].astype(int).tolist()
            walked.add_edges_from((a, b) for a, b in zip(before, after, strict=True) if a != b)
            assert terminations["agent_0"] == nx.has_path(walked, 0, 8)
            assert set(map(tuple, problem.graph.edges[env.state()[n:] == 1])) == set(walked.edges)
            for index, seen in enumerate(observations.values()):
                assert np.ravel(seen["observation"]).tolist() == [after[index], *np.delete(after, index)]
        assert nx.is_path(walked, wsc_envs.joined_path(env).nodes)


def test_a_masked_action_invokes_a_legal_service_for_the_lowest_reward(by_hand):
    envs = wsc_envs.vector_env(by_hand, 200)
    envs.reset(seed=0)
    nodes, rewards, _, _, info = envs.step(np.full(200, 2))
    assert set(nodes) == {1}
    assert set(rewards) == {-0.5}
    assert info["illegal"].all()
    assert set(info["qos"][:, 0]) == {100, 300}


def test_unequal_paths_are_shifted_so_that_a_detour_costs():
    problem = wsc_envs.vacation_problem()
    assert problem.shift == 0.75
    assert problem.rewards.max() <= 0
    assert wsc_envs.random_problem(10, 3).shift == 0


def test_truncation_pays_the_worst_composition(by_hand):
    env = wsc_envs.single_env(by_hand, reward="composition", max_cycles=1)
    env.reset(seed=0)
    assert env.step(0)[1:4] == (-1.0, False, True)


def test_the_candidates_view_shows_scaled_qos(by_hand):
    env = wsc_envs.single_env(by_hand, view="candidates")
    observation, info = env.reset(seed=0)
    assert observation.tolist() == [0, 1, 1, 0, 0, 0, 0]
    assert info["action_mask"].tolist() == [1, 1, 0]
    assert env.step(0)[0].tolist() == [0.5, 0.5, 0.5, 1, 1, 0, 0.5]
