"""The result type of `evaluate`."""

from dataclasses import dataclass

import numpy as np

from fpfilters.evaluation.error_rates import cmc_curve, equal_error_rate, fnmr_at_fmr
from fpfilters.evaluation.reference_metrics import Fidelity


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of one method on one set of prints. All rates are in percent.

    Attributes
    ----------
    fingers : (prints,) int array
        Each print's finger ID, from 0 in order of first appearance.
    pairs : (pairs, 2) int array
        Indices of the prints in each compared pair.
    scores : (pairs,) array
        The matcher's score for each pair.
    rejected : tuple of int
        Indices of the prints for which template extraction failed. All their pairs score 0.
    ranks : (probes,) int array or None
        With `identify`, the rank of each probe's mate.
    nfiq2 : (prints,) int array or None
        With `nfiq2`, each print's NFIQ 2 score.
    fidelity : tuple of Fidelity or None
        With `truths`, each print's full-reference metrics.
    """

    fingers: np.ndarray
    pairs: np.ndarray
    scores: np.ndarray
    rejected: tuple[int, ...] = ()
    ranks: np.ndarray | None = None
    nfiq2: np.ndarray | None = None
    fidelity: tuple[Fidelity, ...] | None = None

    @property
    def finger_count(self) -> int:
        """Number of distinct fingers."""
        return int(self.fingers.max()) + 1

    @property
    def is_genuine(self) -> np.ndarray:
        """For each pair, whether both prints are from the same finger."""
        return np.equal(*self.fingers[self.pairs].T)

    @property
    def genuine(self) -> np.ndarray:
        """Scores of the mated pairs."""
        return self.scores[self.is_genuine]

    @property
    def impostor(self) -> np.ndarray:
        """Scores of the non-mated pairs."""
        return self.scores[~self.is_genuine]

    @property
    def eer(self) -> float:
        """Equal error rate."""
        return equal_error_rate(self.genuine, self.impostor)

    @property
    def fmr100(self) -> float:
        """Lowest FNMR with an FMR of at most 1%."""
        return fnmr_at_fmr(self.genuine, self.impostor, 1)

    @property
    def fmr1000(self) -> float:
        """Lowest FNMR with an FMR of at most 0.1%."""
        return fnmr_at_fmr(self.genuine, self.impostor, 0.1)

    @property
    def cmc(self) -> np.ndarray:
        """Rank-k identification rates, with rank 1 at index 0."""
        if self.ranks is None:
            raise ValueError("This evaluation has no ranks. Pass identify=True to evaluate.")
        return cmc_curve(self.ranks, self.finger_count)
