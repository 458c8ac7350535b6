import numpy as np

from brickutils.data._datasets.subset import Subset


def test_subsets_behave_like_sorted_sets():
    rng, everything = np.random.default_rng(0), np.arange(9)

    def choice(n):
        if rng.random() < 0.5:
            return slice(*rng.integers(-n, n + 1, 2), rng.choice([1, 1, 2]))
        return rng.integers(n, size=rng.integers(5)).tolist() if n else []

    for _ in range(300):
        a, b = choice(9), choice(9)
        union, expected = Subset(a, 9) + Subset(b, 9), np.union1d(everything[a], everything[b])
        assert union.get_list_representation() == expected.tolist()
        assert union.is_list == (np.diff(expected) > 1).any()
        assert union.num_examples == len(expected)
        inner = choice(len(expected))
        part = Subset.subset_of(union, inner)
        assert part.get_list_representation() == np.unique(expected[inner]).tolist()
        assert union.index_within_subset(list(range(9)), inner) == expected[inner].tolist()
