"""Our operator and our bundle among the SDK's stock operators. Arguments: DICOM, bundle, output directory."""

import sys
from pathlib import Path

import rcaf_deploy  # noqa: F401  (before monai)

# isort: split
from monai.deploy.conditions import CountCondition
from monai.deploy.core import AppContext, Application, Image, IOType, Operator
from monai.deploy.operators import (
    BundleConfigNames,
    DICOMDataLoaderOperator,
    IOMapping,
    MonaiBundleInferenceOperator,
)

from rcaf_deploy.risk_operator import ThyroidRiskOperator
from rcaf_monai import Predictor
from rcaf_monai.files import write_json

INPUT, BUNDLE, OUTPUT = map(Path, sys.argv[1:])


class PackExamOperator(Operator):
    """The stock operator takes one tensor, so frames and masks go through `preprocessing` before it."""

    def setup(self, spec):
        spec.output("image")

    def compute(self, op_input, op_output, context):
        predictor = Predictor.load(BUNDLE)
        frames = predictor.predict(sorted(INPUT.iterdir())).frames
        exam = {"image": [frame.frame.pixels for frame in frames], "mask": [frame.mask for frame in frames]}
        op_output.emit(Image(predictor.packing(predictor.resize(exam))["image"].numpy(), {}), "image")


class SaveJsonOperator(Operator):
    def setup(self, spec):
        spec.input("value")

    def compute(self, op_input, op_output, context):
        write_json(OUTPUT / f"{self.name}.json", op_input.receive("value"))


class App(Application):
    def compose(self):
        loader = DICOMDataLoaderOperator(self, CountCondition(self, 1), input_folder=INPUT)
        risk_operator = ThyroidRiskOperator(
            self, bundle=BUNDLE, output_folder=OUTPUT, demo=True, precision="float32"
        )
        self.add_flow(loader, risk_operator, {("dicom_study_list", "dicom_study_list")})
        self.add_flow(risk_operator, SaveJsonOperator(self, name="ours"))

        stock_operator = MonaiBundleInferenceOperator(
            self,
            app_context=AppContext({}),
            bundle_path=BUNDLE,
            bundle_config_names=BundleConfigNames(preproc_name="none"),
            input_mapping=[IOMapping("image", Image, IOType.IN_MEMORY)],
            output_mapping=[IOMapping("pred", list, IOType.IN_MEMORY)],
        )
        self.add_flow(PackExamOperator(self, CountCondition(self, 1)), stock_operator)
        self.add_flow(stock_operator, SaveJsonOperator(self, name="stock"))


App([]).run()
