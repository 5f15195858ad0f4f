"""Fixtures shared by the stage tests."""

import pytest

from fpfilters.ridge_field import estimate_ridge_field
from tests.stages.helpers import IMAGE


@pytest.fixture
def field(xp):
    return estimate_ridge_field(xp.asarray(IMAGE[None]))
