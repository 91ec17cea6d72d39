"""MONAI's own bundle tools, on an exported bundle."""

from pathlib import Path

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch

from rcaf_monai import Predictor
from rcaf_monai.cli import main
from rcaf_monai.data.loading import load_annotated_frames
from rcaf_monai.files import write_json
from tests.support import get_held_out_exams, read_json, read_table


@pytest.fixture(scope="module")
def files(tiny_run):
    configs = tiny_run / "bundle/configs"
    return {"meta_file": str(configs / "metadata.json"), "config_file": str(configs / "inference.json")}


def test_verify_metadata(files, real_data, tmp_path):
    schema, metadata = str(real_data / "meta_schema_20240725.json"), read_json(Path(files["meta_file"]))
    monai.bundle.verify_metadata(files["meta_file"], schema)
    write_json(tmp_path / "wrong.json", metadata | {"authors": 1})
    with pytest.raises(ValueError, match="not of type"):
        monai.bundle.verify_metadata(str(tmp_path / "wrong.json"), schema)


def test_verify_net_in_out(files):
    monai.bundle.verify_net_in_out("network_def", **files, n=3, device="cpu")
    override = {"_meta_#network_data_format#outputs#pred#num_channels": 2}
    with pytest.raises(ValueError, match="channel"):
        monai.bundle.verify_net_in_out("network_def", **files, device="cpu", **override)


@pytest.mark.parametrize(("config", "kind"), [("train", "train"), ("inference", "infer")])
def test_check_properties(tiny_run, config, kind):
    path = str(tiny_run / f"bundle/configs/{config}.json")
    workflow = monai.bundle.ConfigWorkflow(path, workflow_type=kind, logging_file=False)
    workflow.initialize()
    assert workflow.check_properties() == []


@pytest.mark.extended
def test_every_route_gives_one_probability_for_any_number_of_frames(tiny_run, files, tmp_path):
    bundle, exported = tiny_run / "bundle", {"ckpt_file": str(tiny_run / "bundle/models/model.pt"), **files}
    monai.bundle.ckpt_export("network_def", str(tmp_path / "model.ts"), **exported)
    axes = {"input_names": ["image"], "dynamic_axes": {"image": {2: "frames"}}}
    onnx = {"input_shape": [1, 3, 2, 64, 64], "converter_kwargs": axes}
    monai.bundle.onnx_export("network_def", str(tmp_path / "model.onnx"), **exported, **onnx)
    script, session = (
        torch.jit.load(tmp_path / "model.ts"),
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
    )
    loaded = monai.bundle.load("bundle", bundle_dir=tiny_run, device="cpu", workflow_type="train")
    preprocessing = monai.bundle.ConfigParser(
        read_json(bundle / "configs/inference.json")
    ).get_parsed_content("preprocessing")

    exams, data = get_held_out_exams(tiny_run), tiny_run / "manifest.csv"
    main(["predict", str(data), "--bundle", str(bundle), "--output_dir", str(tmp_path / "cli")])
    monai.bundle.run(
        config_file=files["config_file"], dataset_dir=str(data), output_dir=str(tmp_path / "config")
    )
    monai.bundle.run(
        config_file=str(bundle / "configs/evaluate.json"),
        dataset_dir=str(data),
        output_dir=str(tmp_path / "evaluate"),
        split="test",
        resamples=10,
    )
    runs = [tiny_run, *(tmp_path / name for name in ("cli", "config", "evaluate"))]
    tables = [read_table(run / "predictions.csv").set_index("patient_id")["probability"] for run in runs]
    assert len({len(rows) for rows in exams.values()}) > 1 and tables[0][list(exams)].std() > 1e-3
    for patient, rows in exams.items():
        frames = [load_annotated_frames(row.image, row.mask)[0] for row in rows.itertuples()]
        image = preprocessing({"image": [f.frame.pixels for f in frames], "mask": [f.mask for f in frames]})[
            "image"
        ][None]
        actual = [
            script(image).item(),
            loaded(image).item(),
            session.run(None, {"image": image.numpy()})[0].item(),
        ]
        expected = Predictor.load(bundle).predict(list(rows["image"]), list(rows["mask"])).probability
        np.testing.assert_allclose([*actual, *(table[patient] for table in tables)], expected, atol=1e-5)
