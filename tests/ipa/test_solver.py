"""The welfare optimum and the best response, against brute force."""

import itertools
import math

import numpy as np
import pytest

from ipa_envs import AmountUtility, Market, Utility, best_response, negotiate, optimal_welfare, solve
from ipa_envs.presets import HEAVY_USER, LIGHT_USER

RULES = {"utilitarian": sum, "egalitarian": min, "nash": lambda values: math.prod(max(v, 0) for v in values)}


def test_the_papers_optimum(paper_utility):
    assert optimal_welfare(Market()) == pytest.approx((1.3863, 0.6931, 0.4805), abs=5e-5)
    assert solve(Market(), "nash").allocation.tolist() == [5, 5]
    every = [
        [paper_utility(p / 10, a / 10), paper_utility(p / 10, 10 - a / 10)]
        for p in range(101)
        for a in range(101)
    ]
    assert optimal_welfare(Market()) == pytest.approx([max(map(rule, every)) for rule in RULES.values()])


@pytest.mark.parametrize("seed", range(24))
def test_the_optimum_equals_brute_force_on_arbitrary_utilities(seed):
    random = np.random.default_rng(seed)
    count = 1 + seed % 2
    clients, tolerance = int(random.integers(1, 6 - count)), seed % 3 == 0
    supply = random.integers(2, 3 * clients + 1, count)
    tables = random.uniform(-0.3, 1, (clients, *[3] * count, *[4] * count))
    cell = (lambda p, m: (p, m)) if count == 1 else (lambda p, m: p.tolist() + m.tolist())
    utilities = [lambda p, m, table=table: table.item(*map(int, cell(p, m))) for table in tables]
    grids = {"max_price": 2, "max_demand": 3, "price_resolution": 1, "demand_resolution": 1}
    market = Market(clients, supply, utilities=utilities, tolerance=float(tolerance), **grids)
    every = [
        [table[*price, *share] for table, share in zip(tables, shares, strict=True)]
        for shares in itertools.product(itertools.product(range(4), repeat=count), repeat=clients)
        if ((left := supply - np.sum(shares, axis=0)) >= 0).all() and (left <= tolerance).all()
        for price in itertools.product(range(3), repeat=count)
    ]
    for measure, rule in RULES.items():
        best = solve(market, measure)
        assert best.value == pytest.approx(max(map(rule, every)))
        assert (best.allocation.sum(axis=0) <= supply).all()


def test_a_client_that_likes_a_price_above_zero():
    fussy = Utility(price=lambda price: math.exp(-((price - 2) ** 2)))
    assert solve(Market(utilities=fussy)).price == 2


def test_refining_finds_an_optimum_between_grid_points():
    utilities = [Utility(amount=AmountUtility(0, sated, "linear")) for sated in (10, 20)]
    market = Market(utilities=utilities)
    assert solve(market, "egalitarian").value == pytest.approx(0.33)
    assert solve(market, "egalitarian", refine=1000).value == pytest.approx(1 / 3, abs=1e-5)


def test_many_clients_share_equally_and_too_many_are_refused():
    assert solve(Market(40), "nash").allocation.tolist() == [5] * 40
    with pytest.raises(ValueError, match="too large"):
        solve(Market(10_000))


@pytest.mark.parametrize("rival", ["linear", "thrifty", "eager"])
@pytest.mark.parametrize("client", [0, 1])
def test_the_best_response_matches_the_best_constant_demand(rival, client):
    market = Market(utilities=[HEAVY_USER, LIGHT_USER])
    pairs = [[amount, rival] if client == 0 else [rival, amount] for amount in np.arange(0.05, 10, 0.05)]
    tried = max(negotiate(market, pair).utilities[client] for pair in pairs)
    response = best_response(market, [rival, rival], client)
    assert tried - 1e-3 <= response.utility <= tried + 0.01
    assert response.achieved == pytest.approx(response.utility, abs=1e-3)
    assert response.gain == pytest.approx(response.utility - response.current)


def test_the_best_response_may_leave_supply_over():
    market = Market(utilities=lambda price, amount: 1 - abs(amount - 3) - price)
    response = best_response(market, [5, 2])
    assert (response.price, response.amount, response.utility, response.current) == (0, 3, 1, -1)
    assert response.achieved == pytest.approx(1)


def test_no_response_helps_where_the_others_take_everything():
    response = best_response(Market(3), [5, 10, 10])
    assert (response.price, response.gain) == (None, 0)
