"""Tuning apart from reporting, keeping the agents, and envs that a learner cannot take."""

import shutil

import pytest

import wsc_envs
from servicezoo_bench import load_results
from servicezoo_bench.reporting import sections

ACTIONS = {"use": "my_agent:Agent", "name": "fixed"}


@pytest.mark.parametrize(("goal", "pick"), [({}, "idxmax"), ({"minimize": "quality"}, "idxmin")])
def test_the_point_that_is_best_on_the_tuning_seeds_is_reported(project, sweep, started, goal, pick):
    grid = {"action": [0, 1, 2, 3]}
    trials = sweep(learners=[ACTIONS | {"grid": grid}], seeds=[1000, 1001]).runs
    means = trials.groupby("learner.action")[goal.get("minimize", "normalized")].mean()
    best = getattr(means, pick)()
    started.clear()
    results = sweep(learners=[ACTIONS | {"tune": grid}], tuning={"seeds": 2} | goal)
    assert len(started) == 2  # the trials were there already
    assert results.runs[["learner", "seed", "learner.action"]].values.tolist() == [
        ["fixed", k, best] for k in (0, 1)
    ]
    tuning = load_results(results.folder).tuning
    assert tuning["mean"].tolist() == pytest.approx(means.tolist())
    assert tuning.loc[tuning["chosen"], "settings"].tolist() == [f"action={best}"]
    assert sections(results)[-1].tables[-1].rows[best][-1] == "chosen"


def test_tuning_never_sees_the_test_problems(sweep):
    pool = {"n_states": 8, "n_services": 4, "view": "candidates", "pool": "train", "pool_size": 2}
    env = {"id": "wsc/deceptive-v0", "settings": pool}

    class Fixed:
        def __init__(self, env, seed, unused):
            self.act = self.policy = lambda observations, infos: dict.fromkeys(observations, 0)
            self.observe = lambda *outcome: None

    spec = {"learners": [{"use": Fixed, "tune": {"unused": [0]}}], "episodes": 1, "seeds": 1}
    spec["tuning"] = {"seeds": 1, "maximize": "optimum"}
    on_train, on_test = (
        sweep(envs=[env | {"test": {"pool": name}}], learners=["greedy"], seeds=[1000]).runs["optimum"][0]
        for name in ("train", "test")
    )
    assert on_train != on_test
    assert sweep(envs=[env | {"test": {"pool": "test"}}], **spec).tuning["mean"][0] == on_train
    assert sweep(envs=[env | {"validation": {"pool": "test"}}], **spec).tuning["mean"][0] == on_test


def test_a_point_that_fails_on_a_tuning_seed_is_not_chosen(project, sweep):
    tuning = sweep(learners=[ACTIONS | {"tune": {"fails_on": [1001, -1]}}]).tuning
    assert tuning["chosen"].tolist() == [False, True]
    with pytest.raises(AssertionError, match="no point of tune has a normalized on every tuning seed"):
        sweep(learners=[ACTIONS | {"tune": {"fails_on": [1000, 1001]}}])


def test_a_saved_agent_scores_what_its_run_scored(project, sweep, started):
    envs = [{"id": "wsc/team-v0", "settings": {"n_states": 6, "n_services": 4, "catalog": "services.csv"}}]
    spec = {"envs": envs, "learners": ["multi-sarsa", "greedy"], "episodes": 3}
    with pytest.raises(ValueError, match="save_agents=True"):
        sweep(**spec).load_agent("multi-sarsa")
    results = sweep({"save_agents": True}, **spec)
    started.clear()
    sweep({"save_agents": True}, **spec)
    assert not started
    (project / "services.csv").unlink()
    moved = load_results(shutil.move(results.folder, project / "moved"))
    for seed in 0, 1:
        learner, env = moved.load_agent("multi-sarsa", seed)
        assert wsc_envs.evaluate(learner.policy, env).quality == results.runs["quality"][seed]
    with pytest.raises(ValueError, match="2 runs have these names"):
        moved.load_agent()
    with pytest.warns(UserWarning, match="my_agent:Agent has no method save"):
        sweep({"save_agents": True}, learners=["my_agent:Agent"])


def test_an_env_that_a_learner_cannot_take_is_skipped_on_request(project, sweep):
    (project / "picky.py").write_text(
        "from servicezoo_core.checks import UnsupportedEnv\n"
        "def make(env, seed): raise UnsupportedEnv('no Box')"
    )
    envs = [{"id": "wsc/vacation-v0", "settings": {"view": "candidates"}}]
    learners = [{"use": "sarsa", "tune": {"alpha": [0.1]}}, "q-learning", "genetic", "picky:make", "greedy"]
    results = sweep(envs=envs, learners=learners, seeds=1, unsupported="skip")
    assert results.runs["status"].tolist() == ["unsupported"] * 4 + ["ok"]
    assert results.summary["learner"].unique().tolist() == ["greedy"]
    assert sections(results)[0].tables[0].rows[-1][-1] == "no Box"
    with pytest.raises(AssertionError, match="no Box"):
        sweep(envs=envs, learners=["picky:make"])
    with pytest.raises(ValueError, match="Did you mean 'alpha'"):
        sweep(learners=[{"use": "sarsa", "settings": {"alfa": 1}}], unsupported="skip")
