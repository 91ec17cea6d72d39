import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rcaf_monai.cli import main
from rcaf_monai.config.analysis import FeaturesConfig
from rcaf_monai.data.loading import load_annotated_frames
from rcaf_monai.errors import InputError
from rcaf_monai.files import read_json
from rcaf_monai.quantitative.features import measure_frame
from rcaf_monai.quantitative.settings import FEATURES, FeatureSettings
from rcaf_monai.workflows import features
from tests.data.samples import build_dicom, make_speckle, save_dicom, save_image
from tests.release.outputs import FIXTURES
from tests.subtyping.cohorts import write_cohort


def run_features(data, output_directory, **options):
    return features.run(FeaturesConfig.parse({"data": data, "output_dir": output_directory, **options}))


@pytest.mark.slow
def test_parallel_command_matches_measure_frame_without_importing_torch(tmp_path):
    write_cohort(tmp_path, "a" * 24, views=("transverse", "longitudinal"))
    code = "import sys; from rcaf_monai.cli import main; main(); assert 'torch' not in sys.modules"
    command = ["features", ".", "--output_dir", "out", "--refine", "False", "--workers", "2"]
    subprocess.run([sys.executable, "-c", code, *command], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "out" / "features.csv")
    assert table[["patient_id", "image"]].equals(
        pd.read_csv(tmp_path / "manifest.csv")[["patient_id", "image"]]
    )
    for row in table[::9].to_dict("records"):
        (nodule,) = load_annotated_frames(
            tmp_path / row["image"], tmp_path / row["image"].replace(".", "m."), 0.2
        )
        expected = measure_frame(nodule, FeatureSettings(refine=False)).values
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    assert read_json(tmp_path / "out" / "run.json")["settings"]["refine"] is False


def test_frame_without_spacing_has_row_with_reason(tmp_path, capsys):
    manifest = write_cohort(tmp_path, "aa")
    pd.read_csv(manifest).assign(spacing_mm=[0.2, None]).to_csv(manifest, index=False)
    run_features(manifest, tmp_path / "out")
    table = pd.read_csv(tmp_path / "out" / "features.csv")
    assert table[list(FEATURES)].notna().sum(axis=1).tolist() == [21, 5]
    assert table["reason"][1].startswith("the pixel spacing is unknown")
    assert "1 of them: values are missing, as the pixel spacing is unknown" in capsys.readouterr().out
    with pytest.raises(InputError, match="never overwritten"):
        run_features(manifest, tmp_path / "out")


def test_invalid_options_are_rejected_before_writing(tmp_path):
    for options in {"workers": 0}, {"refine": "maybe"}, {"feature_settings": {"ring": 2}}:
        with pytest.raises(InputError, match=next(iter(options))):
            run_features(tmp_path, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_features_and_prediction_outputs_report_one_size(tmp_path):
    inputs = FIXTURES / "inputs"
    frames = run_features(inputs / "exams.csv", tmp_path / "features")
    assert frames["refinement_dice"].max() < 1
    main(
        [
            "predict",
            str(inputs / "exams.csv"),
            "--bundle",
            str(FIXTURES / "rcaf"),
            "--output_dir",
            str(tmp_path / "out"),
        ]
    )
    predictions = pd.read_csv(tmp_path / "out" / "predictions.csv", dtype={"patient_id": str})
    assert len(predictions) == 6
    for prediction in predictions.itertuples():
        rows = frames[frames["patient_id"] == prediction.patient_id]
        largest = rows.loc[rows["diameter_mm"].idxmax()]
        page = tmp_path / "out" / prediction.page
        size = read_json(page.with_suffix(".json"))["nodule"]["size"]
        assert size == {name: largest[name] for name in ("height_mm", "width_mm", "diameter_mm", "area_mm2")}
        assert prediction.diameter_mm == pytest.approx(largest["diameter_mm"], rel=1e-12)
        assert f"<td>{largest['diameter_mm']:.1f} mm</td>" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(("pixel_aspect_ratio", "expected"), [([2, 1], 1.5), ([1, 1], 0.75)])
def test_dicom_pixel_aspect_ratio_gives_aspect_ratio_without_spacing(tmp_path, pixel_aspect_ratio, expected):
    pixels = make_speckle(0, (120, 160))
    mask = np.zeros(pixels.shape, bool)
    mask[40:70, 60:100] = True
    save_dicom(tmp_path / "a.dcm", build_dicom(pixels, PixelAspectRatio=pixel_aspect_ratio))
    save_image(tmp_path / "mask.png", mask)
    (tmp_path / "manifest.csv").write_text("patient_id,image,mask\np,a.dcm,mask.png\n")
    (row,) = run_features(tmp_path, tmp_path / "out").itertuples()
    assert row.aspect_ratio == expected
    assert np.isnan(row.diameter_mm)
