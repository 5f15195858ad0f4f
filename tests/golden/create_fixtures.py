"""Create the golden tests' input images and one file of each stored format, in `fixtures/`.

    python tests/golden/create_fixtures.py

The committed fixtures were written by fpfilters 0.6.0 and stand for files that users have, so this script never
replaces one. For a new format version, add a fixture under a new name.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import fpfilters
from fpfilters.synthetic import degrade, make_print

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
NETWORK_WIDTHS = {
    "ridgenet": 0.05,
    **dict.fromkeys(["fp-e-gan", "mu-gan", "du-gan"], 0.02),
    **dict.fromkeys(["deconvnet", "mu-deconvnet", "du-deconvnet"], 0.07),
    **dict.fromkeys(["runet", "mu-runet", "du-runet"], 0.06),
}
# Between them, these two states have every type of key: Muon, Adam, the network and the discriminator.
RESUMABLE_NETWORKS = ("ridgenet", "fp-e-gan")
STEP_COUNT, CHECKPOINT_STEP = 200, 198


def create_inputs(path):
    """Save `large`, a print with background, and `small`, two impressions each of three fingers."""
    large = degrade(make_print((288, 224), seed=1, pattern="whorl", period=8), "dry", seed=1)
    small = [
        degrade(make_print((176, 144), seed=index // 2, impression=index), kind, seed=index)
        for index, kind in enumerate(["dry", "wet", "scarred", "inked", "dirty", "wet"])
    ]
    np.savez_compressed(path, large=large, small=np.stack(small))


def create_quality_model(path):
    with np.load(FIXTURE_DIRECTORY / "inputs.npz") as inputs:
        images = [*inputs["small"][:, :112], *inputs["small"][:, -112:]]
    fpfilters.QualityModel.fit(images, dpi=500, light_ridges=False).save(path)


def create_checkpoint(path, network):
    """Train `network` briefly. For a resumable one, also keep the training state at CHECKPOINT_STEP."""
    import fpfilters_nn

    rate = 0.003 if network == "fp-e-gan" else 0.01  # At 0.01, this generator collapses to a white image.
    recipe = fpfilters_nn.Recipe(
        network=network, width=NETWORK_WIDTHS[network], steps=STEP_COUNT, batch=2, patch=64, rate=rate
    )
    with tempfile.TemporaryDirectory() as run_directory:

        def copy_state(progress):
            state_path = path.with_suffix(".state.safetensors")
            if progress.step == CHECKPOINT_STEP and network in RESUMABLE_NETWORKS and not state_path.exists():
                shutil.copyfile(Path(run_directory, "state.safetensors"), state_path)

        fpfilters_nn.train(recipe, run_directory, save_every=CHECKPOINT_STEP, report=copy_state)
        shutil.copyfile(Path(run_directory, "model.safetensors"), path)


def main():
    FIXTURE_DIRECTORY.mkdir(exist_ok=True)
    jobs = [("inputs.npz", create_inputs), ("quality_model.v1.json", create_quality_model)]
    jobs += [(f"{network}.v1.safetensors", create_checkpoint, network) for network in NETWORK_WIDTHS]
    for file_name, create_fixture, *arguments in jobs:
        if not (FIXTURE_DIRECTORY / file_name).exists():
            create_fixture(FIXTURE_DIRECTORY / file_name, *arguments)
            print(f"created {file_name} with {Path(fpfilters.__file__).parent}")


if __name__ == "__main__":
    main()
