"""An image inside an ISO/IEC 19794-4 or ANSI/NIST-ITL record."""

import io
from dataclasses import dataclass

from fpfilters.io import wsq
from fpfilters.io.page import CENTIMETERS_PER_INCH, Page, combine_resolutions, is_plausible_dpi
from fpfilters.io.raster import decode_raster
from fpfilters.io.raw import decode_raw

PIXELS_PER_INCH, PIXELS_PER_CENTIMETER = 1, 2  # Both standards use these codes for the scale units.
_NOMINAL_DPI_STEP = 50


@dataclass(frozen=True, kw_only=True)
class EmbeddedImage:
    """A payload with the fields of the record that describe it."""

    payload: memoryview
    is_compressed: bool
    width: int
    height: int
    bit_depth: int
    dpi: float | None
    finger_position: int | None

    def decode(self) -> Page:
        """A compressed payload is identified by its signature, because writers often state the wrong algorithm."""
        if not self.is_compressed:
            page = Page(decode_raw(self.payload, self.width, self.height, self.bit_depth))
        elif self.payload[: len(wsq.SIGNATURE)] == wsq.SIGNATURE:
            page = wsq.decode_wsq(bytes(self.payload))
        else:
            page = decode_raster(io.BytesIO(self.payload))
        dpi = self.dpi if is_plausible_dpi(self.dpi) else page.dpi or self.dpi
        return Page(page.pixels, dpi, self.finger_position)


def convert_to_dpi(scale_units: int, x_resolution: int, y_resolution: int) -> float | None:
    """Return the resolution in pixels per inch, or None if the fields state none."""
    if scale_units == PIXELS_PER_INCH:
        return combine_resolutions(x_resolution, y_resolution)
    if scale_units != PIXELS_PER_CENTIMETER:
        return None
    dpi = combine_resolutions(x_resolution * CENTIMETERS_PER_INCH, y_resolution * CENTIMETERS_PER_INCH)
    # The fields are integers, so 1000 ppi is stored as 394 pixels per centimeter, which is 1001 ppi.
    nominal_dpi = _NOMINAL_DPI_STEP * round((dpi or 0) / _NOMINAL_DPI_STEP)
    return float(nominal_dpi) if dpi and round(nominal_dpi / CENTIMETERS_PER_INCH) == x_resolution else dpi
