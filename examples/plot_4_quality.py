"""
Accepting or rejecting a capture
================================

`fpfilters.assess` scores a print, and gives a reason if it should be captured again. See :doc:`/quality`.
"""

import matplotlib.pyplot as plt
import numpy as np

import fpfilters
from fpfilters.synthetic import add_clutter, degrade, make_print

finger = make_print(seed=3)
blank = np.full_like(finger.image, 255)
fingertip = blank.copy()
fingertip[:130] = finger.image[:130]
captures = {
    "Undegraded": finger.image,
    "Dry": degrade(finger, "dry", seed=5),
    "Fingertip only": fingertip,
    "Text": add_clutter(blank, "text", seed=1),
}
assessments = fpfilters.assess(list(captures.values()), dpi=500)

figure, row = plt.subplots(1, len(captures), figsize=(10, 3.7), layout="constrained")
for axes, (name, image), assessment in zip(row, captures.items(), assessments, strict=True):
    axes.imshow(image, cmap="gray", vmin=0, vmax=255)
    axes.set(title=name, xticks=[], yticks=[])
    axes.set_xlabel(f"score {assessment.score:.0f}, {'usable' if assessment.usable else 'unusable'}", fontsize="large")
    if not assessment.usable:
        print(f"{name}: {assessment.reason}")
plt.show()
