"""
Data and model uncertainty
==========================

`fpfilters_nn.predict` reports how far to trust each pixel. Data uncertainty is high where the image does not determine
the ridges, and model uncertainty where dropout samples of the network disagree. See :doc:`/network`.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage

import fpfilters_nn
from fpfilters.synthetic import degrade, make_print

image = degrade(make_print(seed=3), "dry", seed=5)
image[210:290, 170:250] = ndimage.gaussian_filter(image, 6)[210:290, 170:250]  # A smudge erases the ridges.
prediction = fpfilters_nn.predict(image, dpi=500)

figure, row = plt.subplots(1, 4, figsize=(10, 3.9), layout="constrained")
for axes, (title, pixels) in zip(row[:2], {"Input": image, "Enhanced": prediction.enhanced}.items(), strict=True):
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255)
    axes.set(title=title, xticks=[], yticks=[])
variances = {"Data uncertainty": prediction.data_uncertainty, "Model uncertainty": prediction.model_uncertainty}
for axes, (title, variance) in zip(row[2:], variances.items(), strict=True):
    artist = axes.imshow(variance, cmap="magma", vmin=0, vmax=np.percentile(variance, 99.5))
    axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(artist, cax=axes.inset_axes((0, -0.06, 1, 0.04)), orientation="horizontal", label="variance")
plt.show()
