"""Time the 21 features against a full-frame reference implementation and against PyRadiomics, in one run.

    python -m scripts.benchmark_features --radiomics DIRECTORY

DIRECTORY is PyRadiomics' own virtual environment. It is built there if missing, which needs a C compiler.
Each tool gets the same 1024 x 768 frame, already in memory, and one thread. Rounds interleave the tools.
"""

import argparse
import os
import subprocess
import tempfile
import time
import venv
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

from rcaf_monai.quantitative.features import measure
from rcaf_monai.quantitative.settings import FeatureSettings
from tests.quantitative import reference_features
from tests.quantitative.phantoms import make_speckled_nodule

SHAPE, SPACING = (768, 1024), (0.06, 0.06)
UNREFINED = FeatureSettings(refine=False)

# Times one extraction for each line it reads. The image is float: uint8 gives wrong GLCM values.
RADIOMICS = """
import logging, sys, time
import numpy as np, SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor
logging.disable(logging.WARNING)
arrays = np.load(sys.argv[1])
image = sitk.GetImageFromArray(arrays["pixels"].astype(np.float32))
mask = sitk.GetImageFromArray(arrays["mask"].astype(np.uint8))
for volume in image, mask:
    volume.SetSpacing(arrays["spacing"][::-1].tolist())
extractor = RadiomicsFeatureExtractor(force2D=True, binWidth=32, additionalInfo=False)
extractor.disableAllFeatures()
for family in "shape2D", "firstorder", "glcm":
    extractor.enableFeatureClassByName(family)
for _ in sys.stdin:
    start = time.perf_counter()
    assert len(extractor.execute(image, mask)) > 40
    print(time.perf_counter() - start, flush=True)
"""


def install_radiomics(directory: Path) -> Path:
    """Return the interpreter of PyRadiomics' environment, which is built on first use."""
    python = directory / "bin" / "python"
    if not any(directory.glob("lib/*/site-packages/radiomics")):
        venv.create(directory, with_pip=True)
        install = [python, "-m", "pip", "install", "--quiet"]
        subprocess.run([*install, "setuptools", "wheel", "numpy>=2", "versioneer"], check=True)
        subprocess.run([*install, "--no-build-isolation", "pyradiomics==3.0.1"], check=True)
    return python


def time_call(job: Callable[[], object]) -> float:
    """Return the duration of one call, in seconds."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def time_implementations(diameter: float, python: Path, rounds: int) -> list[float]:
    """Return the median ms of `measure`, of it with refinement, of the reference and of PyRadiomics."""
    pixels, mask = make_speckled_nodule(SHAPE, SPACING, diameter, seed=0)
    result, expected = (
        measure(pixels, mask, SPACING, settings=UNREFINED),
        reference_features.compute_features(pixels, mask, SPACING),
    )
    np.testing.assert_allclose([result.values[name] for name in expected], list(expected.values()), rtol=1e-6)
    jobs = [
        lambda: measure(pixels, mask, SPACING, settings=UNREFINED),
        lambda: measure(pixels, mask, SPACING),
        lambda: reference_features.compute_features(pixels, mask, SPACING),
    ]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as directory:
        np.savez(input_path := Path(directory) / "input.npz", pixels=pixels, mask=mask, spacing=SPACING)
        with subprocess.Popen([python, "-c", RADIOMICS, input_path], env=one_thread, **pipes) as process:
            times = []
            for _ in range(rounds + 1):
                print(file=process.stdin, flush=True)
                radiomics_seconds = float(process.stdout.readline())
                times.append([*map(time_call, jobs), radiomics_seconds])
    return [1000 * median(column) for column in zip(*times[1:], strict=True)]  # the first round warms up


def main() -> None:
    """Print the times and their ratios as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--radiomics", type=Path, default=Path("runs/radiomics"), metavar="DIRECTORY")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--diameters", type=float, nargs="+", default=[8, 20, 40], metavar="MM")
    options = parser.parse_args()
    python = install_radiomics(options.radiomics)
    print("| Nodule | 21 features | With refinement | Reference | PyRadiomics |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for diameter in options.diameters:
            unrefined_ms, refined_ms, *others = time_implementations(diameter, python, options.rounds)
            cells = " | ".join(f"{other:.0f} ms ({other / unrefined_ms:.1f}×)" for other in others)
            print(f"| {diameter:g} mm | {unrefined_ms:.1f} ms | {refined_ms:.1f} ms | {cells} |")


if __name__ == "__main__":
    main()
