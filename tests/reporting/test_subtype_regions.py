import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.reporting.subtyping.regions import build_regions_section
from tests.data.samples import make_speckle, save_image


def test_region_figure_is_independent_of_text_outside_the_scan(tmp_path):
    mask = np.zeros((300, 430), bool)
    mask[200:245, 100:200] = True
    row = {"class": "PTC", "reference": "automatic", "calcified_area_pct": 0, "cystic_area_pct": 0}
    row |= {**Exam("p", ()).ids, "sample_number": 1, "pane": None}

    def render_figure(text):
        image = Image.fromarray(np.pad(np.maximum(make_speckle(0, (200, 300)), 50), [(50, 50), (65, 65)]))
        ImageDraw.Draw(image).text((100, 258), text, fill=255)
        image_path = save_image(tmp_path / f"{text}.png", np.asarray(image))
        sample = Sample(image_path, mask=save_image(tmp_path / "mask.png", mask), spacing=(0.1, 0.1))
        section = build_regions_section(
            [Exam("p", (sample,))], pd.DataFrame([row]), FeatureSettings(refine=False)
        )
        return np.asarray(section.blocks[-1].source)

    figure = render_figure("I")
    assert np.array_equal(figure, render_figure("DOE, JANE"))
    assert figure.std() > 10
