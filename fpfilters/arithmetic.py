"""Integer arithmetic for both host code and kernels. This module has no dependencies."""


def ceil_divide(dividend: int, divisor: int) -> int:
    """Return ceil(dividend / divisor) without a conversion to floating point."""
    return -(-dividend // divisor)
