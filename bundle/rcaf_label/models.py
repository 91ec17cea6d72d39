"""The models that the app was given or has trained, each loaded when first needed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rcaf_monai.artifacts.run_directory import RunRecord
from rcaf_monai.files import SHIPPED_MODEL
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.quantitative.forest import SubtypeModel


@dataclass
class Models:
    """`conf` holds the command's options, as text. Each model is None where there is none."""

    conf: Mapping[str, str]
    runs_directory: Path
    """The directory of the app's own training runs."""
    _trained: tuple[Path, Outliner] | None = field(default=None, repr=False)

    def load_given_models(self) -> None:
        """Load each model that an option names. The default, which may need a download, is not loaded."""
        _ = self.subtype_model
        if "bundle" in self.conf:
            _ = self.predictor
        if "segmenter" in self.conf:
            _ = self.given_outliner

    @property
    def refuse(self) -> bool:
        """As in `Predictor.load`."""
        return self.conf.get("refuse") != "false"

    @cached_property
    def predictor(self) -> Predictor:
        """The classifier that was named, or else the shipped one."""
        return Predictor.load(
            self.conf.get("bundle", SHIPPED_MODEL),
            device=self.conf.get("device"),
            precision=self.conf.get("precision", "auto"),
            prevalence=float(self.conf["prevalence"]) if "prevalence" in self.conf else None,
            subtype_model=self.conf.get("subtype_model"),
            refuse=self.refuse,
        )

    @cached_property
    def subtype_model(self) -> SubtypeModel | None:
        """The subtype forest."""
        path = self.conf.get("subtype_model")
        return SubtypeModel.load(Path(path), refuse=self.refuse) if path else None

    @property
    def has_given_outliner(self) -> bool:
        """Whether there is a `given_outliner`. This does not load the shipped model."""
        return "bundle" not in self.conf or self.given_outliner is not None

    @cached_property
    def given_outliner(self) -> Outliner | None:
        """The segmenter that was named, or else the classifier's own."""
        if "segmenter" in self.conf:
            return Outliner.load(self.conf["segmenter"], self.conf.get("device"))
        return self.predictor.outliner

    @property
    def latest_run(self) -> Path | None:
        """The last training run that finished. Training has a process of its own, so this reads the disk."""
        records = sorted(self.runs_directory.glob("*/run.json"), reverse=True)
        return next((record.parent for record in records if RunRecord.read(record.parent).finished), None)

    @property
    def trained_outliner(self) -> Outliner | None:
        """The segmenter of `latest_run`."""
        run = self.latest_run
        if run and (self._trained is None or self._trained[0] != run):
            self._trained = run, Outliner.load(run, self.conf.get("device"))
        return self._trained[1] if run and self._trained else None
