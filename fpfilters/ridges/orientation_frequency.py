"""The initial estimate of local ridge orientation and frequency.

An orientation field is (N, 3, rows, columns). Channels COS2 and SIN2 hold the doubled-angle vector of the ridge normal,
whose length is the local coherence; doubled angles can be averaged linearly. Channel WAVENUMBER holds the ridge
frequency in radians per half-resolution pixel.
"""

from typing import NamedTuple

from fpfilters.backend import Array, empty, fuse_launches, kernel
from fpfilters.backend.math_functions import PI, atan2, exp, halve_angle
from fpfilters.backend.primitives import load, store, where
from fpfilters.ridges.grids import interpolate_block_map
from fpfilters.ridges.local_spectrum import subsample_spectra, transform_columns, transform_rows
from fpfilters.ridges.noise_level import estimate_noise_level
from fpfilters.ridges.normalization import NormalizedImage
from fpfilters.ridges.spectral_voting import (
    COS2,
    SIN2,
    TYPICAL_WAVENUMBER,
    WEIGHT,
    SpectralVotes,
    compute_votes,
    load_mean_log_frequency,
)
from fpfilters.ridges.steered_gabor import WAVENUMBER
from fpfilters.ridges.waveform import compute_waveform_sums

# Gaussian sigmas in blocks. Each pair is (orientation, frequency).
PRIOR_SIGMAS, FINAL_VOTE_SIGMAS = (2.3, 4.1), (1.0, 1.3)


class InitialEstimate(NamedTuple):
    orientation_field: Array
    initial_votes: SpectralVotes
    """Smoothed votes of the first pass. They use no neighborhood prior, so their coherence is unbiased."""
    amplitude: Array
    """Block map of the amplitude of the spectral components that agree with the field."""
    noise_level: Array
    """Block map from `estimate_noise_level`."""
    sparse_spectra: Array
    """See `subsample_spectra`."""
    gradients: Array
    waveform_sums: Array
    """See `compute_waveform_sums`."""


@kernel
def _convert_votes_to_field(n: int, y: int, x: int, orientations: Array, log_frequencies: Array) -> None:
    """Convert `orientations` in place to an orientation field: WAVENUMBER replaces WEIGHT."""
    weight = load(orientations[n, WEIGHT], y, x) + 0.02
    for channel in range(2):
        store(orientations[n, channel], y, x, load(orientations[n, channel], y, x) / weight)
    store(
        orientations[n, WAVENUMBER], y, x, TYPICAL_WAVENUMBER * exp(load_mean_log_frequency(log_frequencies[n], y, x))
    )


def estimate_orientation_field(normalized: NormalizedImage, rows: Array | None = None) -> InitialEstimate:
    """Estimate the field by three passes of spectral voting, each guided by the smoothed previous one.

    `rows` is `transform_rows(normalized.signal)`, if the caller has computed it.
    """
    rows = transform_rows(normalized.signal) if rows is None else rows
    with fuse_launches():
        spectra = transform_columns(rows, normalized.energy.shape)
        votes, _ = compute_votes(spectra)
    del rows
    # Each pass further suppresses creases, scratches and harmonics, which neighboring blocks do not share.
    with fuse_launches():
        initial_votes = votes.smooth(*PRIOR_SIGMAS)
        votes, _ = compute_votes(spectra, initial_votes)
    with fuse_launches():
        votes, amplitude = compute_votes(spectra, votes.smooth(*PRIOR_SIGMAS))
    sparse_spectra = subsample_spectra(spectra)
    del spectra
    with fuse_launches():
        orientation_field, log_frequencies = votes.smooth(*FINAL_VOTE_SIGMAS)
        _convert_votes_to_field(amplitude.shape, orientation_field, log_frequencies)
        waveform = compute_waveform_sums(normalized.signal, amplitude.shape)
    return InitialEstimate(
        orientation_field, initial_votes, amplitude, estimate_noise_level(amplitude), sparse_spectra, *waveform
    )


@kernel
def _convert_to_angle(n: int, y: int, x: int, cos2: Array, sin2: Array) -> None:
    # The ridge direction is perpendicular to the normal.
    angle = 0.5 * (atan2(load(sin2[n], y, x), load(cos2[n], y, x)) + PI)
    store(cos2[n], y, x, where((angle < PI) & (angle > 0.0), angle, 0.0))


def compute_ridge_angles(cos2: Array, sin2: Array) -> Array:
    """Return the ridge direction in radians in [0, pi). Overwrites `cos2`."""
    _convert_to_angle(cos2.shape, cos2, sin2)
    return cos2


@kernel
def _interpolate_normals(n: int, y: int, x: int, orientation_field: Array, output: Array) -> None:
    nx, ny = halve_angle(
        interpolate_block_map(orientation_field[n, COS2], y, x), interpolate_block_map(orientation_field[n, SIN2], y, x)
    )
    store(output[n, 0], y, x, nx)
    store(output[n, 1], y, x, ny)


def compute_ridge_normals(orientation_field: Array, shape: tuple[int, int, int]) -> Array:
    """Return (N, 2, h, w): x and y of the unit ridge normal, with arbitrary sign, for `shape` = (N, h, w)."""
    output = empty(orientation_field, (shape[0], 2, *shape[1:]))
    _interpolate_normals(shape, orientation_field, output)
    return output
