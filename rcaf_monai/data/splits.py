"""Patient-level splits. They depend on the seed and on the exams' ids and labels, never on their order."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice

from rcaf_monai.data.adjacency import sort_naturally
from rcaf_monai.data.cohort import CLASS_NAMES, Cohort, Exam
from rcaf_monai.errors import InputError


def assign_splits(cohort: Cohort, *, folds: int, test_fraction: float, split_seed: int) -> Cohort:
    """Return the cohort with a split and fold for each exam, keeping those that are given.

    Without patient ids, adjacent files can be one patient's, so the test split and each fold are contiguous.

    Args:
        cohort: a validated cohort; exams with the same `group` stay together.
        folds: the number of folds to draw from the development exams, numbered from 0; 0 draws none.
        test_fraction: the fraction of groups to hold out, in [0, 1), if no split or fold is given.
        split_seed: the seed of both draws.
    """
    if type(folds) is not int or folds < 0 or folds == 1:
        raise InputError(f"folds is {folds!r}.", "Give a whole number of 2 or more, such as 5.")
    if not isinstance(test_fraction, int | float) or not 0 <= test_fraction < 1:
        raise InputError(f"test_fraction is {test_fraction!r}.", "Give a fraction in [0, 1), such as 0.2.")
    test_groups = _select_test_groups(cohort.exams, test_fraction, split_seed, cohort.per_image)
    development = [exam for exam in cohort.exams if _get_group(exam) not in test_groups]
    fold_by_group = {_get_group(exam): exam.fold for exam in development if exam.fold is not None}
    if folds:
        fold_by_group = _assign_folds(development, fold_by_group, folds, split_seed, cohort.per_image)
        _validate_folds(cohort, development, fold_by_group, folds)
    exams = tuple(
        replace(exam, split="test", fold=None)
        if _get_group(exam) in test_groups
        else replace(exam, split="development", fold=fold_by_group.get(_get_group(exam)))
        for exam in cohort.exams
    )
    return replace(cohort, exams=exams)


def split_holdout(
    exams: Sequence[Exam], fraction: float, seed: int, contiguous: bool = False
) -> tuple[tuple[Exam, ...], tuple[Exam, ...]]:
    """Return the training exams and the held-out exams. A class with two or more groups is in both.

    Args:
        exams: the exams to split; those with the same `group` stay together.
        fraction: the fraction of groups to hold out, stratified by label and subtype.
        seed: the seed of the draw.
        contiguous: hold out one run of adjacent ids in each class, as `Cohort.per_image` requires.
    """
    held_out_groups = _sample_groups(exams, fraction, f"hold out {seed}", contiguous)
    return (
        tuple(exam for exam in exams if _get_group(exam) not in held_out_groups),
        tuple(exam for exam in exams if _get_group(exam) in held_out_groups),
    )


def split_each_fold(
    exams: Sequence[Exam], fraction: float, seed: int, contiguous: bool
) -> tuple[tuple[Exam, ...], tuple[Exam, ...]]:
    """Return the training exams and the held-out exams, with `split_holdout` applied within each fold.

    Args:
        exams: development exams, with their folds.
        fraction: the fraction of each fold's groups to hold out.
        seed: the seed of the draw.
        contiguous: as in `split_holdout`.
    """
    folds = [[exam for exam in exams if exam.fold == fold] for fold in {exam.fold for exam in exams}]
    keys = {exam.key for fold in folds for exam in split_holdout(fold, fraction, seed, contiguous)[1]}
    return tuple(e for e in exams if e.key not in keys), tuple(e for e in exams if e.key in keys)


def _get_group(exam: Exam) -> str:
    return exam.group or exam.patient_id


def _build_strata(
    exams: Sequence[Exam], salt: str, contiguous: bool = False
) -> dict[tuple[int, ...], list[str]]:
    """Return the groups for each set of labels: by subtype and a hash with `salt`, or else `contiguous`."""
    labels: dict[str, set[int]] = defaultdict(set)
    subtypes: dict[str, str] = defaultdict(str)
    for exam in exams:
        labels[_get_group(exam)] |= set() if exam.label is None else {exam.label}
        subtypes[_get_group(exam)] = max(subtypes[_get_group(exam)], exam.subtype)
    strata = defaultdict(list)
    for group in sorted(labels, key=lambda name: (subtypes[name], _hash_text(f"{salt}/{name}"))):
        strata[tuple(sorted(labels[group]))].append(group)
    return {
        key: _order_contiguously(groups, subtypes, salt) if contiguous else groups
        for key, groups in sorted(strata.items())
    }


def _hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _order_contiguously(groups: Sequence[str], subtypes: Mapping[str, str], salt: str) -> list[str]:
    """Return the natural order, rotated by a hash of `salt`, with the subtypes interleaved in proportion."""
    rotation = int.from_bytes(_hash_text(salt)[:4]) / 2**32
    positions: dict[str, float] = {}
    for subtype in {subtypes[group] for group in groups}:
        members = sort_naturally(group for group in groups if subtypes[group] == subtype)
        positions |= {
            group: ((rank + 0.5) / len(members) + rotation) % 1 for rank, group in enumerate(members)
        }
    return sorted(groups, key=positions.__getitem__)


def _sample_groups(exams: Sequence[Exam], fraction: float, salt: str, contiguous: bool) -> set[str]:
    sampled_groups: set[str] = set()
    for groups in _build_strata(exams, salt, contiguous).values() if fraction else ():
        count = min(max(round(fraction * len(groups)), 1), len(groups) - 1)
        indices = range(count) if contiguous else (int((n + 0.5) * len(groups) / count) for n in range(count))
        sampled_groups.update(groups[index] for index in indices)
    return sampled_groups


def _select_test_groups(exams: Sequence[Exam], fraction: float, seed: int, contiguous: bool) -> set[str]:
    if any(exam.split for exam in exams):
        return {_get_group(exam) for exam in exams if exam.split == "test"}
    if any(exam.fold is not None for exam in exams):  # a patient with a fold is a development patient
        return {_get_group(exam) for exam in exams} - {
            _get_group(exam) for exam in exams if exam.fold is not None
        }
    return _sample_groups(exams, fraction, f"test {seed}", contiguous)


def _assign_folds(
    exams: Sequence[Exam], assigned_folds: dict[str, int], folds: int, seed: int, contiguous: bool
) -> dict[str, int]:
    """Assign the groups missing from `assigned_folds` within each stratum: round-robin, or in runs."""
    fold_numbers = sorted(set(assigned_folds.values())) or list(range(folds))
    fold_cycle, fold_by_group = cycle(fold_numbers), dict(assigned_folds)
    for stratum in _build_strata(exams, f"folds {seed}", contiguous).values():
        groups = [group for group in stratum if group not in assigned_folds]
        numbers = list(islice(fold_cycle, len(groups)))
        fold_by_group |= dict(zip(groups, sorted(numbers) if contiguous else numbers, strict=True))
    return fold_by_group


def _validate_folds(cohort: Cohort, exams: Sequence[Exam], fold_by_group: dict[str, int], folds: int) -> None:
    """Require both classes in each fold, and in the training and validation splits outside it."""
    fold_numbers = set(fold_by_group.values())
    if len(fold_numbers) < (2 if any(exam.fold is not None for exam in exams) else folds):
        raise InputError(
            f"{cohort.name}: {len(fold_by_group)} development patients "
            f"fill only {len(fold_numbers)} of {folds} folds.",
            "Add development patients, lower --folds, or check the split and fold columns.",
        )
    if not cohort.needs_labels or all(exam.label is None for exam in exams):
        return
    strata = _build_strata(exams, "")
    for label, class_name in enumerate(CLASS_NAMES):
        counts = [
            Counter(fold_by_group[group] for group in groups)
            for labels, groups in strata.items()
            if label in labels
        ]
        for fold in sorted(fold_numbers):
            if not any(counter[fold] for counter in counts) or not any(
                counter.total() - counter[fold] >= 2 for counter in counts
            ):
                raise InputError(
                    f"{cohort.name}: too few {class_name} patients for {len(fold_numbers)} folds: "
                    f"development has {sum(counter.total() for counter in counts)}, "
                    f"and fold {fold} has {sum(counter[fold] for counter in counts)}.",
                    "Each fold needs one, and two more outside it to train and validate on. "
                    f"Add {class_name} patients, or lower --folds or --test_fraction.",
                )
