"""The result of minutia extraction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fpfilters.minutiae import records

X, Y, DIRECTION, TYPE, CONFIDENCE = range(5)
ENDING, BIFURCATION = 1, 2


@dataclass(frozen=True, eq=False, repr=False)
class Minutiae:
    """The minutiae of one print, on the host, ordered from left to right.

    `np.asarray(minutiae)` is `rows`. Indexing with a slice, a bool mask or an index array returns a `Minutiae` with
    that subset. Other indices, and iteration, apply to `rows`.

    Attributes
    ----------
    rows : (N, 5) float32 array
        The columns `x`, `y`, `direction`, `type` and `confidence`.
    cores, deltas : (M, 2) float32 arrays
        x and y of the singular points. A whorl has two cores.
    dpi : float
        The provided or estimated resolution of the image.
    image_shape : (H, W)
        The size of the image in pixels.
    """

    rows: np.ndarray
    cores: np.ndarray
    deltas: np.ndarray
    dpi: float
    image_shape: tuple[int, int]

    @property
    def x(self) -> np.ndarray:
        """In pixels of the image. The center of the leftmost pixel is 0."""
        return self.rows[:, X]

    @property
    def y(self) -> np.ndarray:
        """In pixels of the image. The center of the top pixel is 0."""
        return self.rows[:, Y]

    @property
    def direction(self) -> np.ndarray:
        """Radians in [0, 2 pi) from x toward y: into the ridge of an ending, between the branches of a bifurcation."""
        return self.rows[:, DIRECTION]

    @property
    def type(self) -> np.ndarray:
        """Integers: 1 for a ridge ending, and 2 for a bifurcation."""
        return self.rows[:, TYPE].astype(int)

    @property
    def confidence(self) -> np.ndarray:
        """The estimated probability that the finger has a minutia there."""
        return self.rows[:, CONFIDENCE]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.rows, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        selected = self.rows[index]
        return selected if isinstance(index, tuple) or selected.ndim != 2 else replace(self, rows=selected)

    def __repr__(self) -> str:
        counts = f"count={len(self)}, cores={len(self.cores)}, deltas={len(self.deltas)}"
        return f"Minutiae({counts}, dpi={self.dpi:g}, image_shape={self.image_shape})"

    def to_iso_19794_2(self, *, finger_position: int = 0) -> bytes:
        """Return an ISO/IEC 19794-2:2005 record of the 255 most confident minutiae.

        `finger_position` is 1 to 5 from the right thumb, 6 to 10 from the left thumb, or 0 if it is unknown.
        """
        return records.encode_record(self, records.ISO_19794_2, finger_position)

    def to_ansi_378(self, *, finger_position: int = 0) -> bytes:
        """Return an ANSI INCITS 378-2004 record. See `to_iso_19794_2`."""
        return records.encode_record(self, records.ANSI_378, finger_position)

    def to_xyt(self) -> str:
        """Return the text of an NBIS .xyt file as MINDTCT writes it by default, with coordinates at 500 dpi."""
        return records.format_xyt(self)
