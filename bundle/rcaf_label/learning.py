"""Active learning: which image to label next, and training the segmenter on those that are labelled."""

import logging
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask
from numpy.typing import NDArray

from rcaf_label.models import Models
from rcaf_label.store import CheckedDatastore, find_image
from rcaf_monai.data.sources.label import Datastore
from rcaf_monai.data.sources.manifest import write_manifest
from rcaf_monai.errors import InputError
from rcaf_monai.files import JsonObject, read_json, write_json
from rcaf_monai.imaging.io.readers import open_clip
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.workflows.recipe import run_config

logger = logging.getLogger(__name__)
MAX_SCORED_PER_REQUEST = 32
"""How many more images a request scores, so that none waits for a whole archive."""


def compute_uncertainty(probabilities: NDArray[np.float32]) -> float:
    """Return one minus the expected Dice of the segmenter's mask: 0 if it is certain, 1 if it finds nothing.

    Args:
        probabilities: the probability of nodule at each pixel, shape (rows, columns).
    """
    mask = probabilities >= 0.5
    return (
        1 - float(2 * probabilities[mask].sum() / (probabilities.sum() + mask.sum())) if mask.any() else 1.0
    )


class UncertaintyStrategy(Strategy):
    """An image that was served and skipped is served again only after the others.

    Args:
        models: the app's models.
    """

    def __init__(self, models: Models) -> None:
        super().__init__(
            "The unlabelled image that the segmenter is least sure of; with none, the next by name"
        )
        self.models = models
        self.outliner: Outliner | None = None
        self.scores: dict[str, float] = {}

    def __call__(self, request: JsonObject, datastore: CheckedDatastore) -> JsonObject | None:
        outliner = self._load_outliner()
        if outliner is not self.outliner:
            self.outliner, self.scores = outliner, {}
        unlabeled_ids = sorted(datastore.get_unlabeled_images())
        if outliner:
            store = Datastore(datastore.directory)
            for image_id in [image_id for image_id in unlabeled_ids if image_id not in self.scores][
                :MAX_SCORED_PER_REQUEST
            ]:
                self.scores[image_id] = _score_image(outliner, store, image_id)

        def get_priority(image_id: str) -> tuple[int, float]:
            served = datastore.get_image_info(image_id).get("strategy", {}).get(request["strategy"], {})
            return served.get("ts", 0), -self.scores.get(image_id, 0)

        selected_id = min(unlabeled_ids, key=get_priority, default=None)
        return {"id": selected_id, "uncertainty": self.scores.get(selected_id)} if selected_id else None

    def _load_outliner(self) -> Outliner | None:
        """Return None if the shipped model cannot be loaded, since labelling by hand needs no model."""
        try:
            return self.models.trained_outliner or self.models.given_outliner
        except InputError as error:
            logger.warning(error.single_line)
            return None


def _score_image(outliner: Outliner, store: Datastore, image_id: str) -> float:
    """A clip is scored on its middle frame."""
    try:
        sample = store.get_sample(find_image(store, image_id))
        clip = open_clip(sample.image, sample.orientation)
        return compute_uncertainty(outliner.predict_probabilities(next(clip.decode([clip.length // 2]))))
    except InputError as error:
        logger.warning(error.cause)
        return -1


class SegmenterTrainTask(TrainTask):
    """`rcaf train_segmenter` on the submitted labels. Each run starts afresh, so it cannot leak.

    Args:
        models: the app's models.
    """

    def __init__(self, models: Models) -> None:
        super().__init__(
            "Train a segmenter on the submitted labels, split by patient. 0 steps is the default."
        )
        self.models = models

    def config(self) -> JsonObject:
        """What a client may set. Other keys are not passed on, since a config's values can be code."""
        return {"steps": 0}

    def stats(self) -> JsonObject:
        """The latest run's metrics and excluded images. Slicer's accuracy bar shows `best_metric`."""
        if not (run := self.models.latest_run):
            return {}
        metrics, exclusions_path = read_json(run / "metrics.json"), _get_exclusions_path(run)
        held_out = metrics.get("test") or metrics.get("validation") or {}
        return {
            **metrics,
            "run": str(run),
            "best_metric": (held_out.get("dice") or {}).get("value") or 0,
            "left_out": read_json(exclusions_path) if exclusions_path.exists() else [],
        }

    def __call__(self, request: JsonObject, datastore: CheckedDatastore) -> JsonObject:
        steps = str(request.get("steps") or 0)
        if not steps.isdecimal():
            raise InputError(f"steps must be an integer >= 0; got {steps!r}.", "Give 0 for the default.")
        cohort = Datastore(datastore.directory).read_labeled_cohort()
        # Its own proposals would teach the segmenter nothing, and would inflate its score.
        exams = [
            replace(e, samples=tuple(s for s in e.samples if s.mask_source == "expert")) for e in cohort.exams
        ]
        if not any(exam.samples for exam in exams):
            raise InputError("every submitted label is an unchanged proposal.", "Correct or draw some first.")
        name = datetime.now(UTC).strftime("%Y%m%d-%H%M%S")
        manifest = self.models.runs_directory / f"{name}.csv"
        write_manifest(replace(cohort, exams=tuple(exams)), manifest)
        exclusions = [{"frame": exclusion.item, "reason": exclusion.reason} for exclusion in cohort.excluded]
        write_json(_get_exclusions_path(self.models.runs_directory / name), exclusions)
        settings = {"steps": int(steps)} if int(steps) else {}
        run_config(
            "segmenter",
            [self.models.conf["train_config"]] if "train_config" in self.models.conf else [],
            dataset_dir=manifest,
            output_dir=self.models.runs_directory / name,
            device_name=self.models.conf.get("device", "auto"),
            **settings,
        )
        return self.stats()


def _get_exclusions_path(run: Path) -> Path:
    return run.with_name(f"{run.name}-excluded.json")
