"""Ignite handlers for one stage of `TwoStageEstimator`."""

from collections.abc import Sequence
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator
from torch import Tensor, nn

from rcaf_monai.data.cohort import Exam
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.history import EpochRecord
from rcaf_monai.networks.rcaf import RCAF
from rcaf_monai.training.cache.features import FeatureStore
from rcaf_monai.training.estimators.stage import StageNetwork


class FeatureCenteringHandler:
    """Sets a model's `centre` to the mean features of its training frames, before its first stage.

    Args:
        network: the fold's model.
        features: the feature cache.
        exams: the fold's training exams.
    """

    def __init__(self, network: RCAF, features: FeatureStore, exams: Sequence[Exam]) -> None:
        self.network, self.features, self.exams = network, features, exams

    def attach(self, engine: Engine) -> None:
        """Register with the trainer `engine`."""
        engine.add_event_handler(Events.STARTED, self._set_center)

    def _set_center(self) -> None:
        center, (frame_indices, _) = self.network.centre, self.features.frames.pack_exams(self.exams)
        if not center.any():
            chunks = (self.features.get_pooled_features(chunk, False) for chunk in frame_indices.split(1024))
            center += sum(chunk.view(-1, *center.shape).sum(0) for chunk in chunks) / len(frame_indices)


class WeightAveragingHandler:
    """Between epochs, swaps in the mean of the stage's steps, weighted linearly by step number.

    A single step shifts all logits by chance, and differently in each fold. Attach this before the handler
    that validates.

    Args:
        network: the network, with `requires_grad` set for this stage.
    """

    def __init__(self, network: nn.Module) -> None:
        self._active = [parameter.detach() for parameter in network.parameters() if parameter.requires_grad]
        self._inactive = [parameter.clone() for parameter in self._active]

    def attach(self, engine: Engine) -> None:
        """Register with the trainer `engine`."""
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._update_average)
        engine.add_event_handler(Events.EPOCH_STARTED | Events.EPOCH_COMPLETED, self._swap_weights)

    def _update_average(self, engine: Engine) -> None:
        for average, current in zip(self._inactive, self._active, strict=True):
            average.lerp_(current, 2 / (engine.state.iteration + 1))

    def _swap_weights(self) -> None:
        previous = [parameter.clone() for parameter in self._active]
        for parameter, replacement in zip(self._active, self._inactive, strict=True):
            parameter.copy_(replacement)
        self._inactive = previous


class EarlyStoppingHandler:
    """Validates after each epoch, stops when ROC-AUC stalls, and restores the best epoch's weights.

    Of epochs with equal ROC-AUC the latest is kept. Without validation exams, the last epoch is kept.

    Args:
        network: the network that trains.
        validator: the evaluator, whose key metric is the ROC-AUC.
        patience: the number of epochs without improvement that end the stage; 0 for no limit.
    """

    def __init__(self, network: StageNetwork, validator: Evaluator, patience: int) -> None:
        self.network, self.validator, self.patience = network, validator, patience
        self._step_losses: list[Tensor] = []
        self._epoch_results: list[tuple[float, float | None]] = []
        self._best_weights: dict[str, Tensor] = {}
        self._best_auc, self._best_epoch, self._last_improved_epoch = -1.0, 0, 0

    def attach(self, engine: Engine) -> None:
        """Register with the trainer `engine`."""
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._record_loss)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._validate_epoch)
        engine.add_event_handler(Events.COMPLETED, self._restore_best_weights)

    def get_history(self, fold: int, stage: int) -> list[EpochRecord]:
        """Return a record for each epoch that ran.

        Args:
            fold: the fold number to label them with.
            stage: the stage to label them with.
        """
        return [
            EpochRecord(fold, stage, epoch, loss, auc, epoch == self._best_epoch)
            for epoch, (loss, auc) in enumerate(self._epoch_results, 1)
        ]

    def _record_loss(self, engine: Any) -> None:
        self._step_losses.append(engine.state.output["loss"].detach())

    def _validate_epoch(self, engine: Engine) -> None:
        epoch, loss, auc = engine.state.epoch, torch.stack(self._step_losses).mean(), None
        self._step_losses.clear()
        if not loss.isfinite():
            raise InputError(f"training diverged in epoch {epoch}.", "Lower the learning rates.")
        validator: Any = self.validator
        if len(validator.data_loader):
            validator.run(epoch)
            auc = float(validator.state.metrics[validator.state.key_metric_name])
        self._epoch_results.append((float(loss), auc))
        if auc is None or auc > self._best_auc:
            self._last_improved_epoch = epoch
        if auc is None or auc >= self._best_auc:
            self._best_auc, self._best_epoch = auc or 0.0, epoch
            state = self.network.get_trainable_state_dict()
            self._best_weights = {name: tensor.clone() for name, tensor in state.items()}
        if epoch - self._last_improved_epoch >= self.patience > 0:
            engine.terminate()

    def _restore_best_weights(self) -> None:
        self.network.model.load_state_dict(self._best_weights, strict=False)
