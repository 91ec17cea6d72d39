"""The inferer and the handlers that MONAI's `SupervisedTrainer` needs to train the segmenter."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from monai.inferers import Inferer
from torch import Tensor, nn
from tqdm import tqdm

from rcaf_monai.acceleration.precision import enable_autocast
from rcaf_monai.artifacts.tensors import save_tensors
from rcaf_monai.errors import InputError
from rcaf_monai.networks.pretrained import read_state_dict
from rcaf_monai.training.segmentation.dataset import SegmenterBatchLoader

_LOSS_READ_INTERVAL = 25
"""In steps. Reading a loss synchronizes a GPU."""


class AutocastInferer(Inferer):
    """Runs the network under autocast on any device; MONAI's own `amp` is for CUDA only.

    Args:
        dtype: the dtype of the computation. The result is float32.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        """Return `network(inputs)` in float32."""
        with enable_autocast(inputs.device, self.dtype):
            return network(inputs, *args, **kwargs).float()


class GradientClippingHandler:
    """Clips the gradient before each step.

    Args:
        network: the network that trains.
        max_norm: the maximum L2 norm of its gradient.
    """

    def __init__(self, network: nn.Module, max_norm: float) -> None:
        self.parameters, self.max_norm = list(network.parameters()), max_norm

    def attach(self, engine: Engine) -> None:
        """Register with the trainer `engine`."""
        engine.add_event_handler(
            IterationEvents.BACKWARD_COMPLETED,
            lambda: nn.utils.clip_grad_norm_(self.parameters, self.max_norm),
        )


class CheckpointHandler:
    """Records and shows the loss, and saves checkpoints from which a killed run resumes.

    Args:
        batches: the trainer's loader, which is advanced to the checkpoint's step.
        stateful_objects: the objects whose `state_dict` is saved, by name.
        path: the checkpoint file.
        interval_seconds: the minimum time between checkpoints.
        title: the text of the progress bar.
    """

    def __init__(
        self,
        batches: SegmenterBatchLoader,
        stateful_objects: Mapping[str, Any],
        path: str | Path,
        interval_seconds: float,
        title: str,
    ) -> None:
        self.batches, self.stateful_objects, self.path = batches, stateful_objects, Path(path)
        self.interval_seconds, self.title = interval_seconds, title
        self.losses: list[float] = []
        """The loss of each step."""
        self._unread_losses: list[Tensor] = []

    def attach(self, engine: Engine) -> None:
        """Register with the trainer `engine`, and restore the checkpoint if there is one."""
        if self.path.exists():
            checkpoint: dict[str, Any] = read_state_dict(self.path)
            for name, stateful_object in self.stateful_objects.items():
                stateful_object.load_state_dict(checkpoint[name])
            self.losses = checkpoint["losses"]
        self.batches.step = len(self.losses)
        engine.state.epoch_length = self.batches.step_count - self.batches.step
        engine.logger.disabled = True  # it would log each error again before the user sees it
        engine.add_event_handler(Events.STARTED, self._open_progress_bar)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._record_step)

    def _open_progress_bar(self) -> None:
        self._saved_at = time.monotonic()
        step, step_count = self.batches.step, self.batches.step_count
        self._progress = tqdm(desc=self.title, initial=step, total=step_count, unit="step", mininterval=2)

    def _record_step(self, engine: Any) -> None:
        self._unread_losses.append(engine.state.output["loss"].detach())
        self._progress.update()
        if self.batches.step == self.batches.step_count:
            self._read_losses()
            self._progress.close()
        elif self.batches.step % _LOSS_READ_INTERVAL == 0:
            self._read_losses()
            if time.monotonic() - self._saved_at >= self.interval_seconds:
                self._save_checkpoint()

    def _read_losses(self) -> None:
        losses, self._unread_losses = torch.stack(self._unread_losses), []
        if not losses.isfinite().all():
            raise InputError(f"training diverged by step {self.batches.step}.", "Lower the learning rates.")
        self.losses += losses.tolist()
        self._progress.set_postfix(loss=f"{losses.mean():.3f}", refresh=False)

    def _save_checkpoint(self) -> None:
        state = {name: item.state_dict() for name, item in self.stateful_objects.items()}
        save_tensors(self.path, state | {"losses": self.losses})
        self._saved_at = time.monotonic()
