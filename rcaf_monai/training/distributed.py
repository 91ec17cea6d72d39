"""Training on several devices with `torchrun`.

Every rank draws the same batch and runs the small head on all of it; only the encoder's work is sharded, by
frame. So the ranks do equal work whatever the bag sizes, and the result is that of a single process.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from rcaf_monai.errors import InputError

Value = TypeVar("Value")


@contextmanager
def join_process_group(is_distributed: bool, device: torch.device) -> Iterator[None]:
    """Join the other ranks for the duration of the block.

    Args:
        is_distributed: the config's `distributed` setting, which must agree with the launcher.
        device: this rank's device.
    """
    is_launched = "RANK" in os.environ and (is_distributed or os.environ.get("WORLD_SIZE", "1") != "1")
    if is_distributed != is_launched:
        raise InputError(
            "torchrun and the multi_gpu_train overlay work only together.", "Use both, or neither."
        )
    if not is_distributed:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def is_main_rank() -> bool:
    """Return whether this process is the one that writes results."""
    return not dist.is_initialized() or dist.get_rank() == 0


def broadcast_from_main(read: Callable[[], Value]) -> Value:
    """Return on every rank what `read` returns on the main rank, whose disk the others may not reach.

    Args:
        read: called on the main rank only. Its result must be picklable.
    """
    values = [read() if is_main_rank() else None]
    if dist.is_initialized():
        dist.broadcast_object_list(values)
    return cast(Value, values[0])


def wrap_ddp(network: nn.Module) -> nn.Module:
    """Return the network with its gradients averaged over the ranks.

    Args:
        network: one stage's network. Parameters that are unfrozen after wrapping would not be synchronized.
    """
    return DistributedDataParallel(network) if dist.is_initialized() else network


def select_shard(frames: Tensor) -> Tensor:
    """Return this rank's consecutive frames. The last frame is repeated where they do not divide evenly.

    Args:
        frames: any tensor whose first axis is the frame.
    """
    if not dist.is_initialized():
        return frames
    shard_size = -(-len(frames) // dist.get_world_size())
    return frames[(torch.arange(shard_size) + shard_size * dist.get_rank()).clamp(max=len(frames) - 1)]


def gather_shards(features: Tensor, valid_mask: Tensor, branches: int) -> Tensor:
    """Return every rank's features in order, with gradients, without the frames that `select_shard` repeated.

    Args:
        features: this rank's, shape (shard_size × branches, channels).
        valid_mask: True for each real frame of the batch.
        branches: the number of rows for each frame.
    """
    if not dist.is_initialized():
        return features
    return cast(Tensor, _GatherShards.apply(features))[: int(valid_mask.sum()) * branches]


class _GatherShards(torch.autograd.Function):
    """Every rank computes the same loss, so the sum of the ranks' gradients needs no communication."""

    @staticmethod
    def forward(ctx: Any, shard: Tensor) -> Tensor:
        shards = [torch.empty_like(shard) for _ in range(dist.get_world_size())]
        dist.all_gather(shards, shard.contiguous())
        return torch.cat(shards)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return gradients[0].chunk(dist.get_world_size())[dist.get_rank()] * dist.get_world_size()
