from brickutils._util.attributes import repr_attrs


def test_repr_attrs_skips_what_is_missing():
    assert repr_attrs(1 + 2j, "real", "absent", "imag").endswith(": real=1.0, imag=2.0>")
