import numpy as np
import pandas as pd

from rcaf_monai.quantitative.settings import FEATURES
from rcaf_monai.quantitative.tables import build_image_rows, build_lesion_rows

FRAMES = pd.DataFrame(
    [
        ("a", "transverse", 1.2, 4.0),
        ("a", "longitudinal", 0.5, 6.0),
        ("a", "", 0.7, np.nan),
        ("b", "", 0.8, 1.0),
        ("b", "", 1.0, 2.0),
        ("c", "longitudinal", 0.6, np.nan),
    ],
    columns=["patient_id", "view", "aspect_ratio", "entropy_mean"],
).assign(exam_id="", lesion_id="")
FRAMES = FRAMES.reindex(columns=list(dict.fromkeys([*FRAMES, *FEATURES])))


def test_lesion_row_is_frame_mean_with_transverse_aspect_ratio():
    result = build_lesion_rows(FRAMES)[["aspect_ratio", "entropy_mean"]]
    np.testing.assert_allclose(result, [[1.2, 5], [0.9, 1.5], [np.nan, np.nan]])


def test_image_rows_copy_transverse_aspect_ratio():
    result = build_image_rows(FRAMES)
    np.testing.assert_allclose(result["aspect_ratio"], [1.2, 1.2, 1.2, 0.8, 1.0, np.nan])
    assert result["entropy_mean"].equals(FRAMES["entropy_mean"])
