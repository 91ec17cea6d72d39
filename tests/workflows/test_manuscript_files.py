import pytest

from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.artifacts.internal_results import read_internal_results
from rcaf_monai.cli import main
from tests.release.outputs import FIXTURES
from tests.support import read_json


@pytest.mark.slow
def test_evaluation_of_a_released_bundle_writes_figures_and_tables(tmp_path):
    run = FIXTURES / "run"
    options = ["--split", "test", "--resamples", "50", "--subgroups", "size:10:20"]
    main(
        ["evaluate", str(run / "manifest.csv"), "--bundle", str(run), "--output_dir", str(tmp_path), *options]
    )
    metrics = read_json(tmp_path / "metrics.json")
    assert metrics["internal"]["test"]["roc_auc"] == read_json(run / "metrics.json")["test"]["roc_auc"]
    assert (metrics["flow"]["input_exams"], metrics["flow"]["excluded_exams"]) == (40, {"outside_split": 32})
    assert sum(band["counts"]["exams"] for band in metrics["subgroups"]["test"]["size"].values()) == 8
    for name in "figures/roc.pdf", "figures/participant_flow.png", "tables/internal_external.csv":
        assert (tmp_path / name).stat().st_size
    assert "This cohort (not external)" in (tmp_path / "tables/internal_external.csv").read_text("utf-8")


def test_training_stores_its_results_in_the_bundle_and_writes_table_1(tiny_run):
    metrics = read_json(tiny_run / "metrics.json")
    assert read_json(tiny_run / "bundle/docs/metrics.json")["development"] == metrics["development"]
    results = read_internal_results(tiny_run / "bundle", ClassifierBundle.load(tiny_run).metadata.rule)
    assert results.test.roc_auc.value == metrics["test"]["roc_auc"]["value"]
    assert metrics["characteristics"]["all"]["size_mm"]["count"] == metrics["flow"]["input_patients"] == 30
    assert "Sex: female" in (tiny_run / "tables/table_1.csv").read_text("utf-8")
