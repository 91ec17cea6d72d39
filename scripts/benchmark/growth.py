"""How training's time and memory grow with the cohort, on a small encoder."""

from pathlib import Path

from scripts.benchmark.measure import REPOSITORY_ROOT, Workspace, measure_python, print_table

PATIENT_COUNTS = (400, 4_000, 40_000)
TRAINING_OPTIONS = [
    *("--config", REPOSITORY_ROOT / "tests/tiny.yaml"),
    *("--stage1_epochs", 1, "--stage2_epochs", 1, "--resamples", 2000),
]


def prepare_small_frame_cohort(workspace: Workspace, patient_count: int) -> Path:
    """Return a phantom cohort with one frame of 128 pixels for each patient.

    Args:
        workspace: where the cohort is kept.
        patient_count: the size of the cohort.
    """
    return workspace.prepare_phantom(patient_count, mean_frames=1, size=128)


def run_benchmark(workspace: Workspace) -> None:
    """Print the cost of `rcaf train` for each of `PATIENT_COUNTS`.

    Args:
        workspace: the output directory.
    """
    rows, duration_path = [], workspace.directory / "report-time.txt"
    for count in PATIENT_COUNTS:
        cohort = prepare_small_frame_cohort(workspace, count)
        arguments = [
            cohort,
            "--output_dir",
            workspace.reset_subdirectory(f"growth-{count}"),
            *TRAINING_OPTIONS,
        ]
        cost = measure_python("-m", "scripts.benchmark.timed_training", duration_path, *arguments)
        rows.append([f"{count:,}", cost, f"{1000 * cost.seconds / count:.1f}", duration_path.read_text()])
    print_table(["Patients", "`rcaf train`", "ms a patient", "Of which bootstrap and report"], rows)
