from pathlib import Path

import numpy as np
import pytest

from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.clinical_scores import read_clinical_score
from rcaf_monai.evaluation.ratings import parse_rating


def parse_cells(*cells):
    samples = tuple(Sample(Path("x.png"), columns={"tirads": cell}, origin="c.csv row 2") for cell in cells)
    return read_clinical_score([Exam("p", samples)], "tirads", strict=True).table["score"].iloc[0]


def test_categories_and_numbers_are_ordered():
    cells = [
        "-1.5",
        "1e-3",
        ".5",
        "TR2",
        "ACR TI-RADS 3",
        "4",
        "4a",
        "BI-RADS 4B",
        "4 c",
        "EU-TIRADS-5",
        "10",
    ]
    assert (np.diff([parse_cells(cell) for cell in cells]) > 0).all()


def test_an_exam_takes_its_highest_rating():
    assert parse_cells("3", "", "4b", "4a") == parse_cells("4b")
    assert parse_cells("TR3", "", "TR4") == 4
    assert np.isnan(parse_rating("N/A", "tirads"))


@pytest.mark.parametrize("cell", ["high", "3,4", "3-4", "4d", "inf"])
def test_other_text_is_refused(cell):
    with pytest.raises(InputError, match=f"row 2: tirads is '{cell}'"):
        parse_cells(cell)
