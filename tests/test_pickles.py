"""The second release's pickles name classes that have since moved or gone."""

import pickle

import pytest

from sdg_transforms.nn import EnvelopePerturbation
from sdg_transforms.nn.stylemod.earlier.finder import CentredEllipse, SubjectFinder


@pytest.mark.parametrize(
    ("module", "name", "cls"),
    [
        ("slnp.envelope", "EnvelopePerturbation", EnvelopePerturbation),
        ("subject.finder", "SubjectFinder", SubjectFinder),
        ("subject.finder", "CentredEllipse", CentredEllipse),
    ],
)
def test_an_old_class_name_is_found(module, name, cls):
    assert pickle.loads(f"csdg_transforms.nn.{module}\n{name}\n.".encode()) is cls
