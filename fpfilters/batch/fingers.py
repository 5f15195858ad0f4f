"""The fingers of a slap or a card, as pages of their own."""

from collections.abc import Sequence
from typing import NamedTuple

from fpfilters.capture.splitting import BoundingBox, Finger
from fpfilters.io import Page

_SLAP_POSITIONS = {13: (2, 3, 4, 5), 14: (10, 9, 8, 7), 15: (6, 1)}
"""The finger positions from left to right in an upright slap of the right hand, the left hand and both thumbs."""


class FingerPage(NamedTuple):
    page: Page
    bounding_box: BoundingBox | None
    """None if `page` is the whole input page."""


def build_finger_pages(page: Page, fingers: Sequence[Finger]) -> list[FingerPage]:
    """The results have dark ridges. Their positions are known only if `page` is a slap and no finger is missing."""
    positions = _SLAP_POSITIONS.get(page.finger_position or 0, ())
    return [
        FingerPage(
            Page(finger.image, finger.dpi, positions[index] if len(positions) == len(fingers) else None),
            finger.bounding_box,
        )
        for index, finger in enumerate(fingers)
    ]
