"""RCAF's schedule: stage 1 trains the head, and stage 2 also the encoder's trainable layers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from tqdm import tqdm

from rcaf_monai.artifacts.tensors import save_tensors
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.history import EpochRecord
from rcaf_monai.files import to_json_compatible
from rcaf_monai.networks.fold_model import FoldModel
from rcaf_monai.networks.pretrained import read_state_dict
from rcaf_monai.training.cache.features import FeatureStore
from rcaf_monai.training.distributed import broadcast_from_main, is_main_rank
from rcaf_monai.training.estimators.base import FittedFold, FoldSplit
from rcaf_monai.training.estimators.handlers import EarlyStoppingHandler

_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, at most {remaining} left"


class TwoStageEstimator:
    """Trains with the config's `train::trainer`, and resumes from the last finished stage.

    Args:
        components: the factory of each fold's network and each stage's trainer.
    """

    def __init__(self, components: ClassifierComponents) -> None:
        self.components, self.config = components, components.config
        epoch_counts = {1: self.config.stage1_epochs, 2: self.config.stage2_epochs}
        self.epoch_counts = {stage: count for stage, count in epoch_counts.items() if count}
        if not self.epoch_counts:
            raise InputError("--stage1_epochs and --stage2_epochs are both 0.", "Raise one of them.")
        self._epoch_costs = {1: 1, 2: 100 if self.config.views else 2}  # relative, for the time estimate

    def fit(
        self, split: FoldSplit, features: FeatureStore, checkpoint_directory: Path, seed: int
    ) -> FittedFold:
        """Train both stages. Each has its own seed, so a resumed run gives the same result.

        Args:
            split: the training and validation exams.
            features: the frozen encoder's outputs.
            checkpoint_directory: where each finished stage is saved.
            seed: the run's seed.
        """
        torch.manual_seed(_derive_seed(seed, split.index, 0))
        model, history = self.components.build_fold_model(), []
        if split.index == 0:
            self._progress = self._open_progress_bar(len(split.fold_numbers))
        for stage, epoch_count in self.epoch_counts.items():
            title = f"{split.unit} {split.index + 1} of {len(split.fold_numbers)}, stage {stage}"
            self._progress.set_description_str(title, refresh=False)
            planned_position = self._progress.n + self._epoch_costs[stage] * epoch_count
            train = partial(self._train_stage, model, stage, split, features, seed)
            path = checkpoint_directory / f"fold{split.fold_number}-stage{stage}.pt"
            history += _load_or_train(model, path, train)
            self._progress.total -= planned_position - self._progress.n  # epochs that did not run
        if split.fold_number == split.fold_numbers[-1]:
            self._progress.close()
        return FittedFold(model, history)

    def describe_method(self) -> str:
        """Return the stages that ran, their optimization and augmentation, and the checkpoint selection."""
        config = self.config
        stage_texts = {
            1: f"at a learning rate of {config.stage1_lr:g} with the encoder frozen",
            2: f"at a learning rate of {config.stage2_lr:g}, with the encoder's trainable layers at "
            f"{config.encoder_lr:g} and BatchNorm statistics fixed",
        }
        schedule = ", then ".join(f"up to {n} epochs {stage_texts[s]}" for s, n in self.epoch_counts.items())
        sampling = (
            f"{config.views} copies of each frame were cached" if config.views else "drawn at each step"
        )
        selection = "is that of the last epoch"
        if config.validate_on_fold:
            selection = "was chosen by ROC-AUC on the fold that also supplies the out-of-fold figures"
        elif config.validation_fraction:
            selection = f"was chosen by ROC-AUC on {config.validation_fraction:.0%} of its training patients"
        return (
            f"Each fold model trained for {schedule}. Training used {self.components.describe_optimization()}"
            f", with {config.batch_size} exams a batch. Augmentation ({sampling}): "
            f"{self.components.describe_augmentation()}. Each checkpoint {selection}."
        )

    def _open_progress_bar(self, fold_count: int) -> "tqdm[Any]":
        total = fold_count * sum(self._epoch_costs[stage] * n for stage, n in self.epoch_counts.items())
        is_hidden = not is_main_rank()
        return tqdm(
            total=total, bar_format=_BAR_FORMAT, disable=is_hidden, smoothing=0, mininterval=1, delay=2
        )

    def _train_stage(
        self, model: FoldModel, stage: int, split: FoldSplit, features: FeatureStore, seed: int
    ) -> dict[str, Any]:
        """Train one stage, and return the content of its checkpoint."""
        built = self.components.build_stage(model, stage, split, features)
        stage_seed, trainer = _derive_seed(seed, split.index, stage), built.trainer
        torch.manual_seed(stage_seed)
        features.augmented_transform.set_random_state(stage_seed)
        trainer.logger.disabled = True
        step_cost = self._epoch_costs[stage] / (trainer.state.epoch_length or 1)
        bar = self._progress  # rounded steps can sum to just over its total, which tqdm warns of
        trainer.add_event_handler(
            Events.ITERATION_COMPLETED, lambda: bar.update(min(step_cost, bar.total - bar.n))
        )
        trainer.run()
        model.zero_grad()
        built.optimizer.state.clear()  # the engine's reference cycles would keep it well into the next fold
        recorders = [handler for handler in built.handlers if isinstance(handler, EarlyStoppingHandler)]
        history = [
            record for handler in recorders for record in handler.get_history(split.fold_number, stage)
        ]
        return {"weights": built.network.get_trainable_state_dict(), "history": to_json_compatible(history)}


def _load_or_train(model: FoldModel, path: Path, train: Callable[[], dict[str, Any]]) -> list[EpochRecord]:
    checkpoint: dict[str, Any] = broadcast_from_main(lambda: read_state_dict(path) if path.exists() else {})
    if checkpoint:
        model.load_state_dict(checkpoint["weights"], strict=False)
    else:
        checkpoint = train()
        if is_main_rank():
            save_tensors(path, checkpoint)
    return [EpochRecord(**record) for record in checkpoint["history"]]


def _derive_seed(*entropy: int) -> int:
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])
