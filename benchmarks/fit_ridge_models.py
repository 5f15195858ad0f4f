"""Refit the field network, then the minutia classifier and the reliability map, which depend on it.

It overwrites their JSON files in `fpfilters/`. The examples are synthetic prints and the MINEX III prints. No FVC set
is read. Run it after any change to the segmentation or to the stages before the field network.
"""

import datasets
import ridge_examples
from fit_field_network import fit_field_network
from fit_minutiae_model import fit_minutiae_model

MIN_LABELLED_PIXELS = 25_000
REAL_COPY_COUNT, SYNTHETIC_COPY_COUNT = 4, 5
SYNTHETIC_FINGER_COUNT, SINUSOID_COUNT = 100, 260


def main() -> None:
    minex = datasets.load_dataset(datasets.build_parser(__doc__).parse_args().data, "minex")
    real = [
        each for each in map(ridge_examples.label_real_print, minex.images) if each.weight.sum() > MIN_LABELLED_PIXELS
    ]
    synthetic = list(map(ridge_examples.make_synthetic_finger, range(SYNTHETIC_FINGER_COUNT)))
    examples = [
        *ridge_examples.generate_examples(real, REAL_COPY_COUNT, seed=0),
        *ridge_examples.generate_examples(synthetic, SYNTHETIC_COPY_COUNT, seed=1),
        *ridge_examples.generate_sinusoids(SINUSOID_COUNT),
    ]
    fit_field_network(examples)
    fit_minutiae_model(examples, minex)


if __name__ == "__main__":
    main()
