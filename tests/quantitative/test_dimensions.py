import math
import shutil
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from rcaf_monai.cli import main
from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame
from rcaf_monai.quantitative.dimensions import measure_dimensions
from rcaf_monai.quantitative.features import measure, measure_frame
from rcaf_monai.quantitative.nodule import describe_nodule
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.quantitative.tables import build_frame_table
from rcaf_monai.reporting.subtyping.regions import build_regions_section
from tests.data.samples import save_image
from tests.imaging.split_screens import make_ellipse, make_split_screen, make_view, save_two_scale_dicom


def make_frame(height, width, spacing=(0.1, 0.1)):
    return AnnotatedFrame(Frame(make_view(0), spacing), make_ellipse(height, width))


TALL, WIDE, SMALL_WIDE = make_frame(60, 40), make_frame(60, 100), make_frame(10, 30)
SPLIT = make_split_screen()
T, L = "transverse", "longitudinal"


@pytest.mark.parametrize(
    ("frames", "views", "expected"),
    [
        ([WIDE, TALL], [L, T], (6, 4, 10, True)),
        ([SMALL_WIDE, TALL], [T, T], (6, 4, None, True)),
        ([TALL, WIDE], ["", ""], (6, 10, None, None)),
        ([TALL, WIDE], ["", L], (6, None, 10, None)),
        ([WIDE, SMALL_WIDE], ["", ""], (6, 10, None, False)),
        ([TALL], [""], (6, 4, None, True)),
        ([WIDE], [L], (6, None, 10, None)),
        ([SPLIT], [""], (6, 4, 10, None)),
        ([SPLIT], [T], (6, 4, 10, None)),
        ([SPLIT, TALL], ["", T], (6, 4, 10, True)),
        ([make_split_screen((60, 100), (60, 80))], [""], (6, 8, 10, False)),
        ([make_split_screen((60, 40), (60, 50))], [""], (6, 4, 5, True)),
        ([replace(WIDE, mask=WIDE.mask | make_ellipse(50, 30, (180, 80)))], [""], (6, 10, None, None)),
        ([replace(WIDE, mask=WIDE.mask | make_ellipse(20, 10, (180, 80)))], [""], (6, 10, None, False)),
        ([make_frame(60, 40, (0.1, 0.2))], [T], (6, 8, None, False)),
        ([make_frame(60, 40, None)], [T], (None, None, None, None)),
    ],
)
def test_axes_and_shape_follow_the_views(frames, views, expected):
    result = measure_dimensions(frames, views)
    axes = result.height_mm, result.width_mm, result.length_mm
    assert axes == pytest.approx(expected[:3])
    assert result.taller_than_wide is expected[3]
    assert result.volume_ml == (None if None in axes else pytest.approx(math.prod(axes) * math.pi / 6000))
    assert set(result.reasons) == {name for name, value in asdict(result).items() if value is None}


def test_description_uses_both_panes():
    result = describe_nodule([SPLIT], [""])
    assert result.taller_than_wide is None
    assert "disagree" in result.reasons["taller_than_wide"]
    assert result.size["diameter_mm"] == measure_dimensions([SPLIT], [""]).diameter_mm
    assert result.features["aspect_ratio"] == pytest.approx((1.5 + 0.6) / 2, rel=0.1)


def test_pane_measurement_equals_that_of_the_view_alone():
    result = measure(SPLIT.frame.pixels, SPLIT.mask, 0.1)
    assert [item.pane.number for item in (result, *result.other_panes)] == [2, 1]
    assert "2 panes" in result.warnings[-1]
    for item, columns in (result, slice(160, None)), (result.other_panes[0], slice(160)):
        frame = replace(SPLIT.frame, pixels=np.ascontiguousarray(SPLIT.frame.pixels[:, columns]))
        expected = measure_frame(AnnotatedFrame(frame, SPLIT.mask[:, columns])).values
        assert item.values == pytest.approx(expected, nan_ok=True)


def test_features_command_measures_each_pane_at_its_own_spacing(tmp_path, capsys):
    annotated = make_split_screen((60, 100), (30, 70))
    save_two_scale_dicom(tmp_path / "a.dcm", annotated.frame.pixels)
    save_image(tmp_path / "mask.png", annotated.mask)
    (tmp_path / "manifest.csv").write_text("patient_id,image,mask,view\np,a.dcm,mask.png,transverse\n")
    main(["features", str(tmp_path / "manifest.csv"), "--output_dir", str(tmp_path / "out")])
    table = pd.read_csv(tmp_path / "out" / "features.csv")
    columns = ["pane", "spacing_row_mm", "height_mm", "width_mm", "parts"]
    np.testing.assert_allclose(table[columns], [[1, 0.1, 6, 10, 1], [2, 0.2, 6, 14, 1]])
    assert table["view"].isna().all()
    assert "Measured 1 frames" in capsys.readouterr().out
    (sample,) = open_cohort(tmp_path / "manifest.csv", labels=False).exams[0].samples
    assert sample.has_spacing
    assert sample.diameter_mm == pytest.approx(table["diameter_mm"].max())


def test_region_figure_shows_the_pane_of_its_row(tmp_path):
    image_path = save_image(tmp_path / "a.png", SPLIT.frame.pixels)
    sample = Sample(image_path, mask=save_image(tmp_path / "mask.png", SPLIT.mask), spacing=(0.1, 0.1))
    exams, settings = [Exam("p", (sample,))], FeatureSettings(refine=False)
    table = build_frame_table(exams, settings, tmp_path).assign(**{"class": ["tall", "wide"]})
    blocks = build_regions_section(exams, table, settings).blocks[1:]
    tall, wide = (block.source for block in blocks if "first" in block.caption)
    assert tall.width / tall.height < 1 < wide.width / wide.height


def test_ddti_case_101_has_views_that_disagree(real_data, tmp_path):
    for name in "101.xml", "101_1.jpg":
        shutil.copy(real_data / "ddti" / name, tmp_path)
    (sample,) = open_cohort(tmp_path, labels=False).exams[0].samples
    result = measure_dimensions([load_sample(replace(sample, spacing=(0.1, 0.1)))], [""])
    assert result.width_mm < result.height_mm < result.length_mm
    assert result.taller_than_wide is None
