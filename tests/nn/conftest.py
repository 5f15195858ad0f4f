from importlib.util import find_spec

import pytest

from fpfilters.synthetic import degrade, make_print

collect_ignore_glob = [] if find_spec("torch") else ["test_*.py"]


@pytest.fixture(scope="session")
def finger():
    return make_print((300, 236), seed=11)


@pytest.fixture(scope="session")
def image(finger):
    image = degrade(finger, "inked", seed=2)
    image.flags.writeable = False
    return image
