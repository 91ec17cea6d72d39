"""Thyroid ultrasound malignancy risk (RCAF) and quantitative subtyping. Research use only."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rcaf_monai.api.commands import evaluate_bundle, extract_features, predict_exams, train_model
    from rcaf_monai.errors import InputError
    from rcaf_monai.imaging.frame import Frame
    from rcaf_monai.imaging.io.readers import read_frames
    from rcaf_monai.inference.predictor import Predictor

__version__ = "0.2.0"
__all__ = [
    "Frame",
    "InputError",
    "Predictor",
    "evaluate_bundle",
    "extract_features",
    "predict_exams",
    "read_frames",
    "train_model",
]

_MODULES = {
    "Frame": "imaging.frame",
    "InputError": "errors",
    "Predictor": "inference.predictor",
    "read_frames": "imaging.io.readers",
    **dict.fromkeys(["evaluate_bundle", "extract_features", "predict_exams", "train_model"], "api.commands"),
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import rcaf_monai` does not import torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
