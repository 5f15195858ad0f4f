"""The figure that a notebook shows for an `Analysis`, and the overlays of the quality report."""

import io
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from fpfilters.backend import to_host
from fpfilters.minutiae.template import BIFURCATION, ENDING, Minutiae
from fpfilters.pipeline import EnhanceOptions, Pipeline
from fpfilters.visualization import render_montage

MAX_PRINT_COUNT = 4
"""Of a batch, only this many prints are shown."""

# Lengths are in pixels of the figure.
_PANEL_SIZE, _SUPERSAMPLING_FACTOR = 400, 3
_MARKER_RADIUS, _DIRECTION_LENGTH, _SINGULAR_POINT_RADIUS = 4, 13, 9
_TYPE_COLORS = {ENDING: (215, 25, 28), BIFURCATION: (26, 100, 200)}
_SINGULAR_POINT_COLOR = (0, 140, 60)
_BACKGROUND_COLOR = (240, 190, 90)


def draw_minutiae(panel: Image.Image, minutiae: Minutiae, black_level: int = 160) -> Image.Image:
    """Draw on a faded copy of `panel`, which shows the image at any size. Opacity increases with confidence."""
    factor = _SUPERSAMPLING_FACTOR
    faded = panel.point(lambda level: black_level + level * (255 - black_level) // 255)
    canvas = faded.resize((factor * panel.width, factor * panel.height))
    canvas, scale = canvas.convert("RGB"), canvas.width / minutiae.image_shape[1]
    draw = ImageDraw.Draw(canvas, "RGBA")
    for x, y, direction, minutia_type, confidence in minutiae.rows.tolist():
        x, y, length = scale * (x + 0.5), scale * (y + 0.5), factor * _DIRECTION_LENGTH
        color = (*_TYPE_COLORS[int(minutia_type)], round(70 + 185 * confidence))
        draw.circle((x, y), factor * _MARKER_RADIUS, outline=color, width=factor + 1)
        draw.line([x, y, x + length * np.cos(direction), y + length * np.sin(direction)], color, factor + 1)
    for points, side_count in (minutiae.cores, 4), (minutiae.deltas, 3):
        for x, y in (scale * (points + 0.5)).tolist():
            circle = x, y, factor * _SINGULAR_POINT_RADIUS
            draw.regular_polygon(circle, side_count, outline=_SINGULAR_POINT_COLOR, width=2 * factor)
    return canvas.reduce(factor)


def render_overlay(image: Image.Image, mask: np.ndarray, minutiae: Minutiae) -> Image.Image:
    """Return `image` at the size of a panel, with its minutiae, and tinted outside `mask`."""
    size = _compute_panel_size(minutiae)
    panel = draw_minutiae(image.resize(size), minutiae, black_level=50)
    tinted = Image.blend(panel, Image.new("RGB", size, _BACKGROUND_COLOR), 0.35)
    return Image.composite(panel, tinted, Image.fromarray(mask).resize(size))


def _compute_panel_size(minutiae: Minutiae) -> tuple[int, int]:
    height, width = (max(1, round(side * _PANEL_SIZE / max(minutiae.image_shape))) for side in minutiae.image_shape)
    return width, height


def _render_print(images: list[np.ndarray], minutiae: Minutiae) -> Image.Image:
    """`images` are the input, the enhanced image and the mask."""
    size = _compute_panel_size(minutiae)
    original, enhanced, mask = (Image.fromarray(image).convert("L").resize(size) for image in images)
    panels = [
        (f"Input, {minutiae.dpi:.0f} dpi", original),
        ("Enhanced", enhanced),
        ("Mask", mask),
        (f"{len(minutiae)} minutiae (endings in red)", draw_minutiae(enhanced, minutiae)),
    ]
    return Image.fromarray(render_montage(panels))


def render_analysis_png(pipelines: Iterable[Pipeline], options: EnhanceOptions, min_confidence: float) -> bytes | None:
    """Return a row of panels for each of the first prints, or None for an empty batch."""
    members = [(index, position, each) for each in pipelines for position, index in enumerate(each.stack.indices)]
    rows = []
    for _, position, pipeline in sorted(members, key=lambda member: member[0])[:MAX_PRINT_COUNT]:
        with pipeline.stack.placement.activate():
            stacks = pipeline.stack.images, pipeline.enhance_images(*options), pipeline.compute_mask()
            minutiae = pipeline.extract_minutiae(options, min_confidence)[position]
            rows.append(_render_print([to_host(images[position]) for images in stacks], minutiae))
    if not rows:
        return None
    figure, top = Image.new("RGB", (max(row.width for row in rows), sum(row.height for row in rows)), "white"), 0
    for row in rows:
        figure.paste(row, (0, top))
        top += row.height
    figure.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
