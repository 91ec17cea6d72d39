"""The operator, for this app and for other people's."""

import logging
from pathlib import Path
from typing import Any

from monai.deploy.core import ConditionType, Fragment, Operator, OperatorSpec

from rcaf_monai.errors import InputError
from rcaf_monai.files import SHIPPED_MODEL
from rcaf_monai.workflows.dicom_studies import find_studies, group_studies, load_predictor, report_study

logger = logging.getLogger(__name__)


class ThyroidRiskOperator(Operator):
    """Score each study, and write its Structured Reports and images.

    Input port `dicom_study_list`: the output of the SDK's `DICOMDataLoaderOperator`. It is omitted where
    `input_folder` is given.
    Output port `results`, which may stay unconnected: a dict for each study, with `study`, `status`,
    `reason`, `probability`, the decisions, and the paths `report`, `measurements`, `summaries` and
    `overlays`.

    Args:
        fragment: the application.
        conditions: the SDK's scheduling conditions.
        bundle: a bundle that contains a segmenter, as in `load_predictor`.
        output_folder: the directory that gets a subdirectory for each study.
        input_folder: a directory of DICOM files, in place of the input port.
        name: the operator's name.
        options: `demo`, and the options of `Predictor.load`.

    Raises:
        InputError: the bundle or the input directory is invalid.
    """

    def __init__(
        self,
        fragment: Fragment,
        *conditions: Any,
        bundle: str | Path = SHIPPED_MODEL,
        output_folder: str | Path,
        input_folder: str | Path | None = None,
        name: str = "thyroid_risk",
        **options: Any,
    ) -> None:
        self.output_directory = Path(output_folder)
        self.study_groups = (
            None if input_folder is None else find_studies(Path(input_folder), self.output_directory)
        )
        if self.study_groups and not self.study_groups.studies:
            raise InputError(
                f"{input_folder} holds no DICOM images.", "Give a directory of ultrasound DICOM."
            )
        self.predictor = load_predictor(bundle, **options)
        logger.info("Model %s, from %s", self.predictor.model_stamp["model_id"], bundle)
        super().__init__(fragment, *conditions, name=name)

    def setup(self, spec: OperatorSpec) -> None:
        """Declare the ports on `spec`."""
        if self.study_groups is None:
            spec.input("dicom_study_list")
        spec.output("results").condition(ConditionType.NONE)

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        """Process the studies one at a time, so that memory does not grow with their number.

        Args:
            op_input: the input ports.
            op_output: the output ports.
            context: the SDK's execution context; unused.
        """
        groups = self.study_groups or group_studies(
            Path(instance.get_native_sop_instance().filename)
            for study in op_input.receive("dicom_study_list")
            for series in study.get_all_series()
            for instance in series.get_sop_instances()
        )
        for file, reason in groups.skipped.items():
            logger.warning("Skipped %s: %s", file, reason)
        results = []
        for study in groups.studies:
            results.append(row := report_study(self.predictor, study, self.output_directory).to_dict())
            logger.info("%s: %s", row["report"], row["reason"] or f"probability {row['probability']:.3f}")
        op_output.emit(results, "results")
