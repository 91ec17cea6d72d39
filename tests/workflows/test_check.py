import subprocess
import sys

import numpy as np
import pytest

from rcaf_monai import InputError
from rcaf_monai.config.analysis import CheckConfig
from rcaf_monai.data.inputs import open_inputs
from rcaf_monai.data.phantom import write_phantom
from rcaf_monai.inference.image_sources import load_sample_sources
from rcaf_monai.workflows.check import run
from tests.data.samples import add_color_flow, make_nodule_mask, make_speckle, save_image, write_cohort

HEADER = "patient_id,image,mask,label,split\n"


def run_check(data, **settings):
    run(CheckConfig.parse({"data": data, **settings}))


def test_every_error_is_listed_in_one_pass(tmp_path, capsys):
    rows = [
        "a,images/9.png,mask.png,benign,train",
        "b,images/0.png,empty.png,benign,train",
        "c,images/1.png,mask.png,benign,train",
        "c,images/2.png,mask.png,malignant,test",
        "d,images/3.png,small.png,maybe,train",
        *(f"gone{number},gone.png,mask.png,benign,train" for number in range(60)),
    ]
    save_image(tmp_path / "empty.png", make_nodule_mask() & False)
    save_image(tmp_path / "small.png", make_nodule_mask()[:60])
    with pytest.raises(InputError) as raised:
        run_check(write_cohort(tmp_path, HEADER + "\n".join(rows)), list_all=True)
    for text in (
        "has 66 problems",
        "row 2: images/9.png is missing",
        "row 3: mask empty.png is empty",
        "row 5: patient c has two labels",
        "row 5: patient c has rows in both splits",
        "row 6: label is 'maybe'",
        "row 6: mask small.png is 96x60 but its image is 96x72",
        "row 66:",
    ):
        assert text in str(raised.value)
    assert "No errors" not in capsys.readouterr().out


def test_exclusions_and_warnings_are_listed_and_drawn(tmp_path, capsys):
    save_image(tmp_path / "flow.png", add_color_flow(make_speckle(7)))
    save_image(tmp_path / "narrow.png", np.pad(make_speckle(8, (52, 50)), ((10, 10), (30, 16))))
    rows = [
        "images/0.png,mask.png",
        "images/0.png,mask.png",
        "flow.png,mask.png",
        "narrow.png,mask.png",
        "images/1.png,none",
    ]
    path = write_cohort(tmp_path, HEADER + "\n".join(f"<b>,{row},1," for row in rows))
    run_check(path, sheet=tmp_path / "check.html", pictures=2)

    output = capsys.readouterr().out
    for text in (
        "1 patients, 1 exams, 3 frames",
        "colour Doppler, not B-mode (1): flow.png",
        "shows no nodule (1): images/1.png",
        "count twice (1): images/0.png",
        "where the networks do not look (1): narrow.png",
        "`rcaf train` would stop",
    ):
        assert text in output
    page = (tmp_path / "check.html").read_text()
    assert page.count("<img") == 2
    assert "patient &lt;b&gt;" in page
    assert "<b>" not in page


def test_repeated_problem_is_one_line_and_the_sheet_lists_each_occurrence(tmp_path, capsys):
    rows = [f"gone{n},Jo Doe{'s' * n}/IM1,mask.png,benign," for n in range(60)]
    rows += [f"p{n},images/{n % 4}.png,none,benign," for n in range(8)] + ["d,images/3.png,mask.png,maybe,"]
    with pytest.raises(InputError) as raised:
        run_check(write_cohort(tmp_path, HEADER + "\n".join(rows)), sheet=tmp_path / "check.html")
    (line,) = (line for line in str(raised.value).splitlines() if "is missing" in line)
    assert line.startswith("60 times, such as: cohort.csv row 2: Jo Doe/IM1 is missing.")
    assert line.count("is missing") == 3
    assert "label is 'maybe'" in str(raised.value)
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "no nodule" in line)
    assert "(8): images/0.png of patient p0; " in line and "and 5 more" in line
    page = (tmp_path / "check.html").read_text()
    assert page.count("IM1 is missing") == 60
    assert "images/3.png of patient p7" in page


@pytest.mark.parametrize(
    ("image", "mask", "expected"),
    [
        (None, make_nodule_mask(), "row 2: a/scan/IM1.png is damaged"),
        (make_speckle(0), None, "row 2: a/mask/IM1.png is damaged"),
        (make_speckle(0), make_nodule_mask()[:60], "row 2: mask a/mask/IM1.png is 96x60"),
    ],
)
def test_files_with_one_name_are_distinguished_by_relative_path(tmp_path, image, mask, expected):
    for directory, pixels in ("a/scan", image), ("a/mask", mask):
        path = tmp_path / directory / "IM1.png"
        path.parent.mkdir(parents=True)
        path.write_text("not an image") if pixels is None else save_image(path, pixels)
    with pytest.raises(InputError, match=expected):
        run_check(write_cohort(tmp_path, HEADER + "a,a/scan/IM1.png,a/mask/IM1.png,1,"))


def test_prediction_names_an_exams_files_by_relative_path_if_their_names_are_equal(tmp_path):
    for seed, name in enumerate(("a/IM1.png", "b/IM1.png")):
        (tmp_path / name).parent.mkdir()
        save_image(tmp_path / name, make_speckle(seed))
    manifest = write_cohort(tmp_path, HEADER + "p,a/IM1.png,mask.png,1,\np,b/IM1.png,mask.png,1,")
    (exam,) = open_inputs(manifest, masks=True).exams
    assert [source.name for source in load_sample_sources(exam.samples)] == ["a/IM1.png", "b/IM1.png"]
    assert [source.name for source in load_sample_sources(exam.samples[:1])] == ["IM1.png"]


def test_the_sheet_cannot_replace_the_manifest(tmp_path):
    path = write_cohort(tmp_path, HEADER + "a,images/0.png,mask.png,1,")
    with pytest.raises(InputError, match=r"must end in \.html"):
        run_check(path, sheet=path)


def test_sheet_replaces_only_its_own_unchanged_file(tmp_path):
    manifest = write_cohort(tmp_path, HEADER + "a,images/0.png,mask.png,1,\nb,images/1.png,mask.png,0,")
    sheet = tmp_path / "report.html"
    run_check(manifest, sheet=sheet, pictures=1)
    run_check(manifest, sheet=sheet)
    page = sheet.read_bytes()
    assert page.count(b"<img") == 2
    for content in b"<html>a report</html>", b"", page.replace(b"benign", b"wrong", 1), page + b"<p>note</p>":
        sheet.write_bytes(content)
        with pytest.raises(InputError, match=r"report\.html exists and is not an unchanged sheet"):
            run_check(manifest, sheet=sheet)
        assert sheet.read_bytes() == content


@pytest.mark.slow
def test_a_phantom_cohort_passes_without_torch(tmp_path):
    manifest = write_phantom(tmp_path, patients=24, seed=0, mean_frames=1.2, size=160, malignant_share=0.5)
    code = (
        "import sys, rcaf_monai.workflows.check as c; c.run(c.CheckConfig.parse({'data': sys.argv[1]})); "
        "assert 'torch' not in sys.modules"
    )
    output = subprocess.run(
        [sys.executable, "-c", code, manifest], capture_output=True, text=True, check=True
    ).stdout
    assert "(synthetic)" in output
    assert "24 patients" in output
    assert "Note" not in output
    assert "Forecast of the test intervals (95%), for 2 malignant and 2 benign exams" in output
    assert output.endswith("No errors.\n")


def test_a_set_published_without_diagnoses_passes(real_data, capsys):
    run_check(real_data / "tn3k-sample")
    assert "No errors. Diagnoses were not checked" in capsys.readouterr().out
