"""Learners that step a batch, and every learner's side batches, are held to the budget."""

import numpy as np
import pettingzoo
import pytest

import wsc_envs
from servicezoo_bench import bench

# With one service at each node of a chain, any learner plays the same episodes, of three steps.
CHAIN = [{"id": "wsc/congestion-v0", "settings": {"n_states": 4, "n_services": 1, "n_agents": 2}}]
SEEN = []  # what the learners below have noticed; they run in this process


@pytest.fixture(autouse=True)
def _forget():
    SEEN.clear()


def first_legal(observations, infos):
    return {agent: int(seen["action_mask"].argmax()) for agent, seen in observations.items()}


def step(envs):
    return envs.step(envs.action_masks().argmax(axis=-1))


@pytest.fixture
def run(sweep, monkeypatch):
    """A sweep whose learners are passed as they are, so that they share this module's `SEEN`."""
    from servicezoo_bench.jobs import learners

    def with_learner(learner, settings=None, **changes):
        monkeypatch.setattr(learners, "factory_of", lambda job: learner)
        return sweep(learners=[{"use": lambda: 0, "settings": settings or {}}], **{"seeds": 1} | changes)

    return with_learner


def test_a_batch_is_counted_as_train_counts(run, sweep):
    def train(envs, budget, report):
        SEEN.extend((envs.num_envs, budget, envs.metadata["autoreset_mode"].name))
        envs.reset()
        for _ in range(budget // envs.num_envs):
            step(envs)
            report(first_legal)

    columns = ["episodes", "steps", "invocations", "online_return", "quality"]
    tabular = sweep(envs=CHAIN, learners=["sarsa"], steps=120, seeds=1).runs[columns].to_numpy()
    results = run(train, {"num_envs": 4}, envs=CHAIN, steps=123, evaluations=3)
    assert SEEN == [4, 120, "SAME_STEP"]
    assert results.runs[columns].to_numpy() == pytest.approx(tabular)
    steps = results.curves["steps"]
    assert (len(steps), steps.iloc[-1]) == (4, 120)
    assert 0 < steps[0] <= 44 <= steps[1] + 4 <= steps[2] + 4


def test_a_learner_that_ignores_its_budget_is_stopped_side_batches_and_all(run):
    class Greedy:
        policy = staticmethod(first_legal)

        def __init__(self, env, seed):
            self.side = wsc_envs.vectorize(env, 8 * 4, autoreset_mode="SAME_STEP")

        def train(self, envs, budget, report):
            envs.reset(), self.side.reset(seed=0)
            while True:
                try:
                    for batch in envs, self.side:
                        step(batch)
                        SEEN.append(batch.num_envs)
                except Exception:
                    SEEN.append(10**6)

    assert run(Greedy, {"num_envs": 4}, steps=1000).runs["steps"][0] == sum(SEEN) == 27 * 36 + 4


@pytest.mark.parametrize("unit", ["steps", "invocations", "episodes"])
def test_a_learner_on_dicts_pays_for_its_side_batch(run, unit):
    class Sly:
        act = policy = staticmethod(first_legal)

        def __init__(self, env, seed):
            self.side = wsc_envs.vectorize(env, 8, autoreset_mode="SAME_STEP")
            self.side.reset(seed=seed)

        def observe(self, *outcome):
            step(self.side)
            SEEN.append(1 + 8)

    each = {"steps": 1, "invocations": 2, "episodes": 1 / 3}[unit]  # in one step
    row = run(Sly, envs=CHAIN, **{unit: round(2700 * each)}).runs.iloc[0]
    assert sum(SEEN) == pytest.approx(2700, abs=27)
    assert row["steps"] == pytest.approx(sum(SEEN), abs=27)


@pytest.mark.parametrize("seeding", [None, "the run's", 0])
def test_no_two_seeds_share_an_envs_stream(run, seeding):
    def train(envs, budget, report, seed):
        envs.reset(seed=seed if seeding == "the run's" else seeding)
        SEEN.extend(envs.batch.world.frame.seed.tolist())
        return first_legal

    run(train, steps=100, seeds=3)
    assert len(set(SEEN)) == len(SEEN) == 3 * 4


def test_nor_do_those_of_sb3(sweep, monkeypatch):
    from servicezoo_bench.jobs import budget

    count = budget._CountedStep.__call__
    monkeypatch.setattr(
        budget._CountedStep, "__call__", lambda self: SEEN.extend(self._batch.world.frame.seed) or count(self)
    )
    sweep(learners=["a2c"], steps=16, evaluations=1, samples=1)
    assert len(set(SEEN)) == 2 * 16


def test_a_batch_meets_as_much_of_a_changing_problem_as_one_env(run):
    settings = {"n_states": 8, "n_services": 6, "n_agents": 1, "period": 50, "shifts": 1.0}

    def train(envs, budget, report):
        envs.reset()
        for _ in range(budget // envs.num_envs):
            step(envs)
            SEEN.append(envs.batch.world.frame.episode.max())
        return first_legal

    row = run(
        train, {"num_envs": 8}, envs=[{"id": "wsc/dynamic-v0", "settings": settings}], steps=1600
    ).runs.iloc[0]
    assert SEEN[-1] == row["episodes"] > 200
    env = pettingzoo.make("parallel", "wsc/dynamic-v0", **settings)
    assert row["optimum"] == wsc_envs.evaluate(first_legal, env, episode=int(row["episodes"]) - 1).optimum
    assert "late_normalized" not in row  # it reported nothing along the way


def test_a_learner_gets_the_first_of_its_views_that_the_env_has(run):
    def train(envs, budget, report):
        SEEN.append(envs.game.view)
        return lambda observations, infos: {agent: infos[agent]["action_mask"].argmax() for agent in infos}

    train.views = ("pixels", "candidates", "flat")
    run(train, steps=1)
    run(train, steps=1, envs=[{"id": "wsc/vacation-v0", "settings": {"view": "flat"}}])
    assert SEEN == ["candidates", "flat"]
    with pytest.raises(ValueError, match="has the index view, and the learner takes pixels or"):
        run(train, steps=1, envs=[{"id": "wsc/vacation-v0", "settings": {"view": "index"}}])


def test_a_learner_that_gives_no_policy_fails(tmp_path, small_spec):
    def train(envs, budget, report):
        pass

    results = bench(small_spec(learners=[train], steps=10), tmp_path, workers=1, report=False)
    assert "Call report(policy)" in results.failed["error"][0]


def test_ippo_and_mappo_take_the_same_route_and_are_kept(sweep):
    learners = [{"use": name, "settings": {"num_envs": 8}} for name in ("ippo", "mappo")]
    results = sweep({"save_agents": True}, learners=learners, steps=256, seeds=1)
    assert results.runs["steps"].tolist() == [256, 256]
    learner, env = results.load_agent("mappo")
    assert env.game.view == "candidates"
    assert wsc_envs.evaluate(learner.policy, env).quality == pytest.approx(results.runs["quality"][1])
    assert np.isfinite(results.curves["normalized"]).all()
