"""
Four filters on three skin conditions
=====================================

The ``method`` of `fpfilters.enhance` selects the contextual filter. A stack of prints is enhanced in one call.
"""

import matplotlib.pyplot as plt
import numpy as np

import fpfilters
from fpfilters.synthetic import degrade, make_print

conditions = ["dry", "wet", "scarred"]
finger = make_print(seed=9)
stack = np.stack([degrade(finger, condition, seed=9) for condition in conditions])
columns = {"input": stack} | {method: fpfilters.enhance(stack, method=method, dpi=500) for method in fpfilters.METHODS}

figure, grid = plt.subplots(len(conditions), len(columns), figsize=(10, 7.6), layout="constrained")
for column, (title, images) in zip(grid.T, columns.items(), strict=True):
    column[0].set_title(title)
    for axes, image in zip(column, images, strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set(xticks=[], yticks=[])
for axes, condition in zip(grid[:, 0], conditions, strict=True):
    axes.set_ylabel(condition, fontsize="large")
plt.show()
