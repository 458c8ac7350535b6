import itertools
import pickle

import pytest

from brickutils.compat._fuel import iterators as p

CASES = {
    "chain": (lambda: p.chain("ab", "", [1]), itertools.chain("ab", "", [1])),
    "from_iterable": (lambda: p.chain.from_iterable(["ab", "c"]), "abc"),
    "count": (lambda: p.count(2, 3), itertools.count(2, 3)),
    "cycle": (lambda: p.cycle("abc"), itertools.cycle("abc")),
    "empty_cycle": (lambda: p.cycle(""), ""),
    "repeat": (lambda: p.repeat(7, 3), [7, 7, 7]),
    "islice": (lambda: p.islice(p.count(), 2, 9, 3), range(2, 9, 3)),
    "imap": (lambda: p.imap(pow, [2, 3], p.count()), [1, 3]),
    "ifilter": (lambda: p.ifilter(None, [0, 1, 0, 2]), [1, 2]),
    "izip": (lambda: p.izip("ab", {1: 0, 2: 0, 3: 0}), [("a", 1), ("b", 2)]),
    "equizip": (lambda: p.equizip("ab", [1, 2]), [("a", 1), ("b", 2)]),
    "partition_all": (lambda: p.partition_all(2, range(3)), [(0, 1), (2,)]),
    "partition": (lambda: p.partition(2, range(3)), [(0, 1)]),
    "padded": (lambda: p.partition(2, range(3), None), [(0, 1), (2, None)]),
    "roundrobin": (lambda: p.roundrobin("abc", "d"), "adbc"),
}


@pytest.mark.parametrize("name", CASES)
def test_an_iterator_goes_on_after_pickling_at_any_point(name):
    make, items = CASES[name]
    expected = list(itertools.islice(items, 8))
    for done in range(len(expected) + 1):
        iterator = make()
        head = [iterator.next() for _ in range(done)]
        rest = itertools.islice(pickle.loads(pickle.dumps(iterator)), 8 - done)
        assert [*head, *rest] == expected


def test_unequal_lengths_are_refused():
    with pytest.raises(ValueError, match="Iterable 1 ended"):
        list(p.equizip("ab", "a"))


def test_a_file_is_opened_again_where_it_was(tmp_path):
    (tmp_path / "text").write_text("é\nb\nc\n", "utf-8")
    with open(tmp_path / "text", encoding="utf-8") as file:
        lines = p.iter_(file)
        next(lines)
        copy = pickle.loads(pickle.dumps(lines))
        with copy._file:
            assert list(copy) == list(lines) == ["b\n", "c\n"]


def test_a_scheme_made_of_them_resumes(fuel):
    from picklable_itertools import imap, xrange
    from picklable_itertools.extras import partition_all

    class Backwards(fuel.schemes.BatchScheme):
        def get_request_iterator(self):
            return imap(list, partition_all(self.batch_size, xrange(self.num_examples)[::-1]))

    def epoch():
        dataset = fuel.datasets.IndexableDataset(list("abcde"))
        stream = fuel.streams.DataStream(dataset, iteration_scheme=Backwards(5, 2))
        return stream.get_epoch_iterator()

    first, second = epoch(), epoch()
    next(first)
    second.load_state_dict(first.state_dict())
    assert list(second) == [(["c", "b"],), (["a"],)]
