"""Fitting one model for each fold, and one for each held-out site, with any `Estimator`."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rcaf_monai.acceleration.precision import use_reproducible_backends
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.config.training import TrainConfig
from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.sites import SiteAssignment
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.history import EpochRecord
from rcaf_monai.networks.ensemble import Ensemble
from rcaf_monai.training.cache.features import FeatureStore
from rcaf_monai.training.cache.frames import FrameStore
from rcaf_monai.training.estimators.base import (
    Estimator,
    FittedFold,
    FoldSplit,
    list_fold_numbers,
    split_fold,
)


@dataclass(frozen=True)
class SiteModels:
    """Models that each omit some sites. They are used for validation only."""

    ensemble: Ensemble
    exams: Sequence[Exam]
    """The held-out exams. The `fold` of each is the index of the member that omitted its site."""


@dataclass(frozen=True)
class CrossValidationResult:
    """The fold models as one uncalibrated ensemble, in fold order, and their learning curves."""

    ensemble: Ensemble
    history: Sequence[EpochRecord]
    features: FeatureStore
    """The filled cache that the models were fitted on."""
    site_models: SiteModels | None = None


def cross_validate(
    estimator: Estimator,
    components: ClassifierComponents,
    frames: FrameStore,
    checkpoint_directory: Path,
    contiguous: bool = False,
    sites: SiteAssignment | None = None,
) -> CrossValidationResult:
    """Fit a model for each fold on the exams of the other folds, then likewise for the sites.

    Args:
        estimator: the method of fitting.
        components: the factory, with its pretrained networks loaded.
        frames: the development frames.
        checkpoint_directory: where the estimator saves and finds its checkpoints.
        contiguous: whether validation exams have adjacent ids, as `Cohort.per_image` requires.
        sites: the sites to hold out, if any.
    """
    config = components.config
    fraction, seed = config.validation_fraction, config.split_seed
    splits = [  # all first, so that a fold without a class is refused before any training
        split_fold(frames.exams, index, fraction, config.validate_on_fold, seed, contiguous)
        for index in range(len(list_fold_numbers(frames.exams)))
    ]
    site_splits, site_exams = split_sites(frames.exams, sites, config, contiguous) if sites else ([], [])
    with use_reproducible_backends():
        features = components.build_feature_store(frames)
        features.fill_cache()
        fitted_folds = [estimator.fit(split, features, checkpoint_directory, config.seed) for split in splits]
        site_estimator = components.build_estimator()  # so that `estimator` describes the fold models only
        site_directory = checkpoint_directory / f"sites-{_hash_splits(site_splits)}"
        fitted_sites = [site_estimator.fit(s, features, site_directory, config.seed) for s in site_splits]
    return CrossValidationResult(
        _build_ensemble(components, fitted_folds),
        [record for fitted in fitted_folds for record in fitted.history],
        features,
        SiteModels(_build_ensemble(components, fitted_sites), site_exams) if fitted_sites else None,
    )


def split_sites(
    exams: Sequence[Exam], sites: SiteAssignment, config: TrainConfig, contiguous: bool
) -> tuple[list[FoldSplit], list[Exam]]:
    """Return a split for each hold-out that leaves both classes, and the exams of `SiteModels.exams`.

    Args:
        exams: the development exams.
        sites: their sites.
        config: the settings. `validate_on_fold` is ignored, since a held-out site selects no checkpoint.
        contiguous: whether validation exams have adjacent ids.
    """
    splits: list[FoldSplit] = []
    held_out_exams: list[Exam] = []
    for holdout in sites.plan_holdouts(exams, len(list_fold_numbers(exams))):
        two_folds = [replace(e, fold=0) for e in holdout.held_out] + [
            replace(e, fold=1) for e in holdout.training
        ]
        with suppress(InputError):  # too few patients of one class remain; the report lists such sites
            split = split_fold(two_folds, 0, config.validation_fraction, False, config.split_seed, contiguous)
            held_out_exams += [replace(exam, fold=len(splits)) for exam in holdout.held_out]
            splits.append(replace(split, index=len(splits), unit="Site"))
    return [replace(split, fold_numbers=tuple(range(len(splits)))) for split in splits], held_out_exams


def _hash_splits(splits: Sequence[FoldSplit]) -> str:
    """Hash the training exams, so that a run resumed with other sites reuses no checkpoint."""
    keys = [[exam.key for exam in (*split.training, *split.validation)] for split in splits]
    return hashlib.sha256(repr(keys).encode()).hexdigest()[:12]


def _build_ensemble(components: ClassifierComponents, fitted_folds: Sequence[FittedFold]) -> Ensemble:
    ensemble = components.build_ensemble(len(fitted_folds))
    for member, fitted in zip(ensemble.members, fitted_folds, strict=True):
        member.load_state_dict(fitted.model.state_dict())
    return ensemble
