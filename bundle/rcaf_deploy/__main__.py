"""`python -m rcaf_deploy`: read ultrasound DICOM, and write reports and images for each study."""

import argparse
import logging
from pathlib import Path

from rcaf_monai.errors import exit_on_input_error


def main() -> None:
    """Run the app once. The input, output and model default to the SDK's environment variables."""
    parser = argparse.ArgumentParser("python -m rcaf_deploy", description=__doc__)
    parser.add_argument("-i", "--input", type=Path, help="a directory of DICOM, searched to any depth")
    parser.add_argument("-o", "--output", type=Path, help="where each study's directory of results goes")
    parser.add_argument("-m", "--model", help="a bundle with a segmenter; by default the shipped model")
    parser.add_argument("--demo", action="store_true", help="accept a bundle that was trained on phantoms")
    parser.add_argument("--precision", default="auto", help="float32 turns off the reduced precisions")
    parser.add_argument("--prevalence", type=float, help="the malignant fraction where the model is used")
    parser.add_argument("--device", help="cpu, cuda or cuda:N")
    arguments = vars(parser.parse_args())
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rcaf_deploy").setLevel(logging.INFO)

    from rcaf_deploy.app import ThyroidRiskApp

    with exit_on_input_error():
        ThyroidRiskApp(**arguments).run()


if __name__ == "__main__":
    main()
