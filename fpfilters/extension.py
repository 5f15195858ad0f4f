"""The internal names that `fpfilters_nn` may import, in addition to the documented public modules.

This module is the only coupling between the two packages; tests/nn/test_imports.py enforces that. It is not public API.
"""

from fpfilters import validation
from fpfilters.atomic_write import write_atomically
from fpfilters.backend.arrays import Array, import_cupy, to_host
from fpfilters.batch.discovery import InputFiles
from fpfilters.batching import Batch
from fpfilters.cli.console import create_progress_bar, print_message
from fpfilters.imaging.masking import apply_mask
from fpfilters.io import encode_image
from fpfilters.minutiae.template import BIFURCATION, ENDING
from fpfilters.optional_imports import import_optional
from fpfilters.segmentation.border_components import remove_border_components
from fpfilters.stack import Stack
from fpfilters.synthetic.texture import generate_noise, sample_log_uniform

__all__ = [
    "BIFURCATION",
    "ENDING",
    "Array",
    "Batch",
    "InputFiles",
    "Stack",
    "apply_mask",
    "create_progress_bar",
    "encode_image",
    "generate_noise",
    "import_cupy",
    "import_optional",
    "print_message",
    "remove_border_components",
    "sample_log_uniform",
    "to_host",
    "validation",
    "write_atomically",
]
