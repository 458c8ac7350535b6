"""A project of old calls. `test_libraries.py` runs it, with the names of the checks to make."""

# ruff: noqa: F821, SIM115

import io
import os
import pickle
import sys
import warnings

import numpy as np
from numpy.testing import assert_allclose, assert_equal


def _refused(kind, words, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"{function} took {args}")


def _same(found, expected):
    assert type(found) is type(expected), (found, expected)
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = [found[x] for x in expected], list(expected.values())
    if isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        found, expected = found.tolist(), expected.tolist()
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            _same(*pair)
    else:
        assert found == expected


def pickles_of_python_2():
    import _pickle
    import codecs
    import gzip

    import cPickle
    import record
    from six import moves

    for path in ("recorded/values_0.pkl", "recorded/values_2.pkl"):
        data = bytes(np.fromfile(path, "uint8"))
        text = data.decode("utf-8", "surrogateescape")
        reader, writer = os.pipe()
        os.write(writer, data)
        os.close(writer)
        files = [open(path), codecs.open(path, "r", "utf-8"), io.StringIO(text), open(reader)]
        files.append(gzip.open(io.BytesIO(gzip.compress(data))))
        loaded = [pickle.load(x) for x in files] + [cPickle.Unpickler(open(path)).load()]
        loaded += [x.loads(y) for x in (cPickle, moves.cPickle, _pickle) for y in (data, text)]
        for found in loaded:
            _same(found, record.values())
        assert "café" in loaded[0]["words"]
        assert "cafÃ©" in pickle.load(open(path), encoding="latin1")["words"]
        _refused(UnicodeDecodeError, "ascii", pickle.loads, data, encoding="ascii")


def pickles_among_text():
    for file in (open("mixed", "w+"), io.StringIO()):
        file.write("é\n")
        pickle.dump(["a"], file, 0)
        pickle.dump(2, file, protocol=0)
        file.write("end")
        file.seek(0)
        found = file.readline(), pickle.load(file), pickle.load(file), file.read()
        assert found == ("é\n", ["a"], 2, "end")
    pickle.Pickler(open("bytes", "w")).dump(b"\xff\r\n")
    assert pickle.load(open("bytes")) == b"\xff\r\n"
    # A loop has read ahead, so the place of the pickle is lost.
    next(file := open("mixed"))
    _refused(OSError, "next()", pickle.load, file)
    _refused(EOFError, "", pickle.load, open(os.devnull))


def files_of_numpy():
    import gc

    import record

    expected = record.values()
    for opened in (str, open):
        archive = np.load(opened("recorded/arrays.npz"))
        gc.collect()
        _same(dict(archive), {x: expected[x] for x in ("objects", "weights")})
        _same(np.load(opened("recorded/objects.npy")), expected["objects"])
        _same(np.load(opened("recorded/values_2.pkl")), expected)
    _refused(ValueError, "allow_pickle", np.load, "recorded/objects.npy", allow_pickle=False)
    with open("two.npy", "w") as file:
        np.save(file, [-1.0])
        np.save(file, [[1], [2, 3]])
    with open("two.npy") as file:
        assert [np.load(file).tolist() for _ in "ab"] == [[-1.0], [[1], [2, 3]]]
    np.savez(open("named.npz", "w"), rows=[[1], [2, 3]])
    assert np.load("named.npz")["rows"].tolist() == [[1], [2, 3]]


def yaml_without_a_loader():
    import record
    import yaml

    _same(yaml.load(open("recorded/settings.yaml")), record.settings())
    _same(yaml.load(yaml.dump(record.settings())), record.settings())
    assert list(yaml.load_all("1\n---\n2")) == [1, 2]
    yaml.add_constructor("!twice", lambda loader, node: 2 * loader.construct_scalar(node))
    assert yaml.load("!twice a") == "aa"
    tags = ["object/apply:os.mkdir [made]", "object/new:int []", "name:len ''", "module:os ''"]
    for tag in [*tags, "object:io.StringIO {}", "object/apply:numpy.dtype [O8]"]:
        _refused(yaml.YAMLError, "Loader=yaml.UnsafeLoader", yaml.load, f"!!python/{tag}")
    assert not os.path.exists("made")
    assert yaml.load("!!python/name:len ''", Loader=yaml.UnsafeLoader) is len


def whole_floats_as_sizes():
    a = np.arange(6)
    calls = [
        lambda n: np.zeros((n, 3), "int8"),
        lambda n: np.ones(shape=np.array([n, n])),
        lambda n: np.full(n, 1.0),
        lambda n: np.eye(n, k=n - 1),
        lambda n: np.linspace(0.0, 1.0, n),
        lambda n: np.reshape(a, (n, -1)),
        lambda n: np.reshape(a, newshape=(n, -1)),
        lambda n: np.tile(1.0, (n, 1)),
        lambda n: np.repeat(a, np.array([n] * 6)),
        lambda n: np.split(a, [n]),
        lambda n: np.pad(a, ((n, 0),), "constant"),
        lambda n: np.histogram(a, n)[0],
        lambda n: np.delete(a, [n]),
    ]
    draws = [
        lambda n, rng: rng.randint(0, 9, n),
        lambda n, rng: rng.randint(n, size=(n, 3)),
        lambda n, rng: rng.rand(n, 3),
        lambda n, rng: rng.randn(n),
        lambda n, rng: rng.uniform(size=n),
        lambda n, rng: rng.normal([0, 1], 1, (3, n)),
        lambda n, rng: rng.binomial(1, 0.5, n),
        lambda n, rng: rng.choice(5, n),
        lambda n, rng: rng.choice(5, n, replace=False),
        lambda n, rng: rng.choice(2, n, p=[0.5, 0.5]),
    ]
    for draw in draws:
        calls.append(lambda n, draw=draw: draw(n, np.random.RandomState(0)))
        calls.append(lambda n, draw=draw: np.random.seed(0) or draw(n, np.random))
    for call in calls:
        for size in (2.0, np.float32(2)):
            _same(call(size), call(2))
    for size in (2.5, float("nan"), float("inf")):
        _refused(TypeError, "integer", np.zeros, size)


def ragged_lists():
    assert sorted(np.random.permutation([[1], [2, 3]])) == [[1], [2, 3]]
    for make in (np.array, np.asarray):
        assert make([[1], [2, 3]]).tolist() == [[1], [2, 3]]
        assert make([np.ones((1, 2)), np.ones((3, 2))], None).shape == (2,)
        _refused(ValueError, "inhomogeneous", make, [[1], [2, 3]], dtype="float32")


def images_of_scipy():
    import record
    import scipy

    recorded = np.load("recorded/images.npz")
    for i, found in enumerate(record.images(scipy.misc)):
        expected = recorded[f"arr_{i}"]
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), i
        assert_allclose(found, expected, rtol=1e-6, err_msg=str(i))
    _refused(ValueError, "3 or 4 channels", scipy.misc.imresize, np.ones((5, 5, 1)), 0.5)
    _refused(ValueError, "bilinear", scipy.misc.imrotate, np.ones((5, 5)), 9, "linear")


def files_in_memory():
    import csv

    import cStringIO
    from PIL import Image
    from StringIO import StringIO

    text = cStringIO.StringIO()
    print("é,1", file=text)
    assert text.getvalue() == "é,1\n" and list(csv.reader(StringIO("é,1\n"))) == [["é", "1"]]
    text.truncate(0)
    text.write("again")
    assert text.getvalue() == "again" and not text.seek(-9, 1) and text.read(2) == "ag"
    assert np.loadtxt(StringIO("1 2")).tolist() == [1, 2]
    pixels = np.arange(250, 256, dtype="uint8").reshape(2, 3)
    Image.fromarray(pixels).save(picture := StringIO(), "png")
    data = picture.buffer.getvalue()
    for held in (data, data.decode("utf-8", "surrogateescape"), picture.getvalue()):
        assert_equal(np.array(Image.open(StringIO(held))), pixels)
    pickle.dump(pixels, both := StringIO())
    np.save(both, pixels)
    both.seek(0)
    assert_equal([pickle.load(both), np.load(both)], [pixels, pixels])


def text_as_bytes():
    import base64
    import hashlib
    import struct
    import zlib

    assert struct.unpack(">H", "\udcff\x01") == (0xFF01,) and struct.pack("2s", "é") == b"\xc3\xa9"
    digest = hashlib.md5("a")
    digest.update("bc")
    assert digest.hexdigest() == hashlib.new("md5", "abc").hexdigest()
    assert digest.hexdigest() == "900150983cd24fb0d6963f7d28e17f72"
    assert zlib.decompress(zlib.compress("abc")) == b"abc" and base64.b64encode("a") == b"YQ=="
    for read in (np.fromstring, np.frombuffer):
        assert read("é\udcff", "uint8").tolist() == [0xC3, 0xA9, 0xFF]


def pandas_and_h5py():
    from unittest import mock

    import h5py
    import pandas.io.pytables

    with mock.patch.object(pandas.io.pytables, "to_hdf") as write:
        pandas.DataFrame({"a": [1]}).to_hdf("log.h5", "log", "w", complevel=5)
    assert write.call_args.args[:2] == ("log.h5", "log")
    assert (write.call_args.kwargs["mode"], write.call_args.kwargs["complevel"]) == ("w", 5)
    with h5py.File("data.h5", "w") as file:
        assert file.create_dataset("a", data=[1, 2]).value.tolist() == [1, 2]


def the_standard_library():
    import string
    import types
    import urllib

    import __builtin__
    import commands
    import exceptions
    import thread
    import urllib2
    import urlparse
    import UserDict

    class Squares(UserDict.DictMixin):
        def __getitem__(self, key):
            return key * key

        def keys(self):
            return [2, 3]

    reload(sys)
    sys.setdefaultencoding("utf-8")
    __builtin__.everywhere = 1
    assert everywhere and thread.get_ident() and os.getcwdu() == os.getcwd()
    assert dict(Squares().items()) == {2: 4, 3: 9}
    assert commands.getstatusoutput("echo a; exit 1") == (256, "a")
    assert exceptions.KeyError is KeyError and issubclass(KeyError, StandardError)
    assert urllib.quote("a b") == "a%20b" and urlparse.urlparse("a://b/c").path == "/c"
    assert issubclass(urllib2.HTTPError, OSError) and urllib2.urlopen is urllib.urlopen
    assert string.join(string.split("a,b", ",")) == "a b" and string.letters[25:27] == "zA"
    assert string.translate("abc", string.maketrans("a", "x"), "b") == "xc"
    assert types.ListType is list and "join" not in string.__all__
    assert apply(int, ("11",), {"base": 2}) == 3 and intern("a") == "a"
    with warnings.catch_warnings(action="ignore"):
        import imp
    assert imp.load_source("again", "record.py").words() and "again" in sys.modules


def amended_functions_pass_for_the_real_ones():
    import copy
    from unittest import mock

    import cloudpickle
    import jitted

    zeros = np.zeros
    assert jitted.one() == 1
    assert pickle.loads(pickle.dumps(zeros)) is copy.deepcopy(zeros) is zeros
    assert b"sitecustomize" not in pickle.dumps(zeros) and zeros.__name__ == "zeros"
    assert pickle.loads(cloudpickle.dumps(np)) is np
    with mock.patch("numpy.zeros", len):
        assert np.zeros is len
    assert np.zeros is zeros


def libraries_see_no_change():
    import library

    library.evaluate("import numpy, pickle, string, sys, types, urllib")
    library.evaluate("assert type(numpy.zeros) is type(pickle.load) is type(len)")
    for kind, code in [
        (TypeError, "numpy.zeros(2.0)"),
        (TypeError, "numpy.random.rand(2.0)"),
        (ValueError, "numpy.array([[1], [2, 3]])"),
        (ValueError, "numpy.load('recorded/objects.npy')"),
        (AttributeError, "sys.setdefaultencoding"),
        (ImportError, "from urllib import urlopen"),
        (ImportError, "import httplib"),
    ]:
        _refused(kind, "", library.evaluate, code)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
        print(name)
