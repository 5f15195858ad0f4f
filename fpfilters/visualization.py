"""Diagnostic figures, rendered with Pillow so that they need no optional dependency."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

# Lengths are in pixels of the figure.
_PANEL_SIZE = 400
_MIN_COLUMN_WIDTH = 250
_MARGIN = 12
_CAPTION_HEIGHT = 28
_FONT_SIZE = 16
_ORIENTATION_GRID_STEP = 12
_SUPERSAMPLING_FACTOR = 3

_MOISTURE_RANGE = (-35, 35)  # Percentage of ridge pixels in a block, minus that of an ideal print.
_DRY_COLOR, _GOOD_COLOR, _WET_COLOR = (214, 108, 20), (240, 240, 240), (26, 100, 200)
_BACKGROUND_COLOR, _ORIENTATION_COLOR = (240, 120, 120), (215, 25, 28)


def render_montage(panels: Sequence[tuple[str, np.ndarray | Image.Image]]) -> np.ndarray:
    """Arrange (caption, image) pairs in one row, and return the figure as (H, W, 3) uint8."""
    images = [Image.fromarray(image) if isinstance(image, np.ndarray) else image for _, image in panels]
    column_widths = [max(image.width, _MIN_COLUMN_WIDTH) + _MARGIN for image in images]
    height = max(image.height for image in images) + _CAPTION_HEIGHT + 2 * _MARGIN
    montage = Image.new("RGB", (_MARGIN + sum(column_widths), height), "white")
    left = _MARGIN
    for (caption, _), image, column_width in zip(panels, images, column_widths, strict=True):
        ImageDraw.Draw(montage).text((left, _MARGIN), caption, "black", ImageFont.load_default(_FONT_SIZE))
        montage.paste(image, (left, _MARGIN + _CAPTION_HEIGHT))
        left += column_width
    return np.asarray(montage)


def render_assessment(
    image: np.ndarray,
    *,
    caption: str,
    mask: np.ndarray,
    orientation: np.ndarray,
    moisture: np.ndarray,
    memberships: Mapping[str, float],
) -> np.ndarray:
    """Render a print with its mask, orientation field, moisture map and class memberships, as (H, W, 3) uint8."""
    scale_factor = _PANEL_SIZE / max(image.shape)
    size = max(1, round(image.shape[1] * scale_factor)), max(1, round(image.shape[0] * scale_factor))
    resized = Image.fromarray(image).resize(size).convert("RGB")
    resized_mask = Image.fromarray(mask).resize(size)
    faded = _blend_with_color(resized, (255, 255, 255), 0.55)
    mask_panel = Image.composite(resized, _blend_with_color(resized, _BACKGROUND_COLOR, 0.5), resized_mask)
    moisture_panel = Image.composite(_overlay_moisture(resized, moisture), faded, resized_mask)
    return render_montage(
        [
            (caption, resized),
            ("Mask (background in red)", mask_panel),
            ("Ridge flow", _overlay_orientation(faded, mask, orientation, scale_factor)),
            ("Moisture (orange dry, blue wet)", moisture_panel),
            ("Memberships", _render_bar_chart(memberships)),
        ]
    )


def _blend_with_color(image: Image.Image, color: tuple[int, int, int], opacity: float) -> Image.Image:
    return Image.blend(image, Image.new("RGB", image.size, color), opacity)


def _overlay_orientation(
    panel: Image.Image, mask: np.ndarray, orientation: np.ndarray, scale_factor: float
) -> Image.Image:
    """Draw a line segment at each foreground grid point. It is supersampled, since Pillow does not antialias lines."""
    canvas = panel.resize((_SUPERSAMPLING_FACTOR * panel.width, _SUPERSAMPLING_FACTOR * panel.height))
    draw = ImageDraw.Draw(canvas)
    step = _ORIENTATION_GRID_STEP
    for y in range(step // 2, panel.height - 1, step):
        for x in range(step // 2, panel.width - 1, step):
            index = int(y / scale_factor), int(x / scale_factor)
            if mask[index]:
                half_segment = 0.42 * step * np.exp(1j * orientation[index])
                endpoints = [_SUPERSAMPLING_FACTOR * (complex(x, y) + sign * half_segment) for sign in (-1, 1)]
                draw.line([(point.real, point.imag) for point in endpoints], _ORIENTATION_COLOR, width=4)
    return canvas.reduce(_SUPERSAMPLING_FACTOR)


def _overlay_moisture(panel: Image.Image, moisture: np.ndarray) -> Image.Image:
    levels = Image.fromarray(np.interp(np.nan_to_num(moisture), _MOISTURE_RANGE, (0, 255)).astype(np.uint8))
    levels = levels.resize(panel.size, Image.Resampling.NEAREST)
    return Image.blend(panel, ImageOps.colorize(levels, _DRY_COLOR, _WET_COLOR, mid=_GOOD_COLOR), 0.75)


def _render_bar_chart(memberships: Mapping[str, float]) -> Image.Image:
    label_width, max_bar_length, value_width, row_height, bar_height = 92, 150, 48, 34, 24
    size = label_width + max_bar_length + value_width, row_height * max(1, len(memberships))
    chart = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(chart), ImageFont.load_default(_FONT_SIZE)
    for row_index, (label, membership) in enumerate(memberships.items()):
        top, right = row_height * row_index, label_width + round(max_bar_length * membership)
        draw.text((0, top + 3), label, "black", font)
        draw.rectangle((label_width, top, right, top + bar_height), _WET_COLOR)
        draw.text((right + 6, top + 3), f"{membership:.2f}", "black", font)
    return chart
