"""Scalar indexing and neighborhoods under Numba's bounds checks, which must be enabled before anything is compiled."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import itertools
import numpy as np
import pytest
from fpfilters.backend import kernel, scalar_kernel
from fpfilters.backend.primitives import ZERO, get_neighborhood, load_offset, store
from tests.backend.launches import call_all_functions
from tests.fixtures import generate_sinusoid

@scalar_kernel
def overrun(n, y, x, values):
    values[x + 1] = 0

with pytest.raises(IndexError, match="overrun"):
    overrun((1, 1, 4), np.ones(8)[:4])

@kernel
def overreach(n, y, x, plane, dx, out):
    store(out, y, x, load_offset(get_neighborhood(plane, y, x, (0, 0), (-1, 1), ZERO), 0, dx))

overreach((1, 2, 40), np.ones((2, 40), np.float32), 1, np.ones((2, 40), np.float32))
with pytest.raises(IndexError, match="overreach"):
    overreach((1, 2, 40), np.ones((2, 40), np.float32), 2, np.ones((2, 40), np.float32))

for shape in itertools.product([1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 47, 65, 129], repeat=2):
    call_all_functions(generate_sinusoid(shape))
"""


def test_no_kernel_indexes_outside_an_array_at_any_size():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
