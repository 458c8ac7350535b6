import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from brickutils.data import Digits


def test_the_digits_are_scikit_learns():
    images, labels = load_digits(return_X_y=True)
    wanted = train_test_split(images / 16, labels, test_size=0.25, stratify=labels, random_state=0)
    train, test = Digits("train"), Digits("test")
    np.testing.assert_equal([train.features, test.features, train.targets, test.targets], wanted)


def test_another_split_is_refused():
    with pytest.raises(ValueError, match="'train' and 'test'; got 'valid'"):
        Digits("valid")
