"""Every command from a cold start, on a small and a large input. `growth` must have run first."""

import shutil
from pathlib import Path

from scripts.benchmark.growth import PATIENT_COUNTS, prepare_small_frame_cohort
from scripts.benchmark.measure import Cost, Workspace, measure_python, measure_rcaf, print_table

Case = tuple[str, list[object]]
"""The description of an input, and the command's arguments."""


def run_benchmark(workspace: Workspace) -> None:
    """Print the start-up costs, then the cost of each command.

    Args:
        workspace: the inputs and the output directory.
    """
    cases = _prepare_cases(workspace)
    startup_measurements = {
        "`rcaf --help`": lambda: measure_rcaf("--help"),
        "`import monai`": lambda: measure_python("-c", "import monai"),
        "`rcaf predict`, one exam": lambda: _measure_command(workspace, "predict", cases["predict"][0][1]),
    }
    startup_rows = [
        [title, min((measure() for _ in range(3)), key=lambda cost: cost.seconds)]
        for title, measure in startup_measurements.items()
    ]
    print_table(["Cold start, best of 3", "Cost"], startup_rows)
    print()
    rows = []
    for command, command_cases in cases.items():
        row: list[object] = [f"`{command}`"]
        for title, arguments in command_cases:
            row += [title, _measure_command(workspace, command, arguments)]
        rows.append(row)
    print_table(["Command", "Small input", "Cost", "Large input", "Cost"], rows)


def _prepare_cases(workspace: Workspace) -> dict[str, list[Case]]:
    """Return the small and the large case of each command. `segment` needs `train_segmenter`'s output."""
    small_phantom = workspace.prepare_phantom(40, mean_frames=1)
    large_phantom = workspace.prepare_phantom(4225)
    one_exam, short_manifest = (
        _write_first_rows(workspace, 3, as_one_exam=True),
        _write_first_rows(workspace, 20),
    )
    classifier = ["--bundle", workspace.bundle]
    segmenter = ["--bundle", workspace.directory / "train_segmenter/bundle"]
    dataset, dataset_title = workspace.dataset_directory, f"{len(workspace.read_manifest())} real frames"
    return {
        "predict": [
            ("one exam of 3 frames", [one_exam, *classifier]),
            (dataset_title, [dataset, *classifier]),
        ],
        "evaluate": [
            ("20 real frames", [short_manifest, *classifier]),
            (dataset_title, [dataset, *classifier]),
        ],
        "check": [
            ("40 frames", [small_phantom]),
            (f"{len(list(large_phantom.glob('images/*'))):,} frames", [large_phantom]),
        ],
        "features": [
            ("20 real frames", [short_manifest]),
            (
                f"{PATIENT_COUNTS[1]:,} small frames",
                [prepare_small_frame_cohort(workspace, PATIENT_COUNTS[1])],
            ),
        ],
        "subtype": [
            (f"{count} patients", [workspace.prepare_phantom(count, mean_frames=2, malignant_share=1)])
            for count in (40, 400)
        ],
        "compare": [
            (f"{count:,} patients", _duplicate_growth_run(workspace, count))
            for count in (PATIENT_COUNTS[0], PATIENT_COUNTS[-1])
        ],
        "train_segmenter": [
            ("20 frames, 20 steps", [short_manifest, "--steps", 20]),
            (f"{dataset_title}, 20 steps", [dataset, "--steps", 20]),
        ],
        "segment": [("3 real frames", [one_exam, *segmenter]), (dataset_title, [dataset, *segmenter])],
    }


def _measure_command(workspace: Workspace, command: str, arguments: list[object]) -> Cost:
    output_option = [] if command == "check" else ["--output_dir", workspace.reset_subdirectory(command)]
    return measure_rcaf(command, *arguments, *output_option)


def _duplicate_growth_run(workspace: Workspace, patient_count: int) -> list[object]:
    run_directory = workspace.directory / f"growth-{patient_count}"
    return [
        run_directory,
        shutil.copytree(run_directory, workspace.reset_subdirectory(f"copy-{patient_count}")),
    ]


def _write_first_rows(workspace: Workspace, row_count: int, as_one_exam: bool = False) -> Path:
    rows, path = workspace.read_manifest()[:row_count], workspace.directory / f"first-{row_count}.csv"
    (rows.assign(patient_id="1", label="benign") if as_one_exam else rows).to_csv(path, index=False)
    return path
