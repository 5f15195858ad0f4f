import math
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from fpfilters.arithmetic import ceil_divide


@given(st.integers(), st.integers(min_value=1))
def test_ceil_divide_matches_exact_rational_ceiling(dividend, divisor):
    assert ceil_divide(dividend, divisor) == math.ceil(Fraction(dividend, divisor))
