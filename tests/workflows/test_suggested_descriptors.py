import numpy as np
import pytest
from PIL import Image

from rcaf_monai import predict_exams
from rcaf_monai.data.phantom.cohort import write_phantom
from tests.support import read_json, read_table, train_classifier, write_table


@pytest.mark.slow
def test_fine_tuned_bundle_suggests_a_learnable_descriptor_and_a_typed_value_wins(tmp_path):
    manifest = write_phantom(tmp_path / "data", patients=40, seed=0, max_frames=1, size=128)
    rows = read_table(manifest).drop(columns="parenchyma")
    is_dark = np.arange(len(rows)) % 2 == 0
    for image, mask, level in zip(rows["image"], rows["mask"], np.where(is_dark, 0, 160), strict=True):
        pixels, nodule = (np.array(Image.open(manifest.parent / name)) for name in (image, mask))
        pixels[nodule > 0] = pixels[nodule > 0] // 3 + level
        Image.fromarray(pixels).save(manifest.parent / image)
    rows["echogenicity"] = np.where(is_dark, "hypoechoic", "hyperechoic")
    rows["margin"] = np.random.default_rng(0).permutation(["smooth", "irregular"] * 20)
    run = train_classifier(tmp_path / "run", dataset_dir=write_table(rows, manifest), test_fraction=0)

    findings = read_json(run / "metrics.json")["descriptors"]["findings"]
    assert {name: f["suggested"] for name, f in findings.items()} == {
        "hypoechoic": True,
        "irregular_margin": False,
    }
    for path in run / "report.html", run / "bundle/docs/README.md":
        assert (
            "{value:.2f} ({low:.2f} to {high:.2f})".format(**findings["hypoechoic"]["kappa"])
            in path.read_text()
        )

    exams = rows.head(6).assign(echogenicity=["", "", "", "", "hyperechoic", "hypoechoic"], margin="")
    exams = exams.assign(composition="solid", shape="wider than tall", foci="none")
    predict_exams(write_table(exams, manifest), bundle=run, output_dir=tmp_path / "out", refuse=False)
    nodules = read_table(tmp_path / "out/nodules.csv").fillna("")
    expected = ["hypoechoic or very hypoechoic", "isoechoic or hyperechoic"] * 2 + ["", ""]
    assert nodules["suggested_echogenicity"].tolist() == expected
    assert set(nodules["suggested_margin"]) == {""}
    assert nodules["points_min"].tolist() == [3, 3, 3, 3, 3, 4]
    assert nodules["points_max"].tolist() == [8, 8, 8, 8, 6, 7]
