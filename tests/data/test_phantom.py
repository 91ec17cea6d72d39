import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom import cohort as cohort_module
from rcaf_monai.data.phantom import simulate_frames, simulate_nodule_free, simulate_sweep, write_phantom
from rcaf_monai.data.phantom.patient import sample_patient
from rcaf_monai.data.phantom.screen import get_scan_window
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.scan_area import find_scan_area


def read_files(manifest):
    return {path.relative_to(manifest.parent): path.read_bytes() for path in manifest.parent.rglob("*.*")}


def load_first_frames(directory, **options):
    cohort = open_cohort(write_phantom(directory, patients=80, seed=0, max_frames=1, size=96, **options))
    return [exam.label for exam in cohort.exams], [load_sample(exam.samples[0]) for exam in cohort.exams]


def compute_hypoechogenicity(still):
    return -np.median(still.frame.pixels[still.mask]) / still.frame.pixels[still.parenchyma].mean()


def test_cohort_has_no_exclusions_and_is_marked_synthetic(tmp_path):
    manifest = write_phantom(tmp_path, patients=30, seed=0, max_frames=4, size=(90, 128))
    cohort = open_cohort(manifest, columns=["age", "sex"])
    assert cohort.synthetic
    assert not cohort.excluded
    assert len({exam.group for exam in cohort.exams}) == 30
    assert sum(exam.label for exam in cohort.exams) == 12
    assert {len(exam.samples) for exam in cohort.exams} == {1, 2, 3, 4}
    assert {(exam.label, exam.subtype) for exam in cohort.exams} == {
        (0, ""),
        (1, "PTC"),
        (1, "FTC"),
        (1, "MTC"),
    }
    for exam in cohort.exams:
        still = load_sample(exam.samples[0])
        assert still.frame.pixels.shape == (90, 128)
        assert 5 < 2 * np.sqrt(still.mask.sum() * np.prod(still.frame.spacing) / np.pi) < 20
        assert still.parenchyma.any()
        assert not (still.parenchyma & still.mask).any()


@pytest.mark.slow
def test_cohort_depends_on_seed_and_not_on_worker_count(tmp_path, monkeypatch):
    expected = read_files(write_phantom(tmp_path / "a", patients=6, seed=1, size=48))
    assert expected != read_files(write_phantom(tmp_path / "b", patients=6, seed=2, size=48))
    monkeypatch.setattr(cohort_module, "MIN_PARALLEL_PATIENT_COUNT", 1)
    assert expected == read_files(write_phantom(tmp_path / "c", patients=6, seed=1, size=48))


def test_mean_frame_count_matches_mean_frames(tmp_path):
    rows = pd.read_csv(write_phantom(tmp_path, patients=150, seed=0, size=24))
    assert len(rows) / 150 == pytest.approx(2.84, abs=0.35)


def test_linear_observer_auc_is_near_the_stated_bound():
    rng = np.random.default_rng(0)
    labels = np.arange(3000) % 2
    nodules = [sample_patient(rng, label, "PTC").nodule for label in labels]
    signs = pd.DataFrame(nodules)
    observer = LinearDiscriminantAnalysis().fit(signs, labels)
    assert 0.92 < roc_auc_score(labels, observer.decision_function(signs)) < 0.955


@pytest.mark.slow
def test_label_is_predictable_from_scan_and_not_from_margins(tmp_path):
    labels, stills = load_first_frames(tmp_path)
    assert 0.75 < roc_auc_score(labels, [compute_hypoechogenicity(still) for still in stills]) < 0.99
    margin_sums = [
        find_scan_area(still.frame.pixels).extract_margins(still.frame.pixels).sum() for still in stills
    ]
    assert 0.3 < roc_auc_score(labels, margin_sums) < 0.7


@pytest.mark.slow
def test_the_margin_shortcut_lies_outside_the_scan(tmp_path):
    labels, clean = load_first_frames(tmp_path / "clean")
    _, stamped = load_first_frames(tmp_path / "stamped", shortcut="margin")
    for label, before, after in zip(labels, clean, stamped, strict=True):
        changed = before.frame.pixels != after.frame.pixels
        assert changed.any() == label
        assert not changed[get_scan_window(changed.shape)].any()


@pytest.mark.slow
def test_the_outline_shortcut_is_in_the_mask_only(tmp_path):
    labels, stills = load_first_frames(tmp_path, shortcut="outline")
    edge_counts = [np.diff(still.mask).sum() / 2 / still.mask.any(axis=1).sum() for still in stills]
    assert roc_auc_score(labels, edge_counts) > 0.99
    assert 0.3 < roc_auc_score(labels, [compute_hypoechogenicity(still) for still in stills]) < 0.7


def test_sweep_intersects_the_nodule_in_consecutive_frames():
    areas = np.array([frame.mask.sum() for frame in simulate_sweep(label=1, seed=0, frames=40, size=96)])
    on_nodule = np.flatnonzero(areas)
    assert len(on_nodule) == np.ptp(on_nodule) + 1 == 14
    assert areas[on_nodule[[0, -1]]].max() < areas.max() / 2
    assert areas.max() == pytest.approx(simulate_frames(label=1, seed=0, size=96)[0].mask.sum(), rel=0.25)


def test_nodule_free_frame_has_homogeneous_parenchyma():
    for still in simulate_nodule_free(seed=0, frames=2):
        assert not still.mask.any()
        assert np.percentile(still.frame.pixels[still.parenchyma], 5) > 60


@pytest.mark.parametrize("options", [{"shortcut": "caption"}, {"malignant_share": 40}, {"max_frames": 0}])
def test_invalid_options_raise_input_error(tmp_path, options):
    with pytest.raises(InputError, match="phantom"):
        write_phantom(tmp_path, patients=4, seed=0, **options)
