"""The layouts in which image and mask files are paired by name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from rcaf_monai.data.cohort import CLASS_NAMES, Cohort, Exam, Exclusion, LabelKind, Sample, Split
from rcaf_monai.data.folders import SUFFIXES, get_image_stem, is_image, list_files, scan_directory
from rcaf_monai.data.issues import DataRequirements, ValidationIssue, ValidationResult
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.sources.cells import find_split
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import MaskFiles
from rcaf_monai.imaging.io.readers import is_dicom

PathsByStem = Mapping[str, list[Path]]
"""Files by their relative path without the extension."""

MASK_STEM = re.compile(
    r"(?P<image>.+?)[_\- .](?:mask|seg|segmentation|gt)(?:[_\- ]?(?P<number>\d{1,9}))?", re.IGNORECASE
)
SIMILAR_MASK_STEM = re.compile(
    r"(?P<image>.+?)[_\- .]+(?:(?:mask|seg|lesion|nodule|tumou?r|other)[^/]*|\(?\d+\)?)", re.IGNORECASE
)
BUSI_STEM = re.compile(r"(.*/)?(benign|malignant|normal) \(\d+\)")
NO_NODULE_DIRECTORY = "normal"


class PairsLayout:
    """`images/` beside `masks/`."""

    name = "images and masks"
    label_source = "benign/ and malignant/ directories inside images/ and masks/"

    def match_directory(self, directory: Path) -> bool:
        """Return whether `images/` and `masks/` exist.

        Args:
            directory: the root of the data set.
        """
        return (directory / "images").is_dir() and (directory / "masks").is_dir()

    def read_cohort(self, directory: Path, requirements: DataRequirements) -> ValidationResult:
        """Return one exam for each image, with the label and split that its directories name.

        Args:
            directory: the root of the data set.
            requirements: if masks are required, an image without one is an error.
        """
        images, masks = (
            _group_by_stem(filter(is_image, list_files(root)), root)
            for root in (directory / "images", directory / "masks")
        )
        return _pair_files(directory, images, masks, "masks/", requirements)


class SiblingMasksLayout:
    """`<name>.png` beside `<name>_mask.png`, as in BUSI (Al-Dhabyani et al., 2020)."""

    name = "masks beside images"
    label_source = "benign/ and malignant/ directories"

    def match_directory(self, directory: Path) -> bool:
        """Return whether an image has its mask beside it. DICOM files are grouped by their headers instead.

        Args:
            directory: the root of the data set.
        """
        paths = scan_directory(directory).files if directory.is_dir() else []
        stems = _group_by_stem((path for path in paths if path.name.lower().endswith(SUFFIXES)), directory)
        has_pair = any((match := MASK_STEM.fullmatch(stem)) and match["image"] in stems for stem in stems)
        return has_pair and not any(path.is_file() and is_dicom(path) for path in paths)

    def read_cohort(self, directory: Path, requirements: DataRequirements) -> ValidationResult:
        """Return one exam for each image, with the label and split that its directories name.

        Args:
            directory: the root of the data set.
            requirements: if masks are required, an image without one is an error.
        """
        files = _group_by_stem(filter(is_image, list_files(directory)), directory)
        masks = {stem: paths for stem, paths in files.items() if MASK_STEM.fullmatch(stem)}
        images = {stem: paths for stem, paths in files.items() if stem not in masks}
        result = _pair_files(directory, images, masks, "", requirements)
        return replace(result, public=all(map(BUSI_STEM.fullmatch, images)))


def _group_by_stem(paths: Iterable[Path], root: Path) -> PathsByStem:
    paths_by_stem = defaultdict(list)
    for path in paths:
        paths_by_stem[(path.relative_to(root).parent / get_image_stem(path)).as_posix()].append(path)
    return dict(paths_by_stem)


def _pair_files(
    directory: Path, images: PathsByStem, masks: PathsByStem, mask_prefix: str, requirements: DataRequirements
) -> ValidationResult:
    """Give each image the union of its masks: `a` or `a_mask`, and `a_mask_1`, `a_mask_2` and so on."""
    numbered_masks: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    exams, issues, exclusions = [], [], []

    def add_issue(stem: str, cause: str, fix: str) -> None:
        issues.append(ValidationIssue(InputError(f"{directory.name}: {cause}", fix), (stem, "", "")))

    for stem, paths in masks.items():
        match, similar = MASK_STEM.fullmatch(stem), SIMILAR_MASK_STEM.fullmatch(stem)
        if stem in images:
            numbered_masks[stem] += [(-1, path) for path in paths]
        elif match and match["image"] in images:
            numbered_masks[match["image"]] += [(int(match["number"] or -1), path) for path in paths]
        elif similar and similar["image"] in images and requirements.masks:
            add_issue(
                similar["image"],
                f"{mask_prefix}{stem} has no image, and may be another mask of {similar['image']}.",
                "Name further masks of an image <name>_mask_1, <name>_mask_2 and so on, or remove the file.",
            )
        else:
            exclusions.append(Exclusion(mask_prefix + stem, "file", "it has no image"))
    splits = _find_splits(images)
    for stem, paths in images.items():
        mask_paths = tuple(path for _, path in sorted(numbered_masks[stem]))
        has_duplicate = len(dict(numbered_masks[stem])) < len(mask_paths)
        if len(paths) > 1 or has_duplicate or (requirements.masks and not mask_paths):
            cause = f"{stem} names {len(paths)} of the images and {len(mask_paths)} of the masks."
            add_issue(stem, cause, "Give each image a unique name and one mask named <name>_mask.")
        if splits and stem not in splits and not requirements.predicting:
            add_issue(stem, f"{stem} is in no split.", "Put all images under train/ or test/, or none.")
        names = stem.casefold().split("/")[:-1]
        label = next((CLASS_NAMES.index(name) for name in names if name in CLASS_NAMES), None)
        sample = Sample(
            paths[0], mask=MaskFiles(mask_paths) if len(mask_paths) > 1 else next(iter(mask_paths), None)
        )
        if requirements.masks and NO_NODULE_DIRECTORY in names and _has_empty_mask(sample):
            sample = replace(sample, mask=())
        exams.append(Exam(stem, (sample,), label=label, split=splits.get(stem)))
    cohort = Cohort(
        tuple(exams),
        directory.name,
        label_kind=LabelKind.DIRECTORY_NAMES.value,
        per_image=True,
        excluded=tuple(exclusions),
    )
    return ValidationResult(cohort, issues)


def _find_splits(stems: Collection[str]) -> dict[str, Split]:
    """Return the split that a directory of each stem names, if the directories name more than one."""
    names = {stem: split for stem in stems for split in map(find_split, stem.split("/")[:-1]) if split}
    if len(set(names.values())) < 2:
        return {}
    held_out = "test" if "test" in names.values() else "validation"
    return {stem: "test" if name == held_out else "development" for stem, name in names.items()}


def _has_empty_mask(sample: Sample) -> bool:
    try:  # only a predicted mask may be empty
        mask = load_sample(replace(sample, mask_source="predicted")).mask
    except InputError:  # validation reports it
        return False
    return mask is not None and not mask.any()
