"""What release 0.1.0 stored gives the same results through the `rcaf` command."""

import pytest
import yaml

from rcaf_monai.cli import main
from tests.release.outputs import FIXTURES, assert_outputs_match, assert_values_match, read_json, read_table

COMMANDS = yaml.safe_load(FIXTURES.with_name("commands.yaml").read_text())


@pytest.fixture(autouse=True)
def enter_fixture_directory(monkeypatch):
    monkeypatch.chdir(FIXTURES)


def read_columns(path, columns):
    return read_table(path)[columns].to_dict("list")


@pytest.mark.slow
@pytest.mark.parametrize("case", COMMANDS)
def test_command_writes_the_released_outputs(case, tmp_path):
    main([*COMMANDS[case].split(), "--output_dir", str(tmp_path)])
    assert_outputs_match(tmp_path, case)


@pytest.mark.slow
def test_evaluation_on_the_stored_manifest_reproduces_the_stored_test_results(tmp_path):
    arguments = "evaluate run/manifest.csv --bundle run --split test --resamples 50"
    main([*arguments.split(), "--output_dir", str(tmp_path)])
    expected_rows = read_table(FIXTURES / "run/predictions.csv").query("split == 'test'")
    assert_values_match(
        read_table(tmp_path / "predictions.csv").to_dict("list"), expected_rows.to_dict("list")
    )
    actual, expected = (read_json(directory / "metrics.json") for directory in (tmp_path, FIXTURES / "run"))
    assert_values_match(actual, {key: expected[key] for key in ("test", "rule")})


@pytest.mark.slow
def test_training_on_the_stored_manifest_reuses_its_splits_and_folds(tmp_path):
    stored_config = read_json(FIXTURES / "run/config.json")
    keys = ("encoder", "encoder_weights", "width", "image_size", "folds", "stage1_lr", "precision")
    overlay = {key: stored_config[key] for key in keys}
    overlay |= {"stage2_epochs": 0, "views": 0, "audit": False, "resamples": 10, "split_seed": 7}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(overlay))
    output_directory = tmp_path / "run"
    options = ["--config", str(tmp_path / "tiny.yaml"), "--output_dir", str(output_directory)]
    main(["train", "run/manifest.csv", *options])
    columns = ["patient_id", "label", "split", "fold"]
    for name, extra_columns in (("predictions.csv", []), ("manifest.csv", ["spacing_mm", "view", "subtype"])):
        assert_values_match(
            read_columns(output_directory / name, columns + extra_columns),
            read_columns(FIXTURES / "run" / name, columns + extra_columns),
            name,
        )


def test_check_counts_every_patient_and_frame_of_the_stored_manifest(capsys):
    main(["check", "run/manifest.csv"])
    summary, rows = capsys.readouterr().out, read_table(FIXTURES / "run/manifest.csv")
    assert f"{rows['patient_id'].nunique()} patients" in summary
    assert f"{len(rows)} frames" in summary
