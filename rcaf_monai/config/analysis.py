"""Settings of the commands that need no network. Each docstring is the command's `--help`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rcaf_monai.config.base import Config, Fraction, Names, NonNegativeInt, PositiveInt
from rcaf_monai.errors import InputError
from rcaf_monai.files import JsonObject


@dataclass(frozen=True)
class CheckConfig(Config):
    """Validate a cohort, and print a summary with every issue found. Any error gives exit status 1.

    Args:
        data: a manifest, a directory that holds manifest.csv, or a directory in a known layout.
        sheet: an HTML file to write, with each scan and its mask as the networks get them.
        pictures: the maximum number of frames on the sheet; those with a warning come first.
        labels: whether each exam needs a diagnosis; False for a cohort that only trains the segmenter.
        masks: whether each frame needs a mask.
        list_all: print every occurrence of a repeated problem, and not only its count and examples.
        test_fraction: for the forecast; by default that of `rcaf train`, like the next two.
        sensitivity: the target of the sensitivity threshold.
        confidence: the level at which the threshold must reach that target.
    """

    data: Path
    sheet: Path | None = None
    pictures: PositiveInt = 400
    labels: bool = True
    masks: bool = True
    list_all: bool = False
    test_fraction: Fraction | None = None
    sensitivity: float | None = None
    confidence: float | None = None

    def __post_init__(self) -> None:
        if self.sheet is not None and self.sheet.suffix.lower() != ".html":
            raise InputError(
                f"--sheet must end in .html; got {self.sheet}.", "For example, give --sheet check.html."
            )


@dataclass(frozen=True)
class CompareConfig(Config):
    """Compare each run with the first, and write comparison.csv and report.html.

    Args:
        runs: output directories of `rcaf train` or `rcaf evaluate`. The first is the reference.
        output_dir: the output directory.
        split: `development` compares out-of-fold predictions, `test` the test cohort's.
        score: a manifest column, such as TI-RADS, to compare as well. Higher means more suspicious.
            Without such a column, `tirads` and `eu_tirads` are computed from the descriptors.
        dataset_dir: the manifest that holds that column, if not the first run's own data.
        resamples: the number of bootstrap resamples.
        seed: the seed of the bootstrap.
        cut_point: the lowest score that calls for a biopsy. By default, TI-RADS management, or BI-RADS 4.
        clinical: manifest columns, such as age,sex, to show what each run adds to them.
    """

    runs: tuple[Path, ...]
    output_dir: Path
    split: Literal["development", "test"] = "development"
    score: str | None = None
    dataset_dir: Path | None = None
    resamples: NonNegativeInt = 2000
    seed: NonNegativeInt = 0
    cut_point: str | None = None
    clinical: Names = ()

    def __post_init__(self) -> None:
        if self.cut_point and not self.score:
            raise InputError("--cut_point applies to a score.", "Add --score COLUMN.")
        if not self.runs or len(self.runs) + bool(self.score) < 2:
            raise InputError(
                "a comparison needs two sides.", "Give two or more runs, or one run and --score COLUMN."
            )


@dataclass(frozen=True)
class FeaturesConfig(Config):
    """Measure the 21 features on every frame, and write features.csv.

    Args:
        data: a manifest, a directory that holds manifest.csv, or a directory in a known layout.
        output_dir: the output directory.
        refine: move each contour to the nearest edge first; False keeps the given mask.
        feature_settings: other settings to change, such as '{ring_outer_mm: 5}'.
        workers: the number of processes; by default, one for each core.
    """

    data: Path
    output_dir: Path = Path("runs/features")
    refine: bool = True
    feature_settings: JsonObject | None = None
    workers: PositiveInt | None = None


@dataclass(frozen=True)
class LabelManifestConfig(Config):
    """Write STUDIES/labelled.csv, with a row for each frame whose label has been submitted.

    Patients, diagnoses and spacing come from STUDIES/patients.csv, or else from DICOM headers. A proposal
    that was submitted unchanged has the mask_source `predicted`.

    Args:
        studies: the directory that MONAI Label served.
    """

    studies: Path
