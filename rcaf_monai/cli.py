"""`rcaf`: one table of commands. Heavy imports wait until a command runs."""

import inspect
import sys
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path

from rcaf_monai import __version__
from rcaf_monai.config.analysis import CheckConfig, CompareConfig, FeaturesConfig, LabelManifestConfig
from rcaf_monai.config.base import Config
from rcaf_monai.config.importing import ImportConfig
from rcaf_monai.config.inference import EvaluateConfig, ExportConfig, PredictConfig, SegmentConfig
from rcaf_monai.config.recalibration import RecalibrateConfig
from rcaf_monai.config.tirads import TiradsConfig
from rcaf_monai.config.training import SegmenterConfig, SubtypeConfig, TrainConfig
from rcaf_monai.errors import InputError, exit_on_input_error, reject_unknown_names
from rcaf_monai.files import get_resource_path, is_shipped_model


@dataclass(frozen=True)
class Command:
    """A command. Its workflow is `run` in a module of `workflows`."""

    name: str
    arguments: str
    """The usage text. Options shown here are required, as is a first argument without brackets."""
    summary: str
    config_type: type[Config]
    """Its first field takes the positional arguments."""
    config_name: str = ""
    """The stem of its file in `configs/`, if it is a MONAI config."""
    module_name: str = ""
    """The module of its workflow, if that differs from `name`."""

    @property
    def usage(self) -> str:
        """The command line, with placeholders."""
        return f"rcaf {self.name} {self.arguments}"


_APPLY, _TRAIN = "--bundle B --output_dir O", "[DATA] --output_dir RUN"
_PREDICT = "INPUT --bundle B [--output_dir O]"
COMMANDS = {
    command.name: command
    for command in (
        Command(
            "import",
            "SOURCE --labels TABLE [--masks DIRECTORY] --output_dir O",
            "Join a PACS export to a pathology table",
            ImportConfig,
            module_name="import_cohort",
        ),
        Command("check", "DATA", "Validate a cohort; train nothing", CheckConfig),
        Command("train", _TRAIN, "Cross-validate, calibrate and test RCAF", TrainConfig, "train"),
        Command("evaluate", f"DATA {_APPLY}", "Test a bundle on another cohort", EvaluateConfig, "evaluate"),
        Command("predict", _PREDICT, "Score unlabelled exams", PredictConfig, "inference"),
        Command("recalibrate", f"DATA {_APPLY}", "Refit the thresholds at a new site", RecalibrateConfig),
        Command("export", "BUNDLE --output_dir O", "Copy a model for a closed machine", ExportConfig),
        Command("compare", "RUN RUN... --output_dir O", "Compare runs, patient by patient", CompareConfig),
        Command("tirads", "TABLE --output_dir O", "TI-RADS level and management", TiradsConfig),
        Command("features", "DATA [--output_dir O]", "Measure the 21 quantitative features", FeaturesConfig),
        Command("subtype", _TRAIN, "Feature statistics and the PTC/FTC/MTC forest", SubtypeConfig, "subtype"),
        Command("train_segmenter", _TRAIN, "Train the nodule segmenter", SegmenterConfig, "segmenter"),
        Command("segment", f"INPUT {_APPLY}", "Predict a mask for each frame", SegmentConfig, "segment"),
        Command("label_manifest", "STUDIES", "Turn MONAI Label's masks into a manifest", LabelManifestConfig),
    )
}
_PATH_OPTIONS = ("dataset_dir", "output_dir", "bundle", "subtype_model")
_LITERALS = {"true": True, "false": False, "null": None, "none": None}


def main(arguments: list[str] | None = None) -> None:
    """Run one command.

    Args:
        arguments: the command line after the program name; by default `sys.argv`.
    """
    name, *command_arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else _format_overview())
        return
    with exit_on_input_error():
        reject_unknown_names([name], COMMANDS, "command ")
        if {"-h", "--help"} & set(command_arguments):
            print(_format_help(COMMANDS[name]))
            return
        import fire

        @fire.decorators.SetParseFn(str)  # type: ignore[untyped-decorator]
        def run_parsed(*paths: str, **texts: str) -> None:
            """Receive every value as text: Fire would read a directory named 2024.10 as a number."""
            _run_command(COMMANDS[name], paths, texts)

        fire.Fire(run_parsed, command_arguments, f"rcaf {name}")


def _run_command(command: Command, paths: tuple[str, ...], texts: dict[str, str]) -> None:
    options = _parse_options(command, paths, texts)
    if command.config_name:
        from rcaf_monai.workflows.recipe import run_config

        run_config(command.config_name, texts.get("config", ""), **options)
    else:
        reject_unknown_names(texts, [field.name for field in fields(command.config_type)])
        module = import_module(f"rcaf_monai.workflows.{command.module_name or command.name}")
        module.run(command.config_type.parse(options))


def _parse_options(command: Command, paths: tuple[str, ...], texts: dict[str, str]) -> dict[str, object]:
    text_keys, input_key = command.config_type.list_text_fields(), fields(command.config_type)[0].name
    options = {
        key: _parse_value(key, text, key in text_keys) for key, text in texts.items() if key != "config"
    }
    usage = f"Usage: {command.usage}"
    if "..." in command.arguments:
        options[input_key] = paths
    elif len(paths) + (input_key in options) > 1:
        raise InputError(f"{paths[-1]} is one path too many.", usage)
    elif paths and fields(command.config_type)[0].type is str:  # it may be a URL
        options[input_key] = paths[0]
    elif paths:
        options[input_key] = _parse_path(input_key, paths[0])
    required_keys = [word[2:] for word in command.arguments.split() if word.startswith("--")]
    for key in required_keys + [input_key] * (not command.arguments.startswith("[")):
        if key not in options:
            raise InputError(f"{'the input' if key == input_key else '--' + key} is missing.", usage)
    return options


def _parse_value(key: str, text: str, is_text: bool) -> object:
    from fire.parser import DefaultParseValue

    if text == "True":  # what Fire gives for an option without a value
        return True
    if key in _PATH_OPTIONS and text:
        return _parse_path(key, text)
    return text if is_text else _LITERALS.get(text.lower(), DefaultParseValue(text))


def _parse_path(key: str, text: str) -> Path:
    """Return an absolute path, so that MONAI never takes a leading $, @ or % for syntax."""
    return Path(text) if key == "bundle" and is_shipped_model(text) else Path(text).expanduser().absolute()


def _format_overview() -> str:
    title = "Thyroid ultrasound malignancy risk and subtyping. Research software, not a medical device."
    lines = [
        f"  {command.usage:<50}{command.summary}"
        if len(command.usage) < 50
        else f"  {command.usage}\n{'':<52}{command.summary}"
        for command in COMMANDS.values()
    ]
    return "\n".join([title, "", *lines, "", "`rcaf COMMAND --help` lists a command's options."])


def _format_help(command: Command) -> str:
    if not command.config_name:
        return f"{command.usage}\n\n{inspect.getdoc(command.config_type)}"
    text = (get_resource_path("configs") / f"{command.config_name}.yaml").read_text("utf-8")
    return (
        f"{command.usage}\n\n{command.summary}. Set any of these with --key value, or several with an "
        f"overlay: --config NAME[,NAME] or a YAML file.\n\n{text.partition('# Components')[0].strip()}"
    )
