import math

import pytest

import ipa_envs


def test_a_score_says_whether_its_optimum_is_exact(make_env):
    def fives(observations, infos):
        return dict.fromkeys(observations, 50)

    score = ipa_envs.evaluate(fives, make_env("ipa/market-v0"), prices=[1.0, 9.0], samples=2)
    assert (score.quality, score.deviation, score.stderr) == pytest.approx((math.log(4) / 2, 0.5, 0))
    assert score.exact
    assert not ipa_envs.evaluate(fives, make_env("ipa/Bidder-v0")).exact


def test_rewards_that_would_overflow_a_table_are_refused():
    with pytest.raises(ValueError, match="scale them down"):
        ipa_envs.parallel_env(utilities=lambda price, amount: 1e80, reward="nash")


def clear_at_once(observations, infos):
    return dict.fromkeys(observations, 50)


@pytest.mark.parametrize("opaque", [False, True])
def test_a_peak_between_grid_points_is_found(opaque):
    def peak(price):
        return math.exp(-(((price - 2.54) / 0.08) ** 2))

    amount = ipa_envs.AmountUtility()
    utility = (
        (lambda price, share: peak(price) * float(amount(share))) if opaque else ipa_envs.Utility(price=peak)
    )
    market = ipa_envs.Market(utilities=utility, demand_resolution=1 if opaque else 0.1)
    best = ipa_envs.solve(market)
    assert (best.price, best.value) == pytest.approx((2.54, math.log(4)), abs=1e-6)
    score = ipa_envs.evaluate(best.policy, ipa_envs.parallel_env(market))
    # Whole units move the price in steps of 0.1, so from 0.5, 1.5, ... they get no nearer than 2.5.
    assert score.deviation == pytest.approx(1 - peak(2.5) if opaque else 0, abs=1e-9)
    assert not score.exact


def test_no_play_passes_the_optimum():
    def spike(price):
        return 1 + (price == 2.123456789)

    env = ipa_envs.parallel_env(utilities=ipa_envs.Utility(price=spike))
    score = ipa_envs.evaluate(clear_at_once, env, prices=[2.123456789])
    assert (score.deviation, score.exact) == (0, False)
    env = ipa_envs.parallel_env(utilities=lambda price, amount: -1.0, max_cycles=20, demand_resolution=1)
    score = ipa_envs.evaluate(ipa_envs.solve(env.game.market).policy, env)
    assert (score.quality, score.optimum, score.cleared) == (0, 0, 0)  # it pays never to clear


@pytest.mark.parametrize("env_id", ["ipa/market-v0", "ipa/asymmetric-v0", "ipa/multi_resource-v0"])
def test_the_optimum_is_played_and_the_rule_comes_close(env_id, make_env):
    env = make_env(env_id)
    score = ipa_envs.evaluate(ipa_envs.solve(env.game.market).policy, env)
    assert (score.normalized, score.exact, score.revenue) == (1, True, 0)
    assert score.best_rule.name == "wait-then-share"
    assert 0.97 * score.optimum < score.best_rule.quality <= score.optimum + 1e-12


def test_baselines_start_where_the_policy_does(make_env):
    env = make_env("ipa/market-v0")
    assert ipa_envs.evaluate(clear_at_once, env).rules["equal-share"].quality > 0.5
    assert ipa_envs.evaluate(clear_at_once, env, prices=[9.0]).rules["equal-share"].quality == 0


def test_the_equilibrium_of_quasi_linear_clients():
    # Each wants 10 - p and 8 - p, so 10 units clear at the price 4, in shares of 6 and 4.
    utilities = [lambda p, m, a=a: a * m - m * m / 2 - p * m for a in (10, 8)]
    market = ipa_envs.Market(utilities=utilities)
    found = ipa_envs.competitive_equilibrium(market)
    assert found.price == pytest.approx(4, abs=0.051)  # each price within half a step of demand clears
    assert (found.allocation.tolist(), found.regret) == ([6, 4], 0)
    assert found.revenue == pytest.approx(10 * found.price)
    assert found.welfare.usw + found.revenue == pytest.approx(66) == ipa_envs.solve(market).value
    shares = {"client_0": 60, "client_1": 40}
    score = ipa_envs.evaluate(lambda *_: shares, ipa_envs.parallel_env(market), prices=[4.0])
    assert (score.revenue, score.quality, score.equilibrium) == (40, 26, found)


def test_a_market_too_large_to_solve_is_still_played():
    score = ipa_envs.evaluate(clear_at_once, ipa_envs.parallel_env(n_clients=1500), prices=[1.0])
    assert (score.cleared, score.exact, math.isnan(score.optimum)) == (1, False, True)
