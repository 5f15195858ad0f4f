"""
The stages of enhancement
=========================

`fpfilters.analyze` returns the intermediate results of one run. :doc:`/methods` describes each stage.
"""

import matplotlib.pyplot as plt
import numpy as np

import fpfilters
from fpfilters.synthetic import degrade, make_print

finger = make_print(seed=3)
image = degrade(finger, "dry", seed=5)
analysis = fpfilters.analyze(image, dpi=500)

# %%
# The orientation, the period and the reliability are meaningful only inside the mask.

background = ~analysis.mask
gray = {"cmap": "gray", "vmin": 0, "vmax": 255}
panels = {
    "Input": (image, gray),
    "QAP, if requested": (fpfilters.qap(image, dpi=500), gray),
    "Mask": (analysis.mask, {"cmap": "gray_r"}),
    "Orientation, degrees": (
        np.ma.array(np.degrees(analysis.orientation), mask=background),
        {"cmap": "twilight", "vmin": 0, "vmax": 180, "interpolation": "nearest"},
    ),
    "Period, pixels": (np.ma.array(analysis.period, mask=background), {"cmap": "viridis"}),
    "Reliability": (np.ma.array(analysis.reliability, mask=background), {"cmap": "magma", "vmin": 0, "vmax": 1}),
    "Enhanced": (analysis.enhanced, gray),
    "Ground truth": (finger.image, gray),
}
figure, grid = plt.subplots(2, 4, figsize=(10, 6.6), layout="constrained")
for axes, (title, (values, style)) in zip(grid.flat, panels.items(), strict=True):
    artist = axes.imshow(values, **style)
    axes.set(title=title, xticks=[], yticks=[])
    if np.ma.isMaskedArray(values):
        figure.colorbar(artist, cax=axes.inset_axes((0, -0.06, 1, 0.04)), orientation="horizontal")
plt.show()
