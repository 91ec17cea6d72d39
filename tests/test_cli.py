import re
import signal
import subprocess
import sys
from dataclasses import FrozenInstanceError, fields

import pytest

from rcaf_monai import __version__
from rcaf_monai.cli import COMMANDS, main
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.files import get_resource_path, read_json
from tests.support import TINY, read_run_manifest, write_table


@pytest.mark.slow
def test_help_and_the_light_commands_import_no_torch():
    modules = ", ".join(f"rcaf_monai.workflows.{name}" for name in ("check", "compare", "features"))
    code = (
        "import sys, rcaf_monai.cli as cli; cli.main(['--help']); cli.main(['train', '--help'])\n"
        f"assert 'numpy' not in sys.modules; import {modules}; assert 'torch' not in sys.modules"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(f"rcaf {name} " in output for name in COMMANDS) and "stage1_epochs: 10" in output


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_help_gives_the_usage_and_describes_every_option(command, capsys):
    main([command.name, "--help"])
    output = capsys.readouterr().out
    assert output.startswith(f"rcaf {command.name} ")
    internal = {"distributed", "cautions", "segmenter", "phantom", "unused_settings"}
    options = {field.name for field in fields(command.config_type) if "description" not in field.name}
    assert set(re.findall(r"(?m)^ *(\w+): ", output)) - {"Args"} >= options - internal


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean command train"),
        ("train", "--output_dir is missing"),
        ("train --output_dir", "has no value"),
        ("train --output_dir o --stage1_epoch 3", "Did you mean option --stage1_epochs"),
        ("train --output_dir o --config papr", "Did you mean config paper"),
        ("train --output_dir o --folds 1", "--folds must be greater than or equal to 2; got 1"),
        ("train --output_dir o --folds five", "--folds must be a valid integer; got 'five'"),
        ("train --output_dir o --stage2_epochs 1.5", "--stage2_epochs must be a valid integer.*; got 1.5"),
        ("train --output_dir o --scan_area maybe", "--scan_area must be a valid boolean; got 'maybe'"),
        ("train --output_dir o --dropout 1.5", "--dropout must be less than 1; got 1.5"),
        ("train --output_dir o --stage1_lr nan", "--stage1_lr must be a finite number"),
        ("train --output_dir o --seed", "--seed has no value"),
        ("train --output_dir o --masks auto", "'given', 'predicted' or 'both'; got 'auto'"),
        ("train --output_dir o --sensitivity 90", "between 0 and 1"),
        ("train --output_dir o --config multi_gpu_train", "torchrun"),
        ("train --output_dir o --device_name gpu", "not available"),
        ("train 2024.10 --output_dir o", r"2024\.10"),
        ("train $data --output_dir o", r"\$data"),
        ("train a b --output_dir o", "too many"),
        ("predict x.png --output_dir o", "--bundle is missing"),
        ("predict x.png --output_dir o --bundle nowhere", "not a trained"),
        ("check", "Usage: rcaf check"),
        ("features x --output_dir o --refin False", "Did you mean option --refine"),
    ],
)
def test_invalid_input_exits_with_a_few_lines_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message) as exit_info:
        main(arguments.split())
    assert exit_info.value.code.startswith("error: ") and exit_info.value.code.count("\n") <= 3
    assert not list(tmp_path.iterdir())


def test_bad_data_stops_the_stock_command_with_status_1_and_no_traceback(tiny_run, tmp_path):
    rows = read_run_manifest(tiny_run)
    rows.at[3, "mask"] = "gone.png"
    command = [
        sys.executable,
        "-m",
        "monai.bundle",
        "run",
        "training",
        "--config_file",
        get_resource_path("configs") / "train.yaml",
    ]
    paths = ["--dataset_dir", write_table(rows, tmp_path / "cohort.csv"), "--output_dir", tmp_path / "run"]
    result = subprocess.run([*command, *paths], capture_output=True, text=True)
    assert result.returncode == 1 and "cohort.csv row 5" in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "run").exists()


def test_settings_typed_as_text_get_their_types_in_the_config_and_in_its_components():
    components = ClassifierComponents.load(
        TINY, scan_area="false", stage1_lr="1e-2", subgroups="age, sex", sensitivity="0.8"
    )
    config = components.config
    assert (config.scan_area, config.stage1_lr, config.subgroups) == (False, 0.01, ("age", "sex"))
    assert components.build_calibrator().sensitivity == 0.8
    with pytest.raises(FrozenInstanceError):
        config.seed = 1


def test_ctrl_c_exits_with_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "rcaf_monai.workflows.features.open_cohort", lambda *_, **__: signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(SystemExit) as exit_info:
        main(["features", "cohort.csv", "--output_dir", str(tmp_path / "out")])
    assert exit_info.value.code == 130 and not (tmp_path / "out").exists()
    assert capsys.readouterr().err.strip() == "Interrupted. Rerun the command to continue."


def test_the_bundle_and_the_package_have_one_version():
    metadata = read_json(get_resource_path("configs") / "metadata.json")
    assert metadata["version"] == __version__ and __version__ in metadata["changelog"]
