"""Finger identifiers from file names, and the pairs of prints that each test protocol compares."""

import os
import re
from collections.abc import Hashable, Sequence
from pathlib import PurePath

import numpy as np
from numpy.typing import ArrayLike

PROTOCOLS = ("all-pairs", "fvc")


def finger_and_impression(name: str | os.PathLike[str]) -> tuple[str, str]:
    """Split a file name of the form FINGER_IMPRESSION.ext at its last underscore.

    Directories in `name` are part of the finger identifier.

    Examples
    --------
    >>> finger_and_impression("anna/left_thumb_2.png")
    ('anna/left_thumb', '2')
    """
    path = PurePath(name)
    match = re.fullmatch(r"(.+)_(.+)", path.stem)
    if not match:
        raise ValueError(
            f"Cannot parse a finger and impression from the file name {path}. "
            "Name the prints FINGER_IMPRESSION, as in 101_1.tif, 101_2.tif, 102_1.tif."
        )
    return (path.parent / match[1]).as_posix(), match[2]


def encode_finger_ids(fingers: Sequence[Hashable]) -> np.ndarray:
    """Map finger identifiers to integers from 0, in order of first appearance."""
    ids: dict[Hashable, int] = {}
    return np.array([ids.setdefault(finger, len(ids)) for finger in fingers], np.intp)


def find_first_impressions(fingers: np.ndarray) -> np.ndarray:
    """Return the index of the first print of each integer finger ID."""
    return np.unique(fingers, return_index=True)[1]


def select_pairs(fingers: np.ndarray, protocol: str | ArrayLike, max_impostors: int | None) -> np.ndarray:
    """Return the (N, 2) indices of the prints to compare. A named protocol has each pair in one order only."""
    if isinstance(protocol, str):
        pairs = _build_protocol_pairs(fingers, protocol)
    else:
        pairs = _validate_pairs(protocol, len(fingers))
    is_genuine = np.equal(*fingers[pairs].T)
    if is_genuine.all() or not is_genuine.any():
        raise ValueError(
            f"These {len(fingers)} prints of {len(set(fingers))} fingers give {is_genuine.sum()} genuine and "
            f"{(~is_genuine).sum()} impostor pairs. At least two fingers are needed, one with two impressions."
        )
    if max_impostors is None:
        return pairs
    if max_impostors < 1:
        raise ValueError(f"max_impostors must be at least 1; got {max_impostors}.")
    impostor_indices = np.random.default_rng(0).permutation(np.flatnonzero(~is_genuine))
    return np.delete(pairs, impostor_indices[max_impostors:], axis=0)


def _build_protocol_pairs(fingers: np.ndarray, protocol: str) -> np.ndarray:
    if protocol not in PROTOCOLS:
        raise ValueError(f"protocol must be one of {', '.join(PROTOCOLS)}; got {protocol!r}.")
    if protocol == "all-pairs":
        return np.column_stack(np.triu_indices(len(fingers), 1))
    is_first = np.isin(np.arange(len(fingers)), find_first_impressions(fingers))
    return np.argwhere(np.triu((fingers[:, None] == fingers) | (is_first[:, None] & is_first), 1))


def _validate_pairs(protocol: ArrayLike, image_count: int) -> np.ndarray:
    pairs = np.asarray(protocol)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu" or ((pairs < 0) | (pairs >= image_count)).any():
        raise ValueError(f"protocol must be a name, or an (N, 2) array of indices below {image_count}.")
    return pairs
