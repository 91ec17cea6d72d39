"""Assembling the bundle of a trained classifier."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from rcaf_monai.artifacts.bundle import ClassifierBundle, SegmenterBundle
from rcaf_monai.artifacts.bundle_files import BundleFiles, build_monai_metadata
from rcaf_monai.artifacts.metadata import ClassifierMetadata
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.data.signatures import stack_signatures
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.imaging.anatomy import THYROID_BODY_PARTS, find_body_part_terms
from rcaf_monai.networks.ensemble import Ensemble
from rcaf_monai.training.out_of_fold import OutOfFoldResult
from rcaf_monai.training.precision_validation import PrecisionValidator


def build_classifier_bundle(
    components: ClassifierComponents,
    validator: PrecisionValidator,
    rule: DecisionRule,
    out_of_fold: OutOfFoldResult,
    segmenter: SegmenterBundle | None,
    synthetic: bool,
) -> ClassifierBundle:
    """Return the bundle, without its model card. No test exam contributes to it.

    Args:
        components: the factory of the run.
        validator: holds the trained ensemble, its training frames and its validated precisions.
        rule: the calibration and thresholds.
        out_of_fold: holds the out-of-distribution detector and the shift reference.
        segmenter: the segmenter that predicts its masks, if any.
        synthetic: whether the cohort holds phantom frames.
    """
    ensemble, frames, image_size = validator.ensemble, validator.frames, components.config.image_size
    body_parts = sorted({term for text in frames.body_parts for term in find_body_part_terms(text)})
    metadata = ClassifierMetadata(
        synthetic=synthetic,
        rule=rule,
        mask_sources=tuple(sorted({sample.mask_source for sample in frames.samples})),
        pooling=frames.pooling,
        has_segmenter=segmenter is not None,
        body_parts=tuple(dict.fromkeys([*THYROID_BODY_PARTS, *body_parts])),
        precisions=validator.passed_precisions,
        precision_checks=validator.checks,
        parameters=sum(parameter.numel() for parameter in ensemble.parameters()),
        flops_per_frame=_count_flops(ensemble, image_size),
    )
    monai_metadata = build_monai_metadata()
    monai_metadata["network_data_format"]["inputs"]["image"]["spatial_shape"] = ["n", image_size, image_size]
    configs = components.build_bundle_configs(len(ensemble.members))
    return ClassifierBundle(
        metadata,
        BundleFiles(ensemble.state_dict(), configs, monai_metadata),
        ood_tensors=out_of_fold.detector.to_tensors(),
        activation_ranges=validator.activation_ranges,
        training_frame_hashes=frozenset(sample.pixel_hash for sample in frames.samples),
        training_frame_signatures=torch.from_numpy(stack_signatures(frames.samples)),
        segmenter=segmenter,
        shift_reference=out_of_fold.shift_reference,
    ).replace_rule(rule)


def _count_flops(ensemble: Ensemble, image_size: int) -> int:
    one_frame = torch.ones((1, 3, 1, image_size, image_size), device=ensemble.intercept.device)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        ensemble.requires_grad_(False)(one_frame)
    return int(counter.get_total_flops())
