"""The public sets that the benchmarks read: FVC's B sets and the MINEX III validation prints."""

import argparse
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import fpfilters
from fpfilters.evaluation import Evaluation, Matcher, evaluate

TUNING_SETS = [*(f"fvc{year}/DB{number}_B" for year in (2000, 2002) for number in (1, 2, 3, 4)), "minex"]
TEST_SETS = [f"fvc2004/DB{number}_B" for number in (1, 2, 3, 4)]
DPI_OVERRIDES = {"fvc2002/DB2_B": 569}
MAX_IMPOSTORS = 3000
DATA_HELP = "the directory that contains fvc2000, fvc2002, fvc2004 and minex"


@dataclass(frozen=True)
class Dataset:
    name: str
    paths: list[Path]
    images: list[np.ndarray]
    fingers: list[str]
    dpi: int

    @property
    def seed(self) -> int:
        """The seed of the bootstrap: equal for all methods on this set, and independent between sets."""
        return zlib.crc32(self.name.encode())

    def evaluate_enhancer(
        self, enhancer: Callable[[np.ndarray], np.ndarray] | None, matcher: str | Matcher = "bozorth3"
    ) -> Evaluation:
        """Score all genuine pairs and a fixed sample of at most MAX_IMPOSTORS impostor pairs."""
        return evaluate(
            self.images, self.fingers, enhancer=enhancer, matcher=matcher, max_impostors=MAX_IMPOSTORS, dpi=self.dpi
        )


def load_dataset(data_directory: Path, name: str, finger_count: int | None = None) -> Dataset:
    """Load the prints of the first `finger_count` fingers, or of all."""
    paths = sorted((data_directory / name).glob("*_*.*"))
    if not paths:
        raise SystemExit(f"{data_directory / name} contains no files named FINGER_IMPRESSION.")
    fingers = [path.stem.rsplit("_", 1)[0] for path in paths]
    if finger_count:
        selected = sorted(set(fingers))[:finger_count]
        paths = [path for path, finger in zip(paths, fingers, strict=True) if finger in selected]
        fingers = [finger for finger in fingers if finger in selected]
    return Dataset(name, paths, [fpfilters.imread(path) for path in paths], fingers, DPI_OVERRIDES.get(name, 500))


def build_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=DATA_HELP)
    return parser
