"""The application: one operator, run once."""

import os
from pathlib import Path
from typing import Any

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, RuntimeEnv

from rcaf_deploy.risk_operator import ThyroidRiskOperator
from rcaf_monai.files import SHIPPED_MODEL, JsonObject
from rcaf_monai.workflows.dicom_studies import list_bundles


def find_default_model() -> str:
    """Return HOLOSCAN_MODEL_PATH, else the SDK's `models` if it holds a bundle, else the shipped model."""
    fallback_model = "models" if list_bundles(Path("models")) else SHIPPED_MODEL
    return os.environ.get("HOLOSCAN_MODEL_PATH") or fallback_model


class ThyroidRiskApp(Application):
    """The SDK's own loader is not used: it would merge two patients who share a study UID.

    Args:
        input: the DICOM directory. None, here and in `output`, takes the SDK's default path.
        output: the output directory.
        model: the bundle. None takes that of `find_default_model`.
        options: the further options of `ThyroidRiskOperator`.
    """

    def __init__(self, input: Path | None, output: Path | None, model: str | None, **options: Any) -> None:
        default_paths = RuntimeEnv()
        self.settings: JsonObject = options | {
            "input_folder": input or default_paths.input,
            "output_folder": output or default_paths.output,
            "bundle": model or find_default_model(),
        }
        super().__init__([])

    def compose(self) -> None:
        """Build the graph."""
        self.add_operator(ThyroidRiskOperator(self, CountCondition(self, 1), **self.settings))
