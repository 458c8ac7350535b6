import pickle

import cloudpickle
import numpy as np
import pytest

SENTENCES = [[1, 2], [3], [4, 5, 6]]


def sentences(fuel):
    return fuel.datasets.IterableDataset({"x": SENTENCES}).get_example_stream()


def batches(fuel):
    return fuel.streams.BatchDataStream(sentences(fuel), fuel.schemes.ConstantScheme(2))


def firsts(stream):
    return [np.asarray(data[0]).tolist() for data in stream.get_epoch_iterator()]


def test_iterators_have_the_method_next(fuel):
    assert sentences(fuel).iterate_epochs(as_dict=True).next().next() == {"x": [1, 2]}
    scheme = fuel.schemes.SequentialScheme(num_examples=5, batch_size=2)
    assert scheme.get_request_iterator().next() == [0, 1]
    assert (scheme.num_examples, scheme.num_batches) == (5, 3)


def test_old_hooks_follow_the_kind_of_input_in_a_worker_too(fuel):
    class Lengths(fuel.transformers.Transformer):
        def get_example(self, request=None):
            return (len(self.child_epoch_iterator.next()[0]),)

        def get_batch(self, request=None):
            return ([len(x) for x in next(self.child_epoch_iterator)[0]],)

    assert firsts(Lengths(batches(fuel))) == [[2, 1], [3]]
    assert firsts(Lengths(batches(fuel), batch_input=False)) == [2, 1]
    ahead = fuel.transformers.MultiProcessing(Lengths(sentences(fuel)))
    try:
        assert firsts(ahead) == [2, 1, 3]
    finally:
        ahead.close()


def test_a_helper_named_like_an_old_hook_is_left_alone(fuel):
    class Modern(fuel.transformers.Transformer):
        def get_example(self):
            return (0,)

        def transform_example(self, example):
            return self.get_example()

    assert firsts(Modern(sentences(fuel))) == [0, 0, 0]


def test_the_translation_pipeline_resumes_in_every_way(fuel, tmp_path):
    t = fuel.transformers

    class PaddingWithEnd(t.Padding):
        def get_data_from_batch(self, request=None):
            padded = self.transform_batch(next(self.child_epoch_iterator))
            return tuple(x if i % 2 else x + 9 - 9 * padded[i + 1] for i, x in enumerate(padded))

    def make():
        words = {"<UNK>": 0, "</S>": 9, "a": 1, "b": 2}
        files = [fuel.datasets.TextFile([tmp_path / name], words, None) for name in ("en", "fr")]
        stream = t.Merge([file.get_example_stream() for file in files], ("source", "target"))
        stream = t.Filter(stream, predicate=lambda pair: all(len(x) < 5 for x in pair))
        stream = t.Batch(stream, iteration_scheme=fuel.schemes.ConstantScheme(4))
        stream = t.Unpack(t.Mapping(stream, t.SortMapping(lambda pair: len(pair[1]))))
        return PaddingWithEnd(data_stream=t.Batch(stream, fuel.schemes.ConstantScheme(2)))

    (tmp_path / "en").write_text("a\nb b\na a a a\nc\nb a\n")
    (tmp_path / "fr").write_text("b b b\na\nb\na a\n\n")
    iterator = make().get_epoch_iterator(as_dict=True)
    assert next(iterator)["target"].tolist() == [[9, 9], [1, 9]]
    restored = make().get_epoch_iterator(as_dict=True)
    restored.load_state_dict(iterator.state_dict())
    for rest in pickle.loads(cloudpickle.dumps(iterator)), restored, iterator:
        (batch,) = rest
        assert batch["target"].tolist() == [[1, 1, 9, 9], [2, 2, 2, 9]]
        assert batch["target_mask"].tolist() == [[1, 1, 1, 0], [1, 1, 1, 1]]


def test_a_transformer_that_does_not_say_gives_what_is_needed(fuel):
    t = fuel.transformers

    class Gather(t.Transformer):
        def get_data(self, request=None):
            return ([next(self.child_epoch_iterator)[0] for _ in range(2)],)

    doubled = t.ScaleAndShift(t.Mapping(Gather(sentences(fuel)), tuple), 2, 0)
    assert firsts(t.Padding(doubled)) == [[[2, 4], [6, 0]]]
    with pytest.raises(ValueError, match="stream of batches"):
        t.Padding(Gather(sentences(fuel), produces_examples=True))


@pytest.mark.parametrize("requests", [[[2, 0]], [2, 0]], ids=["batches", "examples"])
def test_a_scheme_that_does_not_say_gives_what_is_needed(fuel, requests):
    class Fixed(fuel.schemes.IterationScheme):
        def get_request_iterator(self):
            return iter(requests)

    dataset = fuel.datasets.IndexableDataset({"x": SENTENCES})
    stream = fuel.streams.DataStream(dataset, iteration_scheme=Fixed())
    if requests == [2, 0]:
        stream = fuel.transformers.Batch(stream, fuel.schemes.ConstantScheme(2))
    assert firsts(fuel.transformers.Padding(stream)) == [[[4, 5, 6], [1, 2, 0]]]


def test_a_dataset_without_a_scheme_may_give_batches(fuel):
    class Whole(fuel.datasets.IterableDataset):
        def get_data(self, state=None, request=None):
            return ([next(state)[0], [7]],)

    stream = fuel.transformers.Padding(fuel.streams.DataStream(Whole([[1, 2]])))
    assert firsts(stream) == [[[1, 2], [7, 0]]]


def test_a_stream_that_does_not_say_gives_batches(fuel):
    class Own(fuel.streams.AbstractDataStream):
        sources = ("x",)

        def get_epoch_iterator(self, as_dict=False):
            return iter([([[[1]], [[2]]],)])

    assert firsts(fuel.transformers.Flatten(Own())) == [[[1], [2]]]
    assert firsts(fuel.transformers.Cast(fuel.transformers.Padding(Own()), int)) == [[[[1]], [[2]]]]


def test_old_sourcewise_transformers(fuel):
    class Sum(fuel.transformers.SingleMapping):
        def mapping(self, source):
            return sum(source)

    class Last(fuel.transformers.SourcewiseTransformer):
        def transform_source_example(self, example, name):
            return example[-1]

    assert firsts(Sum(sentences(fuel), ("x",))) == [3, 3, 15]
    assert firsts(Last(sentences(fuel), which_sources=("x",))) == [2, 3, 6]
