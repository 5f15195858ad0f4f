"""Limits on the input size and resolution."""

MAX_PIXELS = 128_000_000
"""Maximum pixel count of one image. An A4 page at 1000 dpi has 97 million."""

MIN_DPI, MAX_DPI = 150, 4000
"""Valid range of `dpi` and `output_dpi`. Below MIN_DPI, the ridge period is under 3 pixels."""
