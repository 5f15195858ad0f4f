"""Seeded synthetic fingerprints with ground truth (ridges, mask, orientation, period), and their degradations."""

from fpfilters.synthetic.clutter import CLUTTER_KINDS, add_clutter
from fpfilters.synthetic.degradations import KINDS, degrade
from fpfilters.synthetic.impressions import SyntheticPrint, make_print
from fpfilters.synthetic.orientation_model import PATTERNS

__all__ = ["CLUTTER_KINDS", "KINDS", "PATTERNS", "SyntheticPrint", "add_clutter", "degrade", "make_print"]
