"""`rcaf features`: the quantitative features of every frame of a cohort."""

from dataclasses import asdict

import pandas as pd

from rcaf_monai.artifacts.run_directory import open_run_directory
from rcaf_monai.config.analysis import FeaturesConfig
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.quantitative.tables import (
    build_frame_table,
    count_frames,
    count_remarks,
    write_feature_tables,
)


def run(config: FeaturesConfig) -> pd.DataFrame:
    """Measure every frame, and return the table that is written to `features.csv`.

    Args:
        config: the command's options.
    """
    settings = FeatureSettings.from_options(config.refine, config.feature_settings)
    output_directory, recorded_settings = config.output_dir, {"dataset_dir": config.data, **asdict(settings)}
    with open_run_directory(output_directory, "features", recorded_settings) as run_directory:
        cohort = open_cohort(config.data, labels=False)
        run_directory.begin(cohort)
        frames = build_frame_table(cohort.exams, settings, config.data, config.workers)
        write_feature_tables(output_directory, frames, cohort.excluded)
    frame_count, table_path = count_frames(frames), output_directory / "features.csv"
    print(f"Measured {frame_count} {'synthetic ' * cohort.synthetic}frames: {table_path}")
    if split_count := count_frames(frames[frames["pane"].notna()]):
        print(f"  {split_count} of them: a split screen, with a row for each pane that the mask marks")
    for remark, count in count_remarks(frames).items():
        print(f"  {count} of them: {remark}")
    if cohort.excluded:
        print(
            f"  {len(cohort.excluded)} frames or patients were excluded: {output_directory / 'excluded.csv'}"
        )
    return frames
