"""The statistics agree with SciPy's."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from agentrr.stats import all_pass, independence, rate_of, runs_to_bound


def tables(low, high, most):
    column = st.tuples(st.integers(low, high), st.integers(low, high))
    return st.lists(column.filter(any), min_size=2, max_size=most)


@given(st.integers(0, 500), st.integers(0, 500))
def test_wilson_interval(count, rest):
    total = max(count + rest, 1)
    expected = stats.binomtest(count, total).proportion_ci(method="wilson")
    rate = rate_of([(count, total)])
    assert (rate.low, rate.high) == pytest.approx(tuple(expected), abs=1e-12)


def test_the_interval_holds_its_level_where_tasks_differ():
    chance = random.Random(1)
    clustered = pooled = 0
    for _ in range(400):
        tasks = [chance.choice((0.05, 0.95)) for _ in range(40)]
        counts = [(sum(chance.random() < p for _ in range(8)), 8) for p in tasks]
        rate, naive = rate_of(counts), rate_of([(sum(k for k, _ in counts), 320)])
        clustered += rate.low <= 0.5 <= rate.high
        pooled += naive.low <= 0.5 <= naive.high
    assert clustered / 400 > 0.92 and pooled / 400 < 0.7


@settings(max_examples=100)
@given(tables(40, 400, 9))
def test_chi_square(columns):
    test, expected = independence(columns), stats.chi2_contingency(columns)
    assert (test.method, test.degrees_of_freedom) == ("chi-square", expected.dof)
    assert test.statistic == pytest.approx(expected.statistic, abs=1e-9)
    assert test.p_value == pytest.approx(expected.pvalue, rel=1e-9)


@pytest.mark.parametrize("large", [0, 6, 40, 20_000])
def test_fisher(large):
    for a, b, c in itertools.product(range(4), range(1, 4), range(1, 4)):
        columns = [(a, b), (c, large)]
        test = independence(columns)
        assert test.method == "exact"
        assert test.p_value == pytest.approx(stats.fisher_exact(columns).pvalue, rel=1e-7)


@given(tables(0, 4, 4).filter(lambda columns: all(map(sum, zip(*columns, strict=True)))))
def test_exact_test_of_several_categories(columns):
    totals, seen = [sum(column) for column in columns], [a for a, _ in columns]
    law = stats.multivariate_hypergeom(totals, sum(seen))
    draws = [d for d in itertools.product(*(range(n + 1) for n in totals)) if sum(d) == sum(seen)]
    chances = law.pmf(draws)
    expected = chances[chances <= law.pmf(seen) * (1 + 1e-7)].sum()
    assert independence(columns).p_value == pytest.approx(expected)


def test_thousands_of_rare_categories_are_pooled():
    test = independence([(900, 500), (100, 500), *[(1, 0), (0, 1)] * 5000])
    expected = stats.chi2_contingency([(900, 500), (100, 500), (5000, 5000)])
    assert test.method == "chi-square" and test.p_value < 1e-50 and expected.pvalue < 1e-50


def test_there_is_no_test_without_both_samples():
    assert independence([(3, 0), (4, 0)]) is None
    assert independence([(3, 9)]).p_value == 1


def test_pass_k_and_the_runs_that_bound_a_rate():
    assert all_pass(5, 8, 3) == pytest.approx(stats.hypergeom.pmf(3, 8, 5, 3))
    for rate in (0.01, 0.05, 0.1, 0.3):
        runs = runs_to_bound(rate)
        assert stats.binom.pmf(0, runs, rate) <= 0.05 < stats.binom.pmf(0, runs - 1, rate)
