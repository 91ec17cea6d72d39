"""DICOM studies of three real stills without masks, through each interface. Needs `make label deploy`."""

import shutil
import time
from pathlib import Path
from statistics import median

from rcaf_monai.data.loading import load_annotated_frames
from scripts.benchmark.measure import (
    REPOSITORY_ROOT,
    Workspace,
    measure_python,
    measure_rcaf,
    measure_seconds,
    print_table,
)
from tests.apps.label_server import run_server
from tests.dicom_studies import build_study_tags, write_scan

STUDY_COUNTS, STILLS_PER_STUDY, SPACING_MM = (1, 10), 3, 0.08


def run_benchmark(workspace: Workspace) -> None:
    """Print the cost of each batch interface, then that of each Label request.

    Args:
        workspace: the inputs, including `predicted_masks_bundle`, and the output directory.
    """
    bundle = workspace.predicted_masks_bundle
    assert bundle, "give --automatic, a bundle trained with --masks predicted"
    input_directories = [_write_studies(workspace, count) for count in STUDY_COUNTS]
    stock_command = ["-m", "monai.bundle", "run", "--config_file", bundle / "configs/inference.json"]
    deploy_python = REPOSITORY_ROOT / ".venv-deploy/bin/python"
    interfaces = {
        "`rcaf predict`": lambda source, output: measure_rcaf(
            "predict", source, "--bundle", bundle, "--output_dir", output
        ),
        "`python -m monai.bundle run`": lambda source, output: measure_python(
            *stock_command, "--dataset_dir", source, "--output_dir", output
        ),
        "Deploy": lambda source, output: measure_python(
            "-m", "rcaf_deploy", "-m", bundle, "-i", source, "-o", output, executable=deploy_python
        ),
    }
    rows = [
        [name, *(measure(source, workspace.reset_subdirectory("out")) for source in input_directories)]
        for name, measure in interfaces.items()
    ]
    print_table(["From a cold start", *(f"Studies: {count}" for count in STUDY_COUNTS)], rows)
    print()
    datastore = shutil.copytree(input_directories[-1], workspace.reset_subdirectory("label"))
    print_table(["Label", "Cost"], _measure_label_requests(datastore, bundle))


def _write_studies(workspace: Workspace, study_count: int) -> Path:
    """Write the real cohort's first images as DICOM files named by row index."""
    images = list(workspace.read_manifest()["image"][: study_count * STILLS_PER_STUDY])
    directory = workspace.reset_subdirectory(f"dicom-{len(images)}")
    study_tags = [build_study_tags(str(study), "Benchmark") for study in range(study_count)]
    for index, image in enumerate(images):
        frames = load_annotated_frames(image, None, SPACING_MM)
        write_scan(directory / f"{index}.dcm", frames, study_tags[index // STILLS_PER_STUDY])
    return directory


def _measure_label_requests(datastore: Path, bundle: Path) -> list[tuple[str, object]]:
    """Return the cost of starting the server, the median of each request, and that of `label_manifest`."""
    image_ids = [str(study * STILLS_PER_STUDY) for study in range(STUDY_COUNTS[-1])]
    mask_paths = {image_id: datastore.parent / f"{image_id}.nrrd" for image_id in image_ids}
    start = time.perf_counter()
    with run_server(REPOSITORY_ROOT / ".venv-label/bin/python", datastore, "--bundle", bundle) as server:
        rows: list[tuple[str, object]] = [("Start", f"{time.perf_counter() - start:.1f} s")]
        requests = {
            "`propose`, one frame": lambda image: server.download_mask("propose", image, mask_paths[image]),
            "`risk`, one study": lambda image: server.infer("risk", image).raise_for_status(),
        }
        for name, send_request in requests.items():
            seconds = median(measure_seconds(send_request, image_id) for image_id in image_ids)
            rows.append((name, f"{seconds:.2f} s"))
        for image_id, mask_path in mask_paths.items():
            server.submit_label(image_id, mask_path).raise_for_status()
    title = f"`rcaf label_manifest`, {len(image_ids)} labels"
    return [*rows, (title, measure_rcaf("label_manifest", datastore))]
