"""What `evaluate` owes any policy, in every family."""

import threading

import gymnasium
import numpy as np
import pettingzoo
import pytest
from pettingzoo.utils import BaseParallelWrapper

import agents
import wsc_envs
from servicezoo_core.adapters.parallel import as_parallel, split_mask
from servicezoo_core.envs import SingleEnv
from servicezoo_core.family import family_of
from servicezoo_core.game import Game, Rules
from servicezoo_core.jit import kernel
from servicezoo_core.policies import BatchPolicy, RandomPolicy

SMALL = {"n_states": 8, "n_services": 5}


@pytest.fixture
def env(any_id, make_env):
    large = any_id in ("wsc/team-v0", "wsc/Composition-v0")
    return make_env(any_id, **SMALL if large else {"max_cycles": 30} if any_id.startswith("ipa") else {})


def evaluate(policy, env, **options):
    return family_of(env).evaluate(policy, env, **{"samples": 3, "episode": 700} | options)


class Recurrent(BatchPolicy):
    """Its actions depend on the whole episode so far, and on the global state."""

    centralised = True

    def __init__(self, n_actions):
        self.n_actions, self.action_space = n_actions, gymnasium.spaces.Discrete(n_actions)

    def reset(self):
        self.memory = 0

    def act(self, observed):
        masks, n_agents = observed.masks, observed.observations.shape[1]
        self.memory = self.memory + 1 + np.rint(observed.state * 7).astype(int).sum(axis=1)
        wanted = (self.memory[:, None] + np.arange(n_agents)) % self.n_actions
        return (masks * (1 + (np.arange(self.n_actions) == wanted[..., None]))).argmax(axis=2)


class OnDicts:
    def __init__(self, inner, env):
        self.inner, self.env, self.reset = inner, env, inner.reset

    def __call__(self, observations, infos):
        return self.inner(observations, infos, self.env.state())


def test_memory_and_state_give_one_score_by_every_route(env):
    policy = Recurrent(env.game.action_space.n)

    def with_state(observations, infos, state):
        return policy(observations, infos, state)

    with_state.reset = policy.reset
    batched = evaluate(policy, env)
    for other in (with_state, OnDicts(policy, env)):
        assert evaluate(other, env).metrics() == pytest.approx(batched.metrics(), nan_ok=True)
    assert not env.batch.seeded


def test_random_play_scores_0_and_the_solver_1(env):
    family = family_of(env)
    score = evaluate(
        RandomPolicy(env.game.action_space, seed=5), env, samples=400 // family.episodes_per_sample
    )
    assert abs(score.quality - score.random) <= 5 * score.stderr
    assert score.normalized == pytest.approx((score.quality - score.random) / (score.optimum - score.random))
    assert score.random < score.best_rule.quality <= score.optimum + 0.01 * abs(score.optimum)
    if score.exact:
        assert evaluate(family.optimal_policy(env.game, 700), env).normalized == pytest.approx(1)


def test_a_method_is_reset_only_by_the_unambiguous_name(make_env):
    class Agent:
        starts = 0

        def policy(self, observations, infos):
            return dict.fromkeys(observations, 0)

        def reset(self):
            raise AssertionError("this would erase its tables")

    env = make_env("wsc/vacation-v0")
    with pytest.raises(ValueError, match="reset_policy"):
        evaluate(Agent().policy, env)
    Agent.reset_policy = lambda self: setattr(self, "starts", self.starts + 1)
    agent = Agent()
    evaluate(agent.policy, env)
    assert agent.starts == 3


def test_reading_another_env_that_stands_still_is_refused(make_env):
    other = make_env("wsc/vacation-v0")
    other.reset(seed=0)
    with pytest.raises(ValueError, match="stands still"):
        evaluate(OnDicts(Recurrent(other.game.action_space.n), other), make_env("wsc/vacation-v0"))


def test_masks_reach_a_policy_through_the_env_and_past_a_wrapper():
    env = gymnasium.make("wsc/Composition-v0", churn=0.5, **SMALL)

    def shown(observations, infos):
        return {"agent_0": split_mask(observations["agent_0"], infos["agent_0"])[1].argmax()}

    expected = evaluate(shown, env).quality
    assert evaluate(lambda *_: {"agent_0": env.action_masks().argmax()}, env).quality == expected
    assert evaluate(shown, gymnasium.wrappers.FlattenObservation(env)).quality == expected


def test_a_wrapper_with_a_log_or_a_lock_is_scored_and_its_log_left_alone(tmp_path):
    from stable_baselines3.common.monitor import Monitor

    env = gymnasium.make("wsc/Composition-v0", **SMALL)
    monitored = Monitor(env, str(tmp_path / "log"))
    monitored.lock = threading.Lock()
    (log,) = tmp_path.iterdir()
    before = log.read_text()
    assert wsc_envs.evaluate(wsc_envs.solve(env.game.problem).policy, monitored).deviation == 0
    monitored.close()
    assert log.read_text() == before


def test_a_changing_problem_is_scored_at_the_moment_of_training():
    def make():
        return pettingzoo.make("parallel", "wsc/dynamic-v0", **SMALL)

    env = make()
    team = agents.QLearning(env, seed=0)
    agents.train(team, env, 1200, seed=0)
    right = wsc_envs.evaluate(team.policy, env)
    assert right.episode == 1199
    assert right.optimum != wsc_envs.evaluate(team.policy, env, episode=0).optimum
    assert wsc_envs.evaluate(team.policy, make()) == right

    def anonymous(observations, infos):
        return team.policy(observations, infos)

    assert wsc_envs.evaluate(anonymous, env) == right
    watched, behind = make(), make()
    watched.reset(seed=0)
    as_parallel(watched).step(dict.fromkeys(watched.agents, 0))
    behind.reset(options={"episode": 100})
    wsc_envs.vectorize(env, 2)  # training may go on there, unseen by this env's clock
    for policy, unsure in (
        (anonymous, make()),
        (anonymous, watched),
        (anonymous, env),
        (team.policy, behind),
    ):
        with pytest.raises(ValueError, match="Pass episode="):
            wsc_envs.evaluate(policy, unsure)


def test_a_list_of_actions_is_told_to_be_a_dict(make_env):
    env = make_env("wsc/congestion-v0")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="keyed by agent"):
        env.step([0, 0, 0, 0])


def test_a_game_may_have_no_info():
    @kernel
    def reset(world, env):
        world.frame.observation[env, 0, 0] = 0

    @kernel
    def step(world, actions, env):
        world.frame.reward[env, 0], world.frame.terminated[env] = actions[env, 0], True

    class Coin(Game):
        name, agents, rules, model, max_cycles = "coin", ("a",), Rules(reset, step), (), 1
        reward_signal, reward_bounds, observation_sizes = "individual", (0.0, 1.0), (1,)
        action_space, state_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Box(0, 1)

        def allocate(self, n_envs):
            return (), ()

    env = SingleEnv(Coin())
    assert env.reset(seed=0) == (0, {})
    assert env.step(1) == (0, 1.0, True, False, {})


@pytest.mark.parametrize("wrap", [lambda env: env, BaseParallelWrapper])
def test_a_batch_policy_is_given_masks_where_every_action_is_legal(wrap, make_env):
    class Second(BatchPolicy):
        def act(self, observed):
            return np.where(observed.masks, np.arange(11) == 1, -np.inf).argmax(axis=-1)

    env = make_env("wsc/marketplace-v0", rounds=3)
    plain = evaluate(lambda observations, infos: dict.fromkeys(observations, 1), env)
    assert evaluate(Second(), wrap(env)).quality == pytest.approx(plain.quality)

    policy = Second()
    with pytest.raises(ValueError, match=r"Set policy\.action_space"):
        policy(*env.reset(seed=0))
    policy.action_space = env.action_space(env.agents[0])
    assert set(policy(*env.reset(seed=0)).values()) == {1}
