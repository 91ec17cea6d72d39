"""Settings of `rcaf tirads`. The docstring is the command's `--help`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rcaf_monai.config.base import Config


@dataclass(frozen=True)
class TiradsConfig(Config):
    """Write tirads.csv: the points, level, management and growth of each nodule, from typed descriptors.

    Args:
        table: a CSV or xlsx file with patient_id, composition, echogenicity, shape, margin, foci and
            diameter_mm. Growth also needs lesion_id, exam_date, and sizes such as 12 x 8 x 9.
        output_dir: the output directory.
        system: `acr` for ACR TI-RADS, or `eu` for EU-TIRADS.
        date_order: `dmy`, `mdy` or `ymd`, for dates such as 01/02/2024.
    """

    table: Path
    output_dir: Path
    system: Literal["acr", "eu"] = "acr"
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
