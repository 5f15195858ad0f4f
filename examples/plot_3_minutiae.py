"""
Minutiae and templates
======================

`fpfilters.extract_minutiae` takes the raw print, and gives each minutia a position, a direction, a type and a
confidence. :doc:`/minutiae` defines them.
"""

import matplotlib.pyplot as plt
import numpy as np

import fpfilters
from fpfilters.synthetic import degrade, make_print

finger = make_print(seed=7, pattern="left loop")
image = degrade(finger, "dirty", seed=2)
minutiae = fpfilters.extract_minutiae(image, dpi=500)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 5.6), layout="constrained")
for axes, title, background in (left, "Types and directions", image), (right, "Against the ground truth", finger.image):
    axes.imshow(background, cmap="gray", vmin=0, vmax=255, alpha=0.45)
    axes.set(title=title, xticks=[], yticks=[])

for type_code, label, color in (1, "ending", "tab:red"), (2, "bifurcation", "tab:blue"):
    subset = minutiae[minutiae.type == type_code]
    left.scatter(subset.x, subset.y, facecolors="none", edgecolors=color, label=label)
    left.quiver(subset.x, subset.y, np.cos(subset.direction), np.sin(subset.direction), angles="xy", color=color)
left.scatter(*minutiae.cores.T, 90, "tab:green", "s", label="core")
left.scatter(*minutiae.deltas.T, 90, "tab:green", "^", label="delta")

right.scatter(*finger.minutiae[:, :2].T, 130, facecolors="none", edgecolors="black", label="true minutia")
points = right.scatter(minutiae.x, minutiae.y, 30, minutiae.confidence, cmap="plasma_r", vmin=0, vmax=1)
figure.colorbar(points, label="confidence", shrink=0.7)
figure.legend(loc="outside lower center", ncols=5)
plt.show()

# %%
# A template is a standard record that other systems read.

print(minutiae)
print(f"ISO/IEC 19794-2 record: {len(minutiae.to_iso_19794_2())} bytes")
print("NBIS .xyt:", *minutiae[:3].to_xyt().splitlines(), sep="\n")
