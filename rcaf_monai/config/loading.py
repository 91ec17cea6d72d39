"""From a merged MONAI config to the typed arguments of its workflow."""

from rcaf_monai.config.base import Config
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.config.inference import EvaluateConfig, PredictConfig, SegmentConfig
from rcaf_monai.config.predictor_components import PredictorComponents
from rcaf_monai.config.scope import resolve_config
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.config.training import SegmenterConfig, SubtypeConfig, TrainConfig
from rcaf_monai.files import JsonObject

_CONFIG_TYPES: dict[str, type[Config]] = {
    "train": TrainConfig,
    "segmenter": SegmenterConfig,
    "subtype": SubtypeConfig,
    "inference": PredictConfig,
    "evaluate": EvaluateConfig,
    "segment": SegmentConfig,
}


def build_workflow_arguments(name: str, entries: JsonObject) -> tuple[object, ...]:
    """Return the validated settings, followed by the component factory if the config declares components.

    Args:
        name: the stem of the file in `configs/` that `entries` derive from.
        entries: the merged config.
    """
    config, entries = resolve_config(_CONFIG_TYPES[name], name, entries)
    match config:
        case TrainConfig():
            return config, ClassifierComponents(config, entries)
        case SegmenterConfig():
            return config, SegmenterComponents(config, entries)
        case PredictConfig() | EvaluateConfig():
            return config, PredictorComponents(entries)
    return (config,)
