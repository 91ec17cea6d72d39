import errno
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import brier_score_loss, roc_auc_score

from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.errors import InputError
from rcaf_monai.networks.encoder import resnet
from tests.support import (
    TINY,
    load_weights,
    read_json,
    read_run_manifest,
    read_table,
    read_tree,
    train_classifier,
    write_table,
)

pytestmark = pytest.mark.slow


def assert_same_model(first, second, tolerance=0.0):
    torch.testing.assert_close(load_weights(first), load_weights(second), atol=tolerance, rtol=tolerance)
    if not tolerance:
        assert read_json(first / "metrics.json")["rule"] == read_json(second / "metrics.json")["rule"]


def test_the_metrics_are_those_of_the_predictions(tiny_run):
    predictions, metrics = read_table(tiny_run / "predictions.csv"), read_json(tiny_run / "metrics.json")
    for split, rows in predictions.groupby("split"):
        assert metrics[split]["roc_auc"]["value"] == pytest.approx(
            roc_auc_score(rows.label, rows.probability)
        )
        assert metrics[split]["brier"]["value"] == pytest.approx(
            brier_score_loss(rows.label, rows.probability)
        )
    assert predictions["patient_id"].is_unique and set(predictions["split"]) == {"development", "test"}


@pytest.mark.parametrize("scan_area", [True, False])
@pytest.mark.extended
def test_a_label_in_the_margin_reaches_the_model_only_from_whole_frames(scan_area, tmp_path):
    def train_logits(shortcut):
        phantom = {"patients": 30, "mean_frames": 1, "seed": 0, "size": 192, "shortcut": shortcut}
        run = train_classifier(
            tmp_path / str(shortcut), phantom=phantom, scan_area=scan_area, stage2_epochs=0
        )
        return read_table(run / "predictions.csv")["logit"]

    assert train_logits("margin").equals(train_logits(None)) == scan_area


@pytest.mark.network
@pytest.mark.parametrize("shortcut", ["margin", "outline", None])
@pytest.mark.extended
def test_the_audit_names_a_planted_shortcut(shortcut, tmp_path):
    phantom = {"patients": 80, "mean_frames": 1, "seed": 0, "size": 192, "shortcut": shortcut}
    pretrained = {"encoder::planes": [64, 128, 256, 512], "encoder_weights": "timm/resnet50.tv_in1k"}
    settings = {"test_fraction": 0, "stage1_epochs": 1, "stage2_epochs": 0, "views": 0, "image_size": 96}
    run = train_classifier(tmp_path, phantom=phantom, audit=True, **pretrained, **settings)
    assert read_json(run / "metrics.json")["audit"]["alarms"] == ([shortcut] if shortcut else [])


def test_everything_from_the_phantom_is_marked_synthetic(tiny_run):
    assert read_table(tiny_run / "predictions.csv")["synthetic"].all()
    assert read_json(tiny_run / "metrics.json")["synthetic"]
    assert read_json(tiny_run / "bundle/configs/metadata.json")["rcaf"]["synthetic"]
    assert all(
        "Synthetic" in (tiny_run / name).read_text() for name in ("report.html", "bundle/docs/README.md")
    )


def test_frozen_weights_and_batchnorm_statistics_do_not_move(tiny_run):
    start = ClassifierComponents.load(TINY).load_pretrained_networks().build_ensemble(2).state_dict()
    for name, trained in load_weights(tiny_run).items():
        if name.startswith("trunk.") or "running_" in name or "num_batches" in name:
            assert torch.equal(trained, start[name]), name
        elif ".net." in name and "conv" in name:
            assert not torch.equal(trained, start[name]), name


def test_stage_1_alone_leaves_the_whole_encoder_as_it_was(tmp_path):
    trained = load_weights(train_classifier(tmp_path, stage2_epochs=0, stage1_epochs=1))
    for name in (name for name in trained if name.startswith("members.0.net.")):
        assert torch.equal(trained[name], trained[name.replace("members.0", "members.1")])
    assert not torch.equal(trained["members.0.myfc.weight"], trained["members.1.myfc.weight"])


def test_the_model_is_independent_of_test_labels_and_pixels(tiny_run, tmp_path):
    rows = read_run_manifest(tiny_run).drop(columns="subtype")
    test = rows["split"] == "test"
    rows.loc[test, "label"] = rows["label"].map({"benign": "malignant", "malignant": "benign"})
    for index in rows.index[test]:
        darker = Image.open(rows.at[index, "image"]).point(lambda value: value * 3 // 4)
        darker.save(path := tmp_path / f"{index}.png")
        rows.at[index, "image"] = str(path)
    rows["subtype"] = read_run_manifest(tiny_run)["subtype"].where(~test)
    changed = train_classifier(tmp_path / "run", dataset_dir=write_table(rows, tmp_path / "changed.csv"))
    assert_same_model(tiny_run, changed)
    assert read_json(changed / "metrics.json")["test"] != read_json(tiny_run / "metrics.json")["test"]


def test_oof_logits_are_independent_of_fold_labels(tiny_run, tmp_path):
    rows = read_run_manifest(tiny_run)
    first = rows["fold"] == 0
    rows.loc[first, "label"] = rows["label"].map({"benign": "malignant", "malignant": "benign"})
    rows.loc[first, "subtype"] = None
    changed = train_classifier(tmp_path / "run", dataset_dir=write_table(rows, tmp_path / "changed.csv"))
    before, after = (read_table(run / "predictions.csv") for run in (tiny_run, changed))
    assert before.query("fold == 0")["logit"].equals(after.query("fold == 0")["logit"])
    assert not before.query("fold == 1")["logit"].equals(after.query("fold == 1")["logit"])


def test_another_seed_gives_another_model_on_the_same_split(tiny_run, tmp_path):
    before, after = (
        read_table(run / "predictions.csv") for run in (tiny_run, train_classifier(tmp_path, seed=1))
    )
    assert before[["patient_id", "split", "fold"]].equals(after[["patient_id", "split", "fold"]])
    assert not np.allclose(before["logit"], after["logit"])


def kill_when_exists(command, path):
    """Run the command until `path` exists, then kill all its processes."""
    process = subprocess.Popen(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, start_new_session=True)
    while not path.exists():
        assert process.poll() is None
        time.sleep(0.01)
    children = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True)
    for pid in (process.pid, *map(int, children.stdout.split())):
        os.kill(pid, signal.SIGKILL)
    process.wait()
    assert not (path.parents[1] / "metrics.json").exists()


@pytest.mark.extended
def test_a_killed_run_of_the_stock_command_resumes_to_the_same_result(tiny_run, tmp_path):
    configs = str([str(TINY.parents[1] / "configs/train.yaml"), str(TINY)])
    command = [sys.executable, "-m", "monai.bundle", "run", "training", "--config_file", configs]
    first = tmp_path / "checkpoints/fold0-stage1.pt"
    kill_when_exists([*command, "--output_dir", tmp_path], first)
    (tmp_path / "checkpoints/.partial-1-fold0-stage2.pt").write_bytes(b"truncated")
    with pytest.raises(InputError, match="other settings: seed"):
        train_classifier(tmp_path, seed=5)
    rows = read_run_manifest(tiny_run)
    with pytest.raises(InputError, match="other data"):
        train_classifier(tmp_path, dataset_dir=write_table(rows[1:], tmp_path / "fewer.csv"))
    assert_same_model(tiny_run, train_classifier(tmp_path))
    assert read_table(tmp_path / "predictions.csv").equals(read_table(tiny_run / "predictions.csv"))
    assert not list(tmp_path.rglob(".partial-*")) and not (tmp_path / "checkpoints").exists()


@pytest.mark.extended
def test_two_ranks_give_the_single_process_result_after_a_kill(tiny_run, tmp_path):
    loopback = ["--master_addr", "127.0.0.1", "--local_addr", "127.0.0.1", "--nproc_per_node", "2"]
    job = ["-m", "rcaf_monai", "train", "--config", f"{TINY},multi_gpu_train", "--output_dir", tmp_path]
    command = [sys.executable, "-m", "torch.distributed.run", *loopback, *job, "--device_name", "cpu"]
    kill_when_exists(command, tmp_path / "checkpoints/fold0-stage1.pt")
    subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True)
    # Each rank encodes half the frames with its own copy, so this holds only if the copies stay in step.
    distributed, single = (read_table(run / "predictions.csv")["logit"] for run in (tmp_path, tiny_run))
    np.testing.assert_allclose(distributed, single, atol=1e-5)
    assert_same_model(tiny_run, tmp_path, tolerance=1e-5)


def test_a_full_disk_loses_nothing_and_finished_stages_are_not_trained_again(tiny_run, tmp_path, monkeypatch):
    (blocked := tmp_path / f".partial-{os.getpid()}-predictions.csv").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"predictions\.csv") as error:
        train_classifier(tmp_path)
    assert error.value.errno == errno.ENOSPC
    assert not blocked.is_symlink() and not (tmp_path / "predictions.csv").exists()
    monkeypatch.delattr("monai.engines.SupervisedTrainer._iteration")
    assert_same_model(tiny_run, train_classifier(tmp_path))


def test_a_finished_run_is_never_overwritten(tiny_run):
    before = (tiny_run / "metrics.json").stat().st_mtime_ns
    with pytest.raises(InputError, match="finished run"):
        train_classifier(tiny_run)
    assert (tiny_run / "metrics.json").stat().st_mtime_ns == before


def test_no_patient_id_or_path_enters_the_bundle(tiny_run):
    for path in (path for path in (tiny_run / "bundle").rglob("*") if path.is_file()):
        assert b"P000" not in path.read_bytes(), path
        assert str(tiny_run.parent).encode() not in path.read_bytes(), path


def test_uncached_maps_are_augmented_afresh_and_plain_ones_equal_the_cache(tiny_run, tmp_path):
    def build_features(cache_gb):
        components = ClassifierComponents.load(TINY, dataset_dir=tiny_run / "manifest.csv", cache_gb=cache_gb)
        frames = components.build_frame_store(components.build_cohort(tmp_path), tmp_path)
        return components.load_pretrained_networks().build_feature_store(frames)

    cached, uncached, rows = build_features(1), build_features(0), torch.tensor([5, 0, 5])
    torch.testing.assert_close(cached.get_trunk_maps(rows, False), uncached.get_trunk_maps(rows, False))
    distinct = [
        len({float(store.get_trunk_maps(rows[:1], True).sum()) for _ in range(30)})
        for store in (cached, uncached)
    ]
    assert distinct == [cached.views + 1, 30]


def test_the_paper_overlay_calibrates_by_temperature_alone_and_says_what_is_unconfirmed(tmp_path):
    run = train_classifier(tmp_path, ["paper"], views=0, stage1_epochs=1, stage2_epochs=1)
    assert read_json(run / "metrics.json")["rule"]["intercept"] == 0
    assert "not confirmed against the paper" in (run / "report.html").read_text()


@pytest.mark.parametrize(
    "overlay",
    [
        "context_only",
        "lesion_only",
        "no_gate",
        "mask_channel",
        "mean_pooling",
        "max_pooling",
        "transformer_pooling",
    ],
)
def test_each_baseline_is_its_own_model_and_uses_the_inputs_it_names(overlay):
    def build_network(*overlays):
        return ClassifierComponents.load(TINY, *overlays).load_pretrained_networks().build_ensemble(2)

    baseline, image = build_network(overlay), torch.rand(1, 3, 3, 32, 32, requires_grad=True)
    (probability := baseline(image)).backward()
    used = (image.grad.abs().sum((0, 2, 3, 4)) > 0).tolist()
    expected = {"context_only": [1, 0, 0], "lesion_only": [0, 1, 0], "mask_channel": [1, 0, 1]}
    assert used == expected.get(overlay, [1, 1, 0])
    assert probability != build_network()(image)


def test_no_nodule_exams_stay_in_the_table_as_referred(tmp_path):
    from tests.tiny_segmenter import TINY_SEGMENTER

    only_large_nodules = TINY_SEGMENTER | {"speck": 0.08}
    run = train_classifier(
        tmp_path,
        masks="predicted",
        segmenter=only_large_nodules,
        phantom={"patients": 30, "mean_frames": 2, "seed": 0, "size": 128},
        stage1_epochs=1,
        stage2_epochs=0,
    )
    rows = read_table(run / "predictions.csv")
    missed = rows[rows["status"] == "no_nodule"]
    assert len(rows) == read_run_manifest(run)["patient_id"].nunique() > len(missed) > 0
    assert missed["probability"].isna().all() and missed.filter(like="decision_").all(axis=None)
    fractions = read_json(run / "metrics.json")["development"]["no_nodule"]
    benign = rows.query("split == 'development' and label == 0")
    assert fractions["benign"]["value"] == pytest.approx(pd.isna(benign["probability"]).mean())


def test_an_overlay_adds_one_of_monais_transforms(tiny_run, tmp_path):
    noise = "{_target_: monai.transforms.RandGaussianNoised, keys: image, prob: 1, std: 0.2}"
    (overlay := tmp_path / "noise.yaml").write_text(f"+augmentation: [{noise}]")
    run = train_classifier(tmp_path / "run", [overlay])
    assert (
        read_json(run / "config.json")["augmentation"][:-1]
        == read_json(tiny_run / "config.json")["augmentation"]
    )
    assert not torch.equal(
        load_weights(run)["members.0.myfc.weight"], load_weights(tiny_run)["members.0.myfc.weight"]
    )


def test_resuming_is_refused_after_the_encoder_weights_file_changed(tmp_path, monkeypatch):
    def save_encoder(seed):
        torch.manual_seed(seed)
        torch.save(resnet([1, 1, 1, 1], [4, 4, 8, 8]).state_dict(), tmp_path / "encoder.pt")

    save_encoder(0)
    monkeypatch.delattr("monai.engines.SupervisedTrainer._iteration")
    with pytest.raises(NotImplementedError):
        train_classifier(tmp_path / "run", encoder_weights=tmp_path / "encoder.pt")
    save_encoder(1)
    with pytest.raises(InputError, match="other weights"):
        train_classifier(tmp_path / "run", encoder_weights=tmp_path / "encoder.pt")


def test_the_methods_describe_the_stages_augmentation_and_masks_of_the_run(tiny_run, predicted_run, tmp_path):
    def read_methods(run):
        return (run / "bundle/docs/README.md").read_text()

    one_stage = read_methods(train_classifier(tmp_path, stage1_epochs=1, stage2_epochs=0, augmentation=[]))
    assert "stage 2" not in one_stage and "trainable layers" not in one_stage and "): none." in one_stage
    for text in ("up to 2 epochs", "RandFrameAffined(flip=0.5, degrees=8", "source: expert"):
        assert text in read_methods(tiny_run)
    assert "predicted by a segmenter" in read_methods(predicted_run)


def test_manifest_text_and_patient_ids_stay_out_of_the_bundle_and_the_report(tiny_run, tmp_path):
    rows = read_run_manifest(tiny_run).assign(label_kind="histology S24-1000 (Doe)")
    data = write_table(rows, tmp_path / "Doe.csv")
    run = train_classifier(tmp_path / "run", dataset_dir=data, stage1_epochs=1, stage2_epochs=0)
    shareable = [
        *read_tree(run / "bundle").values(),
        re.sub(rb"base64,[^\"]+", b"", (run / "report.html").read_bytes()),
    ]
    assert not [
        text
        for text in (b"S24-1000", b"(Doe)", b"Doe.csv", b"P000")
        if any(text in item for item in shareable)
    ]
    assert "P000" in (run / "cases.html").read_text()
