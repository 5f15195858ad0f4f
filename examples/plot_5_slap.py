"""
The fingers of a slap
=====================

`fpfilters.split_fingers` finds each finger of a slap or a card, from left to right. Assess the fingers one by one,
because one bad finger can hide among good ones.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Rectangle

import fpfilters
from fpfilters.synthetic import degrade, make_print

slap = np.full((600, 1250), 255, np.uint8)
for index, top in enumerate([130, 10, 50, 190]):
    finger = make_print((400, 320), seed=index + 1)
    image = np.where(finger.mask, degrade(finger, "dry", seed=5), 255) if index == 2 else finger.image
    region = slap[top : top + 400, 300 * index : 300 * index + 320]
    region[:] = np.minimum(region, image)

figure, axes = plt.subplots(figsize=(10, 5), layout="constrained")
axes.imshow(slap, cmap="gray", vmin=0, vmax=255)
axes.set(xticks=[], yticks=[])
for index, finger in enumerate(fpfilters.split_fingers(slap, dpi=500)):
    left, top, right, bottom = finger.bounding_box
    assessment = fpfilters.assess(finger.image, dpi=finger.dpi)
    minutiae = fpfilters.extract_minutiae(finger.image, dpi=finger.dpi)
    color = f"C{index}"
    axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor=color, linewidth=2))
    caption = f"score {assessment.score:.0f}, {len(minutiae)} minutiae"
    axes.text(left + 8, bottom - 12, caption, color="white", backgroundcolor=color)
plt.show()
