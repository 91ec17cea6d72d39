"""`rcaf train_segmenter`, its bundle, and `rcaf segment` with that bundle: they share one trained run."""

import os
import shutil
from dataclasses import replace

import monai.bundle
import numpy as np
import pytest
import torch
from PIL import Image

from rcaf_monai import read_frames
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom import simulate_frames, simulate_nodule_free, simulate_sweep
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.frame import Frame
from rcaf_monai.imaging.io.masks import read_mask
from rcaf_monai.imaging.scan_area import find_scan_area
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.training.segmentation.dataset import collect_cases
from rcaf_monai.workflows.recipe import run_config
from tests.data.samples import build_dicom, save_dicom
from tests.support import load_weights, read_json, read_run_manifest, read_table, read_tree, write_table
from tests.tiny_segmenter import train_segmenter

SHORT_SCHEDULE = {"steps": 2, "image_size": 28}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train_segmenter(tmp_path_factory.mktemp("segmenter") / "run")


@pytest.fixture(scope="module")
def outliner(run):
    return Outliner.load(run, "cpu")


@pytest.fixture
def rows(run):
    """One frame each of four development patients, with no split."""
    all_rows = read_run_manifest(run)
    return (
        all_rows[all_rows["split"] == "development"]
        .drop_duplicates("patient_id")
        .head(4)
        .drop(columns="split")
    )


def read_pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def run_segment(data, run, output_directory, **options):
    run_config(
        "segment",
        dataset_dir=data,
        bundle=run / "bundle",
        output_dir=output_directory,
        device_name="cpu",
        **options,
    )
    return read_table(output_directory / "manifest.csv")


def test_it_learns_and_reports_the_dice_of_its_bundle_on_the_test_patients(run, outliner):
    all_rows, dice = read_run_manifest(run), []
    for row in all_rows[all_rows["split"] == "test"].itertuples():
        predicted_mask, reference = outliner.outline(read_frames(row.image)[0]), read_pixels(row.mask) > 0
        dice.append(2 * (predicted_mask & reference).sum() / (predicted_mask.sum() + reference.sum()))
    metrics = read_json(run / "metrics.json")
    assert metrics["test"]["dice"]["value"] == pytest.approx(np.mean(dice))
    assert np.mean(dice) > 0.7
    assert metrics["training"]["frames"] == (all_rows["split"] == "development").sum()
    assert sorted(read_table(run / "overlap.csv")["dice"]) == pytest.approx(sorted(dice))
    page = (run / "report.html").read_text()
    assert all(text in page for text in (f"{np.mean(dice):.3f}", "Synthetic."))
    assert f"Dice {min(dice):.2f}" in (run / "cases.html").read_text()
    assert run.parent.name not in page


def test_only_the_scan_area_is_seen(outliner):
    frame = simulate_frames(label=0, seed=99)[0].frame
    stamped = frame.pixels.copy()
    stamped[-8:-2, 4:60:3] = 255
    probabilities = outliner.predict_probabilities(frame)
    assert np.array_equal(outliner.predict_probabilities(replace(frame, pixels=stamped)), probabilities)
    assert not probabilities[find_scan_area(frame.pixels).extract_margins(np.ones_like(stamped)) > 0].any()
    assert np.mean((probabilities > 0.5) == outliner.outline(frame)) > 0.99


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (64, 64)])
def test_any_frame_gets_a_mask_of_its_size(outliner, shape):
    mask = outliner.outline(Frame(np.zeros(shape, np.uint8)))
    assert (mask.shape, mask.dtype) == (shape, bool)


def test_the_bundle_is_marked_synthetic_and_names_no_patient_or_path(run, outliner):
    texts = [path.read_text() for path in (run / "bundle").rglob("*") if path.suffix in (".json", ".md")]
    assert outliner.synthetic
    assert not [
        word for word in (run.parent.name, *read_run_manifest(run)["patient_id"]) if word in "".join(texts)
    ]


def test_the_metadata_meets_monais_schema(run, real_data):
    schema = real_data / "meta_schema_20240725.json"
    with pytest.warns(UserWarning, match="hash"):
        monai.bundle.verify_metadata(str(run / "bundle/configs/metadata.json"), filepath=str(schema))


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_monais_own_runner_predicts_the_same_masks(run, outliner, rows, tmp_path):
    (tmp_path / "in").mkdir()
    image = shutil.copy(rows["image"].iloc[0], tmp_path / "in" / "a.png")
    workflow = monai.bundle.create_workflow(
        config_file=str(run / "bundle/configs/inference.json"),
        workflow_type="infer",
        logging_file=False,
        bundle_root=str(run / "bundle"),
        dataset_dir=str(tmp_path / "in"),
        output_dir=str(tmp_path / "out"),
        device=torch.device("cpu"),
    )
    assert workflow.check_properties() == []
    workflow.run()
    expected = outliner.outline(read_frames(image)[0])
    assert np.array_equal(read_pixels(tmp_path / "out" / "a.png-mask.png"), 255 * expected)


def test_a_killed_run_resumes_to_the_same_weights(rows, tmp_path, monkeypatch, capsys):
    data = write_table(rows, tmp_path / "a.csv")
    settings = SHORT_SCHEDULE | {"dataset_dir": data, "steps": 30, "train::handlers::2::interval_seconds": 0}
    uninterrupted = load_weights(train_segmenter(tmp_path / "whole", **settings))
    rename = os.replace

    def interrupt_after_checkpoint(source, target):
        rename(source, target)
        if str(target).endswith("checkpoint.pt"):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", interrupt_after_checkpoint)
        train_segmenter(tmp_path / "cut", **settings)
    capsys.readouterr()
    torch.testing.assert_close(
        load_weights(train_segmenter(tmp_path / "cut", **settings)), uninterrupted, atol=0, rtol=0
    )
    assert " 0/30" not in capsys.readouterr().err
    with pytest.raises(InputError, match="finished run"):
        train_segmenter(tmp_path / "cut", **settings)


def test_one_unlabelled_frame_and_no_test_patients_give_a_bundle_but_no_figures(rows, tmp_path):
    data = write_table(rows[["patient_id", "image", "mask"]].head(1), tmp_path / "a.csv")
    run = train_segmenter(tmp_path / "run", dataset_dir=data, test_fraction=0, **SHORT_SCHEDULE)
    assert read_json(run / "metrics.json").keys() == {"format", "synthetic", "training"}
    assert "No patient was held out" in (run / "report.html").read_text()


def test_validation_leaves_the_test_patients_unscored(rows, tmp_path):
    data = write_table(rows.assign(split=["test", "train", "train", "train"], label=0), tmp_path / "a.csv")
    run = train_segmenter(tmp_path / "run", dataset_dir=data, validation_fraction=0.3, **SHORT_SCHEDULE)
    metrics = read_json(run / "metrics.json")
    assert (metrics["training"]["patients"], metrics["validation"]["patients"]) == (2, 1)
    assert "test" not in metrics
    assert rows["patient_id"].iloc[0] not in set(read_table(run / "overlap.csv")["patient_id"])


def test_frames_free_of_nodules_are_trained_on_and_scored_apart(rows, tmp_path):
    for seed in (0, 1):
        Image.fromarray(simulate_nodule_free(seed=seed)[0].frame.pixels).save(tmp_path / f"{seed}.png")
        rows.loc[rows.index[seed], ["image", "mask"]] = f"{seed}.png", "none"
    data = write_table(rows.assign(split=["test", "train"] * 2), tmp_path / "a.csv")
    run = train_segmenter(tmp_path / "run", dataset_dir=data, threshold=0.01, **SHORT_SCHEDULE)
    metrics = read_json(run / "metrics.json")
    assert metrics["training"]["frames"] == 2
    assert (metrics["test"]["frames_with_nodule"], metrics["test"]["nodule_free_frames_marked"]) == (1, 1)
    assert "False positives" in (run / "cases.html").read_text()


def test_two_lesions_on_one_frame_make_one_mask(rows, tmp_path):
    first = read_pixels(rows["mask"].iloc[0]) > 0
    Image.fromarray(np.roll(first, 40, 1)).save(tmp_path / "second.png")
    two_rows = rows.iloc[[0, 0]].assign(lesion_id=["a", "b"], mask=[rows["mask"].iloc[0], "second.png"])
    (case,) = collect_cases(open_cohort(write_table(two_rows, tmp_path / "a.csv")).exams)
    assert np.array_equal(case.load()[1], first | np.roll(first, 40, 1))


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"mask_source": "box"}, {}, "row 2: the mask is a box"),
        ({"mask": "none"}, {}, "no frame with a nodule"),
        ({}, {"image_size": 100}, "multiple of 14"),
        ({}, {"steps": 0}, "--steps must be greater than or equal to 1; got 0"),
        ({}, {"threshold": 50}, "--threshold must be less than 1; got 50"),
        ({}, {"step": 5}, "steps"),
    ],
)
def test_invalid_input_is_named_and_leaves_no_directory(rows, tmp_path, columns, settings, message):
    data = write_table(rows.assign(**columns), tmp_path / "a.csv")
    with pytest.raises(InputError, match=message):
        train_segmenter(tmp_path / "run", dataset_dir=data, **SHORT_SCHEDULE | settings)
    assert not (tmp_path / "run").exists()


def test_divergence_is_an_error(rows, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train_segmenter(
            tmp_path / "run",
            dataset_dir=write_table(rows, tmp_path / "a.csv"),
            decoder_lr=1e38,
            **SHORT_SCHEDULE,
        )


def test_segment_keeps_a_manifests_labels_and_marks_its_masks_predicted(run, rows, tmp_path):
    written = run_segment(write_table(rows.drop(columns="mask"), tmp_path / "a.csv"), run, tmp_path / "out")
    for column in ("patient_id", "label", "spacing_mm"):
        assert written[column].tolist() == rows[column].tolist()
    cohort = open_cohort(tmp_path / "out")
    assert [sample.mask_source for exam in cohort.exams for sample in exam.samples] == ["predicted"] * 4
    assert cohort.synthetic


def test_segment_names_masks_after_their_images_and_never_twice(run, outliner, rows, tmp_path):
    for name, image in zip(("x/a.png", "y/A.png", "a-1.png", "Left 1.5 cm.png"), rows["image"], strict=True):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, tmp_path / "in" / name)
    written = run_segment(tmp_path / "in", run, tmp_path / "out")
    assert set(written["mask"]) == {f"masks/{stem}.png" for stem in ("a-1", "a-2", "A-3", "Left 1.5 cm")}
    for row in written.itertuples():
        expected = outliner.outline(read_frames(row.image)[0])
        assert np.array_equal(read_pixels(tmp_path / "out" / row.mask), 255 * expected)


def test_segment_masks_a_whole_clip_but_lists_only_its_key_frames(run, tmp_path):
    pages = [
        Image.fromarray(annotated.frame.pixels) for annotated in simulate_sweep(label=1, seed=0, frames=8)
    ]
    pages[0].save(tmp_path / "sweep.tif", save_all=True, append_images=pages[1:])
    written = run_segment(tmp_path / "sweep.tif", run, tmp_path / "out")
    assert len(list((tmp_path / "out" / "masks").iterdir())) == 8
    assert 1 <= len(written) <= 3
    assert written["mask"].tolist() == [f"masks/sweep-frame{number:04d}.png" for number in written["frame"]]


def test_segment_writes_a_dicom_seg_equal_to_its_png_masks(run, tmp_path):
    sweep = np.stack([annotated.frame.pixels for annotated in simulate_sweep(label=1, seed=0, frames=4)])
    tags = {"SeriesInstanceUID": "1.2.3.4"}
    still = save_dicom(tmp_path / "in/still", build_dicom(sweep[2], **tags))
    clip = save_dicom(tmp_path / "in/clip.dcm", build_dicom(sweep[:2], **tags))
    save_dicom(tmp_path / "in/no_series.dcm", build_dicom(sweep[3]))
    Image.fromarray(sweep[3, :, ::-1]).save(tmp_path / "in/a.png")
    run_segment(tmp_path / "in", run, tmp_path / "out", dicom_seg=True)
    assert sorted(path.name for path in tmp_path.glob("out/dicom_seg/*")) == ["clip.dcm", "still.dcm"]
    for image in (still, clip):
        expected = np.stack([read_pixels(p) > 0 for p in sorted(tmp_path.glob(f"out/masks/{image.stem}*"))])
        mask = read_mask(tmp_path / f"out/dicom_seg/{image.stem}.dcm", MaskTarget(expected.shape, path=image))
        assert expected.any() and np.array_equal(mask, expected)
    assert "no_series.dcm has no SeriesInstanceUID" in (tmp_path / "out/skipped.csv").read_text()


def test_a_damaged_file_fails_alone_and_segment_can_run_again(run, rows, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(rows["image"].iloc[0], tmp_path / "in" / "good.png")
    (tmp_path / "in" / "bad.png").write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"1 of 2 exams failed.\nbad"):
        run_segment(tmp_path / "in", run, tmp_path / "out")
    assert read_table(tmp_path / "out" / "manifest.csv")["mask"].tolist() == ["masks/good.png"]
    shutil.copy(rows["image"].iloc[1], tmp_path / "in" / "bad.png")
    assert len(run_segment(tmp_path / "in", run, tmp_path / "out")) == 2
    assert not (tmp_path / "out" / "skipped.csv").exists()


@pytest.fixture
def unfinished_segmentation(run, rows, tmp_path):
    """The input and output directories of a `segment` in which `bad.png` failed, and has been replaced."""
    scans = tmp_path / "scans"
    scans.mkdir()
    for name, image in zip(("a.png", "b.png"), rows["image"], strict=False):
        shutil.copy(image, scans / name)
    (scans / "bad.png").write_bytes(b"not an image")
    with pytest.raises(InputError, match="1 of 3 exams failed"):
        run_segment(scans, run, scans / "out")
    shutil.copy(rows["image"].iloc[2], scans / "bad.png")
    return scans, scans / "out"


def test_a_rerun_keeps_corrected_masks_and_other_files_and_never_reads_its_own_masks(
    run, rows, unfinished_segmentation
):
    scans, output_directory = unfinished_segmentation
    corrected = shutil.copy(rows["mask"].iloc[0], output_directory / "masks/a.png").read_bytes()
    (output_directory / "masks/notes.txt").write_text("mine")
    manifest = run_segment(scans, run, output_directory).set_index("patient_id")
    assert manifest["mask_source"].to_dict() == {"a": "expert", "b": "predicted", "bad": "predicted"}
    assert (output_directory / "masks/a.png").read_bytes() == corrected
    assert (output_directory / "masks/notes.txt").read_text() == "mine"


def test_a_rerun_never_replaces_an_edited_manifest(run, unfinished_segmentation):
    scans, output_directory = unfinished_segmentation
    path = output_directory / "manifest.csv"
    write_table(read_table(path).assign(label="benign"), path)
    before = read_tree(output_directory)
    with pytest.raises(InputError, match=r"manifest\.csv has changed since it was written"):
        run_segment(scans, run, output_directory)
    assert read_tree(output_directory) == before


def test_segment_keeps_per_image_and_label_kind(run, rows, tmp_path):
    data = write_table(rows.assign(per_image=True, label_kind="cytology"), tmp_path / "a.csv")
    run_segment(data, run, tmp_path / "out")
    cohort = open_cohort(tmp_path / "out")
    assert (cohort.per_image, cohort.label_kind) == (True, "cytology")
