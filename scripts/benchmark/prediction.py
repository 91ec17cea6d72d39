"""Three-frame exams, from files to probability, against other runtimes on the bundle's unoptimized export."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import monai.bundle
import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from rcaf_monai import Predictor
from rcaf_monai.artifacts.bundle_files import find_bundle_root
from rcaf_monai.data.loading import load_annotated_frames
from scripts.benchmark.measure import Workspace, measure_seconds, print_table

EXAM_COUNT, FRAMES_PER_EXAM = 10, 3
REFERENCE_RUNTIME = "ONNX Runtime, float32"
Runtime = Callable[[list[Path], list[Path]], float | None]
"""Maps the image and mask paths of an exam to its probability."""
Network = Callable[[NDArray[np.float32]], NDArray[np.float32]]


def run_benchmark(workspace: Workspace) -> None:
    """Print each runtime's median latency, and its largest deviation from `REFERENCE_RUNTIME`.

    Args:
        workspace: the inputs and the output directory.
    """
    manifest = workspace.read_manifest()[: EXAM_COUNT * FRAMES_PER_EXAM]
    exams = [
        (list(rows["image"]), list(rows["mask"]))
        for _, rows in manifest.groupby(manifest.index // FRAMES_PER_EXAM)
    ]
    probabilities, latencies = {}, {}
    for name, predict in _build_runtimes(workspace).items():
        probabilities[name] = np.array([predict(*exam) for exam in exams])  # also the warm-up
        latencies[name] = median(measure_seconds(predict, *exam) for exam in exams)
    default_latency = next(iter(latencies.values()))
    rows = []
    for name, latency in latencies.items():
        deviation = abs(probabilities[name] - probabilities[REFERENCE_RUNTIME]).max()
        rows.append([name, f"{1000 * latency:.0f}", f"{latency / default_latency:.1f}×", f"{deviation:.4f}"])
    print_table(["Runtime", "ms an exam", "Ours is faster by", "Largest change in probability"], rows)


def _build_runtimes(workspace: Workspace) -> dict[str, Runtime]:
    """Return the default runtime first. All of them read and resize with this package's code."""
    default = Predictor.load(workspace.bundle, refuse=False)
    float32 = Predictor.load(workspace.bundle, precision="float32", refuse=False)
    onnx_path = _export_onnx(workspace, default.resize.size)
    session, module = onnxruntime.InferenceSession(onnx_path), default.bundle.build_network()
    networks: dict[str, Network] = {
        "PyTorch, float32": lambda image: module(torch.from_numpy(image)).numpy(),
        REFERENCE_RUNTIME: lambda image: session.run(None, {"image": image})[0],
    }
    if find_spec("openvino"):
        import openvino

        compiled_model = openvino.Core().compile_model(onnx_path, "CPU")
        networks["OpenVINO, default"] = lambda image: compiled_model(image)[0]
    return {
        f"`Predictor`, {default.runner.precision} (default)": lambda *exam: (
            default.predict(*exam).probability
        ),
        "`Predictor`, `precision=float32`": lambda *exam: float32.predict(*exam).probability,
        **{name: partial(_predict_with_network, default, network) for name, network in networks.items()},
    }


def _predict_with_network(
    predictor: Predictor, network: Network, images: list[Path], masks: list[Path]
) -> float:
    frames = [load_annotated_frames(image, mask)[0] for image, mask in zip(images, masks, strict=True)]
    data = {
        "image": [annotated.frame.pixels for annotated in frames],
        "mask": [annotated.mask for annotated in frames],
        "spacing": [annotated.frame.relative_spacing for annotated in frames],
    }
    return network(predictor.packing(predictor.resize(data))["image"][None].numpy()).item()


def _export_onnx(workspace: Workspace, image_size: int) -> Path:
    path, bundle_root = workspace.directory / "model.onnx", find_bundle_root(workspace.bundle)
    if not path.exists():
        monai.bundle.onnx_export(
            "network_def",
            str(path),
            ckpt_file=str(bundle_root / "models/model.pt"),
            config_file=str(bundle_root / "configs/inference.json"),
            input_shape=[1, 3, FRAMES_PER_EXAM, image_size, image_size],
            converter_kwargs={"input_names": ["image"]},
        )
    return path
