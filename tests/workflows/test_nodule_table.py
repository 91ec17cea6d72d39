import math

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rcaf_monai import predict_exams
from rcaf_monai.cli import main
from tests.inference.nodules import SPACING_MM, draw_ellipse, save_nodule_bundle, simulate_pixels
from tests.support import read_table, write_table

TR4 = {"composition": "solid", "echogenicity": "hypoechoic", "margin": "smooth", "foci": "none"}
TIRADS_COLUMNS = ["points_min", "points_max", "level_min", "level_max", "recommendation"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return save_nodule_bundle(tmp_path_factory.mktemp("nodule_table") / "bundle")


@pytest.fixture
def write_row(tmp_path):
    def write_files(patient_id, mask, **cells):
        index = len(list(tmp_path.glob("image*")))
        paths = {"image": tmp_path / f"image{index}.png", "mask": tmp_path / f"mask{index}.png"}
        Image.fromarray(simulate_pixels(index)).save(paths["image"])
        Image.fromarray(mask).save(paths["mask"])
        return {"patient_id": patient_id, "spacing_mm": SPACING_MM} | paths | cells

    return write_files


def draw_nodule(height_mm, width_mm):
    return draw_ellipse(height_mm / SPACING_MM, width_mm / SPACING_MM, (70, 80))


def predict_rows(rows, bundle, **options):
    return predict_exams(pd.DataFrame(rows), bundle, refuse=False, **options)


def test_table_combines_typed_descriptors_with_measured_shape_and_size(bundle, write_row, tmp_path):
    rows = [
        write_row("two_views", draw_nodule(10, 8), view="transverse", **TR4),
        write_row("two_views", draw_nodule(10, 16), view="longitudinal"),
        write_row("typed", draw_nodule(10, 8), shape="wider than tall", diameter_mm=15, **TR4),
        write_row("blank", draw_nodule(8, 12)),
        write_row("invalid", draw_nodule(8, 12), **TR4 | {"margin": "purple"}),
        write_row(
            "one_point", draw_nodule(8, 12), **TR4 | {"composition": "mixed", "echogenicity": "anechoic"}
        ),
        write_row("sides", draw_nodule(8, 12), laterality="left", **TR4),
        write_row("sides", draw_nodule(8, 12), laterality="right", composition="cystic"),
    ]
    result = predict_rows(rows, bundle, output_dir=tmp_path / "out")
    table = result.nodules.set_index("patient_id")
    assert len(read_table(tmp_path / "out/nodules.csv")) == len(table) == 7
    measured = table.loc["two_views", ["height_mm", "width_mm", "length_mm", "volume_ml"]].tolist()
    assert measured == pytest.approx([10, 8, 16, math.pi / 6 * 1.28], rel=0.02)
    assert table.loc["two_views", "taller_than_wide"] and not table.loc["blank", "taller_than_wide"]
    assert table.loc["two_views", TIRADS_COLUMNS].tolist() == [7, 7, "TR5", "TR5", "fna"]
    assert table.loc["typed", [*TIRADS_COLUMNS, "diameter_mm"]].tolist() == [4, 4, "TR4", "TR4", "fna", 15]
    assert "typed shape" in table.loc["typed", "warnings"]
    assert table.loc["blank", TIRADS_COLUMNS].tolist() == [0, 14, "TR1", "TR5", "undetermined"]
    assert table.loc["invalid", ["points_min", "points_max", "missing"]].tolist() == [4, 7, "margin"]
    assert "purple" in table.loc["invalid", "warnings"]
    assert table.loc["one_point", ["points_min", "points_max"]].tolist() == [2, 4]
    assert table.loc["sides"].set_index("laterality")["level_max"].to_dict() == {
        "left": "TR4",
        "right": "TR1",
    }
    highest = table.groupby("patient_id", sort=False)["probability"].max()
    assert result.predictions.set_index("patient_id")["probability"].to_dict() == highest.to_dict()


@pytest.mark.parametrize("system", ["acr", "eu"])
def test_typed_findings_give_the_columns_of_the_tirads_command(bundle, write_row, tmp_path, system):
    rng = np.random.default_rng(0)
    choices = {
        "composition": ["solid", "mixed", "spongiform", ""],
        "echogenicity": ["isoechoic", "very hypoechoic", ""],
        "shape": ["wider than tall", "taller than wide"],
        "foci": ["none", "punctate+macrocalcification", ""],
        "diameter_mm": ["9", "15", "26"],
    }
    rows = [
        write_row(
            f"p{index}", draw_nodule(8, 12), **{name: rng.choice(cells) for name, cells in choices.items()}
        )
        for index in range(4)
    ]
    path = write_table(pd.DataFrame(rows), tmp_path / "exams.csv")
    main(["tirads", str(path), "--system", system, "--output_dir", str(tmp_path / "typed")])
    predict_exams(path, bundle, output_dir=tmp_path / "out", refuse=False, system=system)
    columns = ["patient_id", *TIRADS_COLUMNS, "diameter_mm", "missing"]
    actual, expected = (
        read_table(tmp_path / name)[columns] for name in ("out/nodules.csv", "typed/tirads.csv")
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_growth_follows_the_dates_of_one_lesion_id(bundle, write_row):
    visits = {"03/01/2024": (10, 13, 12), "01/02/2024": (8, 10, 12), "04/03/2024": (10, 13, 13)}
    rows = [
        write_row(
            "p", draw_nodule(height, extent), lesion_id="a", exam_id=f"e{index}", exam_date=date, view=view
        )
        for index, (date, (height, width, length)) in enumerate(visits.items())
        for view, extent in (("transverse", width), ("longitudinal", length))
    ]
    table = predict_rows(rows, bundle, date_order="mdy").nodules
    assert table["significant_growth"].tolist() == ["yes", "", "no"]
    assert table["significant_growth_since_first"].tolist() == ["yes", "", "yes"]
    ambiguous = predict_rows(rows[:4], bundle).nodules
    assert set(ambiguous["significant_growth"]) == {"undetermined"}
    assert ambiguous["warnings"].str.contains("--date_order").all()


def test_findings_of_an_image_with_two_nodules_apply_to_the_larger_with_a_warning(bundle, write_row):
    mask = draw_ellipse(30, 36, (70, 55)) | draw_ellipse(16, 20, (70, 100))
    table = predict_rows([write_row("p", mask, **TR4)], bundle).nodules.sort_values("height_mm")
    assert table["composition"].tolist() == ["", "solid"]
    assert table["warnings"].str.contains("several nodules").all()


def test_sizes_in_the_wrong_unit_count_as_missing(bundle, write_row, capsys):
    rows = [write_row(f"p{size}", draw_nodule(8, 12), diameter_mm=size) for size in (2.1, 2.5, 3.0, 3.5)]
    assert predict_rows(rows, bundle).nodules["diameter_mm"].tolist() == pytest.approx([12] * 4, rel=0.02)
    assert "unlikely to be in mm" in capsys.readouterr().err


def test_command_prints_each_nodule_and_selects_an_unused_directory(
    bundle, write_row, tmp_path, monkeypatch, capsys
):
    rows = [write_row("p", draw_nodule(8, 12), laterality=side) for side in ("left", "right")]
    path = write_table(pd.DataFrame(rows), tmp_path / "exams.csv")
    (tmp_path / "runs/predict").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    main(["predict", str(path), "--bundle", str(bundle), "--refuse", "False"])
    output, nodules = capsys.readouterr().out, read_table(tmp_path / "runs/predict-2/nodules.csv")
    assert len(nodules) == 2 and str(tmp_path / "runs/predict-2/exams/p.html") in output
    for row in nodules.itertuples():
        decision = "refer" if row.decision_sensitivity else "do not refer"
        assert f"Nodule {row.nodule} ({row.laterality}): risk {row.probability:.1%}, {decision}, 12" in output
