"""Evaluate enhancement by matcher error rates. Matching and plots need the `evaluation` extra."""

from fpfilters.evaluation.bootstrap import Interval, eer_difference, eer_interval
from fpfilters.evaluation.error_rates import cmc_curve, det_curve, equal_error_rate, fnmr_at_fmr, mate_ranks
from fpfilters.evaluation.experiment import evaluate
from fpfilters.evaluation.matchers import MATCHERS, Matcher
from fpfilters.evaluation.mcc import cylinder_code, cylinder_code_score
from fpfilters.evaluation.minutiae import extract_minutiae
from fpfilters.evaluation.nbis import nfiq2
from fpfilters.evaluation.plots import plot_cmc, plot_det, plot_nfiq2
from fpfilters.evaluation.protocols import PROTOCOLS, finger_and_impression
from fpfilters.evaluation.reference_metrics import Fidelity, dice, fidelity, jaccard, minutiae_changes, psnr
from fpfilters.evaluation.results import Evaluation

__all__ = [
    "MATCHERS",
    "PROTOCOLS",
    "Evaluation",
    "Fidelity",
    "Interval",
    "Matcher",
    "cmc_curve",
    "cylinder_code",
    "cylinder_code_score",
    "det_curve",
    "dice",
    "eer_difference",
    "eer_interval",
    "equal_error_rate",
    "evaluate",
    "extract_minutiae",
    "fidelity",
    "finger_and_impression",
    "fnmr_at_fmr",
    "jaccard",
    "mate_ranks",
    "minutiae_changes",
    "nfiq2",
    "plot_cmc",
    "plot_det",
    "plot_nfiq2",
    "psnr",
]
