import copy
import json
import pathlib

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import agents
from agents import deep
from ipa_envs import utilities

SAMPLE = pathlib.Path(__file__).with_name("checkpoint-v1.npz")
FORMS = [*((name, {}) for name in agents.LEARNERS), ("multi-sarsa", {"form": "joint"})]
FORMS += [("sarsa", {"preset": "general", "initial_value": 3.0})]


@pytest.mark.parametrize(("name", "settings"), FORMS)
@pytest.mark.parametrize("foreign", [False, True])
def test_resuming_equals_never_stopping(small, assert_same_tables, tmp_path, name, settings, foreign):
    def make():
        return gymnasium.make("CartPole-v1") if foreign else small("dynamic", period=15)

    if foreign:
        settings = {**settings, "bins": [np.linspace(-1, 1, 20)] * 4}
    if "alpha" in agents.LEARNERS[name].defaults and "preset" not in settings:
        settings = {**settings, "alpha": agents.Schedule(0.9, 0.1, 50)}
    whole, half = (agents.LEARNERS[name](make(), seed=1, **settings) for _ in range(2))
    expected = agents.train(whole, make(), 60, seed=2)
    agents.train(half, make(), 30, seed=2)
    half.save(tmp_path / "half.npz")
    resumed = agents.load(tmp_path / "half.npz", make())
    np.testing.assert_array_equal(agents.train(resumed, make(), 30).ledger, expected.ledger[30:])
    assert_same_tables(whole, resumed)
    assert (type(resumed), resumed.describe()) == (type(whole), whole.describe())


def test_a_checkpoint_in_mid_episode_keeps_the_action_already_chosen(scripted, tmp_path):
    learner = agents.Sarsa(scripted(n_actions=1000), seed=0)
    learner.observe(learner.act({0: 0}), {0: 1}, {0: 1.0}, {0: False}, {0: False}, {})
    learner.save(tmp_path / "mid.npz")
    assert agents.Sarsa.load(tmp_path / "mid.npz", scripted(n_actions=1000)).act({0: 1}) == learner.act(
        {0: 1}
    )


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_samples_open(scripted, version):
    """Written after the two transitions of the first test in test_updates.py."""
    learner = agents.load(SAMPLE.with_name(f"checkpoint-v{version}.npz"), scripted())
    assert learner.q == pytest.approx(np.array([[3.84, 0], [0, 6], [0, 0]]))


def test_a_version_1_team_opens_with_its_moment_and_a_setting_that_had_no_effect(small):
    """Multi-Sarsa after 40 episodes of this env, with beliefs="counts" and memory=20."""
    env = small("dynamic", period=15)
    team = agents.load(SAMPLE.with_name("checkpoint-v1-team.npz"), env)
    assert (team.episodes, team.policy.episode, team.describe()["reward_signal"]) == (40, 39, "own_reward")
    assert team.memory.extra.counts.sum() == team.memory.extra.plays.sum() > 0
    assert agents.train(team, env, 5).episodes == 5


def rewritten(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    change(header)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_another_problem_of_the_same_size_is_refused_unless_asked(small, tmp_path):
    env, path = small("dynamic", period=15), tmp_path / "team.npz"
    others = small("dynamic", period=15, problem_seed=1), small("dynamic", period=16)
    team = agents.QLearning(others[0], seed=0)
    agents.train(team, env, 5, seed=0)
    copy.deepcopy(team).save(path)
    for other_release in False, True:
        if other_release:  # whose tables are laid out otherwise
            rewritten(path, lambda header: header["problem"].update(release="0.0.1", fingerprint="0" * 16))
        assert agents.load(path, small("dynamic", period=15)).episodes == 5
        for other in others:
            with pytest.raises(ValueError, match=r"another problem.*transfer=True"):
                agents.load(path, other)
            assert agents.load(path, other, transfer=True).q.tolist() == team.q.tolist()


@pytest.mark.parametrize("kind", [agents.QLearning, deep.IPPO])
def test_a_checkpoint_loads_on_a_processor_that_rounds_otherwise(kind, make_env, monkeypatch, tmp_path):
    load, path = agents.load if kind is agents.QLearning else kind.load, tmp_path / "team.npz"
    here, log1p = make_env("ipa/market-v0"), np.log1p
    kind(here, seed=0).save(path)

    def one_bit_lower(values):
        return np.nextafter(log1p(values), 0)

    monkeypatch.setattr(np, "log1p", one_bit_lower)
    monkeypatch.setitem(utilities._SHAPES, "log", one_bit_lower)
    there = make_env("ipa/market-v0")
    assert there.game.fingerprint() != here.game.fingerprint()
    assert isinstance(load(path, there), kind)
    with pytest.raises(ValueError, match="another problem"):
        load(path, make_env("ipa/market-v0", price_step=0.2))


def test_an_older_deep_checkpoint_still_knows_its_problem(small, tmp_path):
    env, path = small("dynamic"), tmp_path / "team.npz"
    deep.IPPO(env, seed=4).save(path)
    rewritten(path, lambda header: header.update(version=2, problem=env.game.fingerprint()))
    assert deep.IPPO.load(path, env).seed == 4
    with pytest.raises(ValueError, match="another problem"):
        deep.IPPO.load(path, small("dynamic", problem_seed=1))


def test_another_lake_of_the_same_size_is_refused(tmp_path):
    agents.Sarsa(gymnasium.make("FrozenLake-v1")).save(tmp_path / "lake.npz")
    assert (
        agents.load(tmp_path / "lake.npz", gymnasium.make("FrozenLake-v1", render_mode="ansi")).episodes == 0
    )
    with pytest.raises(ValueError, match="another problem"):
        agents.load(tmp_path / "lake.npz", gymnasium.make("FrozenLake-v1", is_slippery=False))


def test_bins_by_key_come_back(quiz, tmp_path):
    env = quiz(spaces.Tuple([spaces.Box(0, 1, (1,))] * 2), [([0.1], [0.1]), ([0.1], [0.9])])
    learner = agents.QLearning(env, seed=0, bins={"agent_0": {0: 1, 1: [[0.5]]}})
    agents.train(learner, env, 40, seed=0)
    learner.save(tmp_path / "bins.npz")
    assert agents.load(tmp_path / "bins.npz", env).policy({"agent_0": env.questions[1]}) == {"agent_0": 1}


def test_a_checkpoint_that_does_not_fit_is_refused(scripted, tmp_path):
    path = tmp_path / "q.npz"
    agents.QLearning(scripted(), encoder=int).save(path)
    with pytest.raises(FileExistsError):
        agents.Sarsa(scripted()).save(path)
    with pytest.raises(ValueError, match="pass the same one"):
        agents.load(path, scripted())
    with pytest.raises(ValueError, match="other agents or spaces"):
        agents.load(path, scripted(n_actions=3), encoder=int)
    with pytest.raises(ValueError, match="unknown learner 'q-learning'"):
        agents.Sarsa.load(path, scripted(), encoder=int)
    path.write_bytes(SAMPLE.read_bytes()[:-200])
    with pytest.raises(ValueError, match=r"q\.npz is damaged"):
        agents.load(path, scripted())


def saved_arrays(learner, path):
    learner.save(path)
    with np.load(path) as archive:
        return dict(archive)


@pytest.mark.parametrize(
    "change",
    [
        {"version": 3},
        {"learner": "os.system"},
        {"settings": {"gamma": 10**400}},
        {"settings": []},
        {"seed": None},
        {"episode": -1},
        {"problem": {"probe": [1.0]}},
        {"capacities": [4]},
        {"capacities": "many"},
        {"position": [0, -1]},
        {"bins": {"pairs": 3}},
    ],
)
def test_a_damaged_header_is_refused(scripted, tmp_path, change):
    agents.QLearning(scripted()).save(tmp_path / "bad.npz")
    rewritten(tmp_path / "bad.npz", lambda header: header.update(change))
    with pytest.raises(ValueError, match=r"bad\.npz"):
        agents.load(tmp_path / "bad.npz", scripted())


# Compiled code follows these without looking, so no value out of range may pass.
POINTERS = ("used", "row", "action", "actions", "recent", "current", "newest", "older", "outcome", "link")
POINTERS += ("target", "source", "last_row", "last_action")


@pytest.mark.parametrize(
    ("name", "settings"), [("multi-q", {}), ("multi-sarsa", {"form": "joint"}), ("prioritized-sweeping", {})]
)
def test_a_damaged_array_is_refused_or_harmless(small, tmp_path, name, settings):
    env = small("congestion", observe="team", n_agents=5, n_services=3)
    learner = agents.LEARNERS[name](env, seed=0, **settings)
    agents.train(learner, env, 8, seed=0)
    arrays, path = saved_arrays(learner, tmp_path / "good.npz"), tmp_path / "bad.npz"
    for key, array in arrays.items():
        if key == "header" or not array.size:
            continue
        values = {
            "f": (np.nan, 1e199),
            "i": (-2, np.iinfo(array.dtype).max if array.dtype.kind == "i" else 0),
        }
        damages = [np.full_like(array, value) for value in values.get(array.dtype.kind, (1,))]
        for damaged in (*damages, array[:-1]):
            np.savez(path, **arrays | {key: damaged})
            try:
                survivor = agents.load(path, env)
            except ValueError:
                continue
            assert key.rpartition(".")[2] not in POINTERS
            assert damaged.shape == array.shape
            assert not np.isnan(damaged).any()
            assert agents.train(survivor, env, 2).episodes == 2


def test_a_state_without_a_legal_action_is_refused(scripted, tell, tmp_path):
    learner = agents.QLearning(scripted())
    tell(learner, [0], [0], [1.0])
    arrays = saved_arrays(learner, tmp_path / "good.npz")
    np.savez(tmp_path / "bad.npz", **arrays | {"values.legal": 0 * arrays["values.legal"]})
    with pytest.raises(ValueError, match="no legal action"):
        agents.load(tmp_path / "bad.npz", scripted())
