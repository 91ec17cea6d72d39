"""Assembling the bundle of a trained segmenter."""

from torch import nn

from rcaf_monai.artifacts.bundle import SegmenterBundle
from rcaf_monai.artifacts.bundle_files import BundleFiles, build_monai_metadata
from rcaf_monai.artifacts.metadata import SegmenterMetadata
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.files import JsonObject


def build_segmenter_bundle(
    components: SegmenterComponents, network: nn.Module, metadata: SegmenterMetadata
) -> SegmenterBundle:
    """Return the bundle, without its model card.

    Args:
        components: the factory of the run.
        network: the trained network.
        metadata: counts that identify no patient.
    """
    image_size = components.config.image_size
    monai_metadata = build_monai_metadata() | {
        "name": "Ultrasound nodule segmenter",
        "task": "Nodule segmentation in B-mode ultrasound",
        "description": "Segments every nodule that it finds in the scan area of one frame",
        "data_type": "ultrasound frames",
        "references": ["Oquab et al., DINOv2, 2023, arXiv:2304.07193"],
        "network_data_format": {
            "inputs": {"image": _describe_tensor("magnitude", ["frame"], [0, 1], image_size)},
            "outputs": {"pred": _describe_tensor("logits", ["background", "nodule"], [], image_size)},
        },
    }
    files = BundleFiles(network.state_dict(), components.build_bundle_configs(), monai_metadata)
    return SegmenterBundle(metadata, files)


def _describe_tensor(value_format: str, names: list[str], value_range: list[int], size: int) -> JsonObject:
    """MONAI Label reads an output's `channel_def` as the name of each label value."""
    return {
        "type": "image",
        "format": value_format,
        "modality": "US",
        "num_channels": 1,
        "spatial_shape": [size, size],
        "dtype": "float32",
        "value_range": value_range,
        "is_patch_data": False,
        "channel_def": {str(index): name for index, name in enumerate(names)},
    }
