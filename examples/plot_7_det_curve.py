"""
Does enhancement help a matcher?
================================

`fpfilters.evaluation.evaluate` scores every pair of prints, here with NIST's MINDTCT and BOZORTH3. The detection error
trade-off (DET) curve shows both error rates at every threshold. See :doc:`/evaluation`.
"""

from functools import partial

import matplotlib.pyplot as plt

import fpfilters
from fpfilters import evaluation
from fpfilters.synthetic import degrade, make_print

images, fingers = [], []
for seed in range(10):
    for impression, condition in enumerate(["dry", "wet", "inked", "latent"]):
        small_sensor = make_print((224, 192), seed=seed, impression=impression)
        images.append(degrade(small_sensor, condition, seed=len(images)))
        fingers.append(seed)

enhance = partial(fpfilters.enhance, dpi=500)
results = {
    "raw": evaluation.evaluate(images, fingers, dpi=500),
    "enhanced": evaluation.evaluate(images, fingers, dpi=500, enhancer=enhance),
}
plt.figure(evaluation.plot_det(results))
plt.show()

# %%
# Ten fingers give a wide interval. The difference is significant only if the interval excludes 0.

change = evaluation.eer_difference(results["enhanced"], results["raw"])
print(f"Change of the EER: {change.value:+.1f} points (95% interval {change.low:+.1f} to {change.high:+.1f})")
