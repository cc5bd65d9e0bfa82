"""Chi-squared tests of the order. Seeds are fixed, so they pass or fail for good."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from fastread import Sampler


def assert_plausible(counts, expected=None):
    assert 1e-4 < chisquare(counts, expected).pvalue < 1 - 1e-4


def epochs(length, count):
    sampler = Sampler(length, length, seed=0)
    return np.array([next(iter(sampler)) for _ in range(count)])


@pytest.mark.parametrize("length", [2, 3, 4, 5])
def test_every_order_of_a_tiny_source_is_as_likely(length):
    counts = Counter(map(tuple, epochs(length, 3000).tolist()))
    assert len(counts) == math.factorial(length)
    assert_plausible(list(counts.values()))


def test_neighbouring_seeds_give_unrelated_orders():
    orders = [tuple(next(iter(Sampler(3, 3, seed=seed)))) for seed in range(2000)]
    pairs = Counter(zip(orders[::2], orders[1::2], strict=True))
    assert len(pairs) == 36
    assert_plausible(list(pairs.values()))


@pytest.mark.parametrize("length", [4096, 4097, 6000])
def test_rows_are_unrelated_to_their_positions_and_neighbours(length):
    orders = epochs(length, 300)
    assert_plausible(np.bincount(((orders - np.arange(length)) % length).ravel()))
    for distance in (1, 64):  # the two directions in which a Feistel network's halves move
        gaps = (orders[:, distance:] - orders[:, :-distance]) % length
        assert_plausible(np.bincount(gaps.ravel())[1:])


def test_the_start_of_a_huge_epoch_covers_high_and_low_digits_evenly():
    rows = next(iter(Sampler(10**12, 50_000, seed=0)))
    assert_plausible(np.bincount(rows // 10**9))
    assert_plausible(np.bincount(rows % 1000))


def test_weights_set_the_frequencies():
    weights = np.array([0, 1, 2, 0, 5, 0]) * 3e307
    counts = np.bincount(
        np.concatenate([*Sampler(6, 500, weights=weights, num_samples=8000, seed=0)]), minlength=6
    )
    assert not counts[weights == 0].any()
    assert_plausible(counts[weights > 0], [1000, 2000, 5000])
