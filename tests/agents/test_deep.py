import inspect
import json
from pathlib import Path

import gymnasium
import numpy as np
import pettingzoo
import pytest
import torch

import agents
import ipa_envs
import wsc_envs
from agents import deep
from agents.deep import ppo
from agents.deep.candidates import CandidateView, ServiceMemory, standings
from agents.deep.networks import CandidateScorer, Categorical, Inputs
from servicezoo_core.checks import UnsupportedEnv

SMALL = {"num_envs": 8, "minibatch": 64}


def team(env_id="wsc/vacation-v0", **settings):
    return pettingzoo.make("parallel", env_id, **settings)


def weights(learner):
    return torch.cat([one.flatten().float() for one in learner.actor.state_dict().values()])


def hidden_qos(**settings):
    return team("wsc/hidden_qos-v0", view="candidates", n_agents=6, n_services=3, rounds=9, **settings)


def test_advantages_equal_their_definition():
    rng, settings = np.random.default_rng(0), deep.Settings(gamma=0.9, gae_lambda=0.7)
    rewards, values, cuts = torch.as_tensor(rng.normal(size=(3, 7, 4, 2)))
    ended = torch.as_tensor(rng.random((6, 4)) < 0.3)
    cuts = cuts[:6] * ended[..., None]
    rollout = ppo.Rollout(*[None] * 8, rewards[:6], cuts, ended)
    found = ppo.advantages(rollout, values[:6], values[6], settings)
    for first, env in np.ndindex(6, 4):
        total = 0
        for step in range(first, 6):
            after = cuts[step, env] if ended[step, env] else values[step + 1, env]
            total += 0.63 ** (step - first) * (rewards[step, env] + 0.9 * after - values[step, env])
            if ended[step, env]:
                break
        np.testing.assert_allclose(found[first, env], total, rtol=1e-5, atol=1e-6)


def test_standings_equal_plain_numpy_and_leave_out_what_is_masked():
    rng = np.random.default_rng(0)
    features, worth = rng.random((7, 3), np.float32), np.array([1.0, -2.0, 0.5])
    features[1], features[6] = features[0], 0
    rows, summary = standings(features, np.array([1, 1, 1, 1, 1, 0, 1]), worth)
    seen = np.column_stack([features, features @ worth])[:5]
    z_scores = (seen - seen.mean(0)) / (seen.std(0) + 1e-3)
    quantiles = (seen[:, 3] <= seen[:, 3, None]).mean(1)
    np.testing.assert_allclose(rows[:5], np.column_stack([seen[:, :3], z_scores, quantiles]), atol=1e-4)
    assert not rows[5:].any()
    expected = np.array([seen.mean(0), seen.std(0), seen[seen[:, 3].argmax()]])[:, :3]
    np.testing.assert_allclose(summary, expected.ravel(), atol=1e-5)


def test_samples_follow_the_masked_probabilities():
    logits, masks = torch.tensor([9.0, 1.0, 9.0, 0.0, 9.0]), torch.tensor([0, 1, 0, 1, 0]) == 1
    draws = Categorical(logits.repeat(20_000, 1), masks).sample(np.random.default_rng(0))
    assert set(draws.tolist()) == {1, 3}
    assert (draws == 1).float().mean() == pytest.approx(np.e / (np.e + 1), abs=0.01)


def test_each_outcome_is_filed_under_the_service_that_was_called():
    envs = wsc_envs.vectorize(hidden_qos(), 2)
    view, (seen, _), rng = CandidateView.of(envs.metadata), envs.reset(seed=0), np.random.default_rng(0)
    memory, delivery, called = (
        ServiceMemory(view, seen),
        envs.game.model.delivery.reshape(3, 3),
        np.zeros((2, 6, 3, 3), bool),
    )
    assert delivery.min() < 1
    for step in range(8):
        recalled, actions = memory.recall(view.split(seen)[1]), rng.integers(3, size=(2, 6))
        for env, client in np.ndindex(2, 6):
            task = (client + step) % 3
            known = called[env, client, task]
            expected = np.column_stack([known, known * (1 - delivery[task])])
            np.testing.assert_allclose(recalled[env, client, :3], expected, atol=1e-6)
            known[actions[env, client]] = True
        memory.note(actions)
        seen = envs.step(actions)[0]
    memory.forget(np.array([True, False]))
    assert memory.recall(view.split(seen)[1]).any(axis=(1, 2, 3)).tolist() == [False, True]


def test_the_scorer_carries_over_to_unseen_problems_with_more_candidates():
    def pool(name, n_services):
        settings = {"n_states": 10, "n_services": n_services, "pool_size": 8}
        return gymnasium.make("wsc/Composition-v0", view="candidates", pool=name, **settings)

    learner = deep.IPPO(pool("train", 20), seed=0, num_envs=64, minibatch=128)
    learner.train(pool("train", 20), 10_000)
    assert wsc_envs.evaluate(learner.policy, pool("test", 200)).normalized > 0.85


@pytest.mark.parametrize("kind", [deep.IPPO, deep.MAPPO])
def test_a_team_under_congestion_beats_the_best_rule(kind):
    env = team("wsc/congestion-v0")
    learner = kind(env, seed=0)
    curve = learner.train(env, 120_000)
    score = wsc_envs.evaluate(learner.policy, env)
    assert score.normalized > max(score.best_rule.normalized, 0.85)
    assert curve.returns[-1] > curve.returns[0]


def test_a_rollout_holds_whole_episodes_where_they_have_one_length_and_fit():
    def horizon(env_id, **settings):
        return deep.IPPO(team(env_id, view="candidates", **settings)).settings.horizon

    assert horizon("wsc/sla-v0", n_tasks=30, n_agents=1) == 30
    assert horizon("wsc/marketplace-v0") == 48
    assert horizon("wsc/marketplace-v0", n_agents=96) == horizon("wsc/vacation-v0") == 8


def test_weight_decay_shrinks_the_actor_alone():
    env = team(max_cycles=5)
    kept, decayed = (deep.IPPO(env, seed=0, weight_decay=decay, **SMALL) for decay in (0, 50))
    for learner in kept, decayed:
        learner.train(env, 2000)
    assert decayed.actor.table.norm() < 0.3 * kept.actor.table.norm()
    assert decayed.critic.second.weight.norm() > 0.7 * kept.critic.second.weight.norm()


def test_continuous_demands_are_learnt():
    env = gymnasium.make("ipa/Bidder-v0", continuous=True, view="normalized", max_cycles=30)
    learner = deep.IPPO(env, seed=0, greedy=False, num_envs=256)
    before = ipa_envs.evaluate(learner.policy, env).utilities[0]
    learner.train(env, 40_000)
    assert ipa_envs.evaluate(learner.policy, env).utilities[0] > before + 0.1


CASES = {
    "table, truncated": (lambda: team(max_cycles=3), {}),
    "mlp": (lambda: team(view="flat", reward="individual"), {"epochs": 2}),
    "embeddings and gru, truncated": (lambda: team(observe="team", max_cycles=5), {"memory": "gru"}),
    "waiting": (lambda: team("wsc/sla-v0", view="candidates"), {}),
    "services, truncated": (lambda: hidden_qos(max_cycles=5), {}),
    "scorer and gru": (hidden_qos, {"memory": "gru"}),
}


@pytest.mark.parametrize("name", CASES)
def test_one_seed_gives_one_run_through_scoring_and_a_checkpoint(name, tmp_path):
    make, settings = CASES[name]
    env, torch_state = make(), torch.get_rng_state()
    first, second, other = (deep.MAPPO(env, seed, **SMALL, **settings) for seed in (0, 0, 1))
    for learner in (first, other):
        learner.train(env, 200)
    second.train(env, 200, report=lambda policy: policy(*make().reset(seed=0)))
    second.save(tmp_path / "team.npz")
    second = deep.MAPPO.load(tmp_path / "team.npz", make())
    for learner in (first, second, other):
        learner.train(env, 100)
    assert torch.equal(weights(first), weights(second))
    assert not torch.equal(weights(first), weights(other))
    assert torch.equal(torch_state, torch.get_rng_state())

    policy = first.policy
    policy.greedy = True

    def through_dicts(observations, infos):
        return policy(observations, infos)

    through_dicts.reset = policy.reset
    scores = [wsc_envs.evaluate(one, env, samples=3).quality for one in (policy, through_dicts)]
    assert scores[0] == pytest.approx(scores[1])


@pytest.mark.parametrize("name", CASES)
def test_an_update_starts_from_the_probabilities_that_were_played(name, monkeypatch):
    make, settings = CASES[name]
    learner, rollouts = deep.MAPPO(make(), 0, **SMALL, **settings), []
    learner.train(make(), 200)
    monkeypatch.setattr(learner, "_update", lambda rollout, *_: rollouts.append(rollout))
    learner.train(make(), 16 * learner.settings.horizon)
    for one in rollouts:
        choices, _ = learner.actor(
            ppo.Inputs(*one[:3]), None if one.memory is None else one.memory[0], one.ended
        )
        torch.testing.assert_close(choices.log_prob(one.actions), one.log_probs)
        assert one.masks is None or one.masks.gather(-1, one.actions[..., None]).all()
        assert not one.cut_values[~one.ended].any()
    assert any(one.cut_values.any() for one in rollouts) == ("truncated" in name)
    assert name != "waiting" or not rollouts[0].acting.all()


def test_it_learns_from_the_reward_that_was_asked_for():
    def run(**settings):
        learner = deep.IPPO(team(**settings), **SMALL)
        learner.train(team(**settings), 200)
        return weights(learner)

    assert torch.equal(run(), run(reward="individual"))
    assert not torch.equal(run(), run(reward="team"))


def test_it_keeps_to_the_budget_and_says_to_which_moment_it_was_trained():
    def make():
        return team("wsc/dynamic-v0", n_states=4, n_services=3, n_agents=1)

    seeds = set()
    for seed in (0, 1):
        envs, reports = wsc_envs.vectorize(make(), 4, autoreset_mode="SameStep"), []
        learner = deep.IPPO(envs, seed)
        learner.train(envs, 83, reports.append)
        seeds |= set(envs.batch.world.frame.seed.tolist())
    assert len(seeds) == 8
    assert (learner.steps, len(reports), envs.episode) == (80, 3, 10)  # of two steps each
    learner.train(envs, 80)
    assert wsc_envs.evaluate(learner.policy, make()).episode == 20


def test_a_lone_agent_is_greedy_and_a_team_samples():
    assert deep.IPPO(team(n_agents=1)).policy.greedy
    assert not deep.IPPO(team()).policy.greedy


@pytest.mark.parametrize(
    ("version", "steps", "log_prob"), [(1, 9984, -0.99297), (2, 10_000, -0.00083), (3, 10_000, -0.00083)]
)
def test_a_stored_checkpoint_plays_as_it_did_and_trains_on(version, steps, log_prob):
    """`log_prob` is that of the first action, as the code that wrote the file gave it."""
    env = gymnasium.make("wsc/Composition-v0", view="candidates", n_states=10, n_services=20, problem_seed=7)
    learner = deep.IPPO.load(Path(__file__).with_name(f"deep-v{version}.npz"), env)
    first = learner.policy.decide(env.reset(seed=0)[0][None, None], None)
    assert (learner.steps, first.log_probs.item()) == (steps, pytest.approx(log_prob, abs=1e-4))
    assert wsc_envs.evaluate(learner.policy, env).normalized > 0.8
    learner.train(env, 400)
    assert wsc_envs.evaluate(learner.policy, env).normalized > 0.8


def test_a_candidate_is_not_credited_with_what_the_agents_own_features_pay():
    """Here a reward is a gain over what the agent had, and one who has much tends to choose much again."""
    generator = torch.Generator().manual_seed(0)
    had, change, other = torch.randn(3, 500, 1, 1, generator=generator)
    value = had + 0.5 * change
    candidates = torch.cat([value, other, torch.zeros(500, 1, 4)], -1)[:, :, None]
    inputs = Inputs(torch.cat([had, torch.zeros(500, 1, 6)], -1), candidates, None)
    scorer = CandidateScorer(n_features=2, n_own=1, context=4, hidden=4)
    scorer.adapt(inputs, torch.zeros(500, 1, dtype=torch.int64), value - had + 3, torch.ones(500, 1))
    assert scorer.worth.tolist() == pytest.approx([1, 0], abs=1e-3)


def test_a_scorer_with_a_centralised_critic_loads_onto_another_size(tmp_path):
    learner, larger = (
        deep.MAPPO(hidden_qos(), **SMALL),
        team("wsc/hidden_qos-v0", view="candidates", rounds=9),
    )
    learner.train(hidden_qos(), 160)
    learner.save(tmp_path / "team.npz")
    loaded = deep.MAPPO.load(tmp_path / "team.npz", larger)
    assert wsc_envs.evaluate(loaded.policy, larger) == wsc_envs.evaluate(learner.policy, larger)
    assert torch.equal(loaded.critic.last.weight, learner.critic.last.weight)
    loaded.train(larger, 80)
    assert weights(loaded).isfinite().all()
    with pytest.raises(ValueError, match=r"not a checkpoint file, but a 'servicezoo\.deep' one"):
        agents.load(tmp_path / "team.npz", larger)


def test_a_checkpoint_is_refused_where_it_does_not_belong(tmp_path):
    path = tmp_path / "team.npz"
    deep.IPPO(team()).save(path)
    with pytest.raises(FileExistsError):
        deep.IPPO(team()).save(path)
    with pytest.raises(ValueError, match=r"another problem.*transfer=True"):
        deep.IPPO.load(path, team(problem_seed=1))
    deep.IPPO.load(path, team(problem_seed=1), transfer=True)
    with pytest.raises(ValueError, match="does not fit"):
        deep.IPPO.load(path, team(n_services=6), transfer=True)
    with pytest.raises(ValueError, match="the view index, not flat"):
        deep.IPPO.load(path, team(view="flat"))
    with pytest.raises(ValueError, match="holds IPPO, not MAPPO"):
        deep.MAPPO.load(path, team())
    arrays = dict(np.load(path))
    arrays["actor.table"][0] = np.nan
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=r"actor\.table is damaged"):
        deep.IPPO.load(path, team())


def test_misuse_is_refused_with_the_remedy():
    env = team()
    learner = deep.IPPO(env)
    with pytest.raises(ValueError, match="Did you mean 'learning_rate'"):
        deep.IPPO(env, learningrate=0.1)
    with pytest.raises(ValueError, match="gamma must be at most 1"):
        deep.IPPO(env, gamma=2)
    with pytest.raises(UnsupportedEnv, match="reports on the last call"):
        deep.IPPO(env, memory="services")
    with pytest.raises(UnsupportedEnv, match="ServiceZoo's batches"):
        deep.IPPO(gymnasium.make("CartPole-v1"))
    with pytest.raises(ValueError, match=r"train\(env, "):
        agents.train(learner, env, 10)
    same_step = wsc_envs.vectorize(env, 2, autoreset_mode="SameStep")
    for envs in (wsc_envs.vectorize(env, 2), gymnasium.vector.VectorWrapper(same_step)):
        with pytest.raises(ValueError, match=r'autoreset_mode="SameStep".*without wrappers'):
            learner.train(envs, 10)
    with pytest.raises(ValueError, match="was made for"):
        learner.train(team(view="flat"), 10)
    with pytest.raises(ValueError, match="view and settings"):
        wsc_envs.evaluate(learner.policy, team(view="flat"))
    with pytest.raises(ValueError, match="Lower num_envs"):
        deep.IPPO(env, num_envs=10**6, horizon=1000).train(env, 10**9)


def test_it_describes_itself():
    described = json.loads(json.dumps(deep.MAPPO(hidden_qos()).describe()))
    assert (described["form"], described["settings"]["memory"]) == ("scorer", "services")
    assert set(described["settings"]) < set(inspect.signature(deep.MAPPO).parameters)
