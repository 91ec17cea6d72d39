"""Write a manifest of BUS-UCLM's B-mode frames, with `none` as the mask of a frame without a lesion.

python -m scripts.write_bus_uclm_manifest DIRECTORY_WITH_INFO_CSV OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

source, output_directory = (Path(argument).resolve() for argument in sys.argv[1:])
output_directory.mkdir(parents=True, exist_ok=True)
rows = []
for record in pd.read_csv(source / "INFO.csv", sep=";").itertuples():
    patient_id = record.Image.partition("_")[0]
    if record.Doppler == "Yes" or patient_id == "HESN":  # that patient's masks have another size
        continue
    mask = np.asarray(Image.open(source / "masks" / record.Image).convert("RGB")).max(2) > 127
    if mask.any():
        Image.fromarray(mask).save(output_directory / record.Image)
    image = source / "images" / record.Image
    rows.append({"patient_id": patient_id, "image": image, "mask": record.Image if mask.any() else "none"})
pd.DataFrame(rows).to_csv(output_directory / "manifest.csv", index=False)
