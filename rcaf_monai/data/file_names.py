"""Naming files by their path relative to the input, since every file of an export may have one name."""

import re
from dataclasses import replace
from pathlib import Path

from rcaf_monai.data.cohort import Cohort, Sample
from rcaf_monai.data.loading import load_sample_frames
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import MaskFiles


def assign_root(cohort: Cohort, root: Path) -> Cohort:
    """Return the cohort with `Sample.root` set.

    Args:
        cohort: the exams as their source lists them.
        root: the input directory, or the manifest's.
    """
    exams = tuple(
        replace(exam, samples=tuple(replace(sample, root=root) for sample in exam.samples))
        for exam in cohort.exams
    )
    return replace(cohort, exams=exams)


def qualify_file_names(error: InputError, sample: Sample) -> InputError:
    """Return a reader's error with a relative path for each of the sample's file names or full paths.

    Args:
        error: what loading `sample` raised.
        sample: the sample.
    """
    masks = sample.mask.paths if isinstance(sample.mask, MaskFiles) else [sample.mask]
    mask_paths = [path for path in (*masks, sample.parenchyma) if isinstance(path, Path)]
    names = [path.name for path in mask_paths]
    # A name that several masks have stays as it is, since the error does not say which one it means.
    paths = {path.name: path for path in mask_paths if names.count(path.name) == 1}
    paths |= {f"mask {name}": path for name, path in paths.items()}
    if sample.image.name not in names or not _is_image_readable(sample):
        paths[sample.image.name] = sample.image
    paths |= {f"mask of {sample.image.name}": sample.image}
    paths |= {str(path): path for path in (*mask_paths, sample.image)}

    def format_match(match: re.Match[str]) -> str:
        path = paths[match[0]]
        prefix = "" if match[0] == str(path) else match[0].removesuffix(path.name)
        return prefix + sample.format_path(path)

    alternatives = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    # In an export whose files are named 1, 2, ..., these words precede a number and not a file.
    pattern = rf"(?<!\S)(?<!frame )(?<!row )(?:{alternatives})(?=[.,:;]?(?:\s|$))"
    prefix = f"{sample.origin}: " if sample.origin and error.cause.startswith(f"{sample.origin}: ") else ""
    return InputError(prefix + re.sub(pattern, format_match, error.cause.removeprefix(prefix)), error.fix)


def _is_image_readable(sample: Sample) -> bool:
    try:
        load_sample_frames(replace(sample, mask=None, parenchyma=None), lambda count: sorted({0, count - 1}))
    except InputError:
        return False
    return True
