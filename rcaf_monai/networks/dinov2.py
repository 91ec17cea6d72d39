"""The DINOv2 vision transformer (Oquab et al., 2023, arXiv:2304.07193)."""

from collections.abc import Mapping

import torch
from monai.networks.blocks import MLPBlock
from torch import Tensor, nn
from torch.nn import functional

from rcaf_monai.networks.adapters import add_adapters
from rcaf_monai.networks.frame_encoder import IMAGENET_MEAN, IMAGENET_STD

PATCH_SIZE = 14
_PRETRAINED_GRID_SIZE = 37
_HUGGINGFACE_BLOCK_LAYERS = {
    "norm1": "norm1",
    "norm2": "norm2",
    "out": "attention.output.dense",
    "mlp.linear1": "mlp.fc1",
    "mlp.linear2": "mlp.fc2",
}


class Block(nn.Module):
    """A pre-norm transformer block with LayerScale, which MONAI's `TransformerBlock` lacks.

    Args:
        width: the token size.
        heads: the number of attention heads.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.attention_scale = heads, (width // heads) ** -0.5
        self.norm1, self.norm2 = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = MLPBlock(width, 4 * width)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the updated tokens.

        Args:
            tokens: shape (frame_count, token_count, width).
        """
        qkv = self.qkv(self.norm1(tokens)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = qkv.unbind(0)
        # For a few hundred tokens on a CPU, this is faster than torch's fused attention.
        attended = ((query * self.attention_scale) @ key.transpose(2, 3)).softmax(dim=3) @ value
        tokens = tokens + self.scale1 * self.out(attended.transpose(1, 2).flatten(2))
        output: Tensor = tokens + self.scale2 * self.mlp(self.norm2(tokens))
        return output


class Dinov2(nn.Module):
    """The first blocks of DINOv2; ViT-S/14 by default. As a `FrameEncoder`, it is entirely frozen.

    Args:
        depth: the number of transformer blocks.
        width: the token size.
        heads: the number of attention heads.
        adapter_rank: the rank of an adapter on each linear layer; 0 for none.
        plain_blocks: the number of initial blocks without adapters.
    """

    mean: Tensor
    deviation: Tensor
    position: Tensor

    def __init__(
        self, depth: int = 12, width: int = 384, heads: int = 6, adapter_rank: int = 0, plain_blocks: int = 0
    ) -> None:
        super().__init__()
        self.width = self.feature_count = width
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_STD).view(3, 1, 1))
        self.register_buffer("position", torch.zeros(1, width, _PRETRAINED_GRID_SIZE, _PRETRAINED_GRID_SIZE))
        self.patches = nn.Conv2d(3, width, PATCH_SIZE, stride=PATCH_SIZE)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        for block in self.blocks[plain_blocks:] if adapter_rank else ():
            add_adapters(block, adapter_rank)

    def normalize_image(self, image: Tensor) -> Tensor:
        """Return ImageNet-normalised RGB, shape (frame_count, 3, H, W).

        Args:
            image: grey or RGB in [0, 1], shape (frame_count, 1 or 3, H, W).
        """
        return (image - self.mean) / self.deviation

    def embed_patches(self, image: Tensor) -> Tensor:
        """Return the input tokens, class token first, shape (frame_count, 1 + patch_count, width).

        Args:
            image: ImageNet-normalised RGB, shape (frame_count, 3, H, W); H and W are multiples of 14.
        """
        patches = self.patches(image)
        patches = patches + functional.interpolate(self.position, size=patches.shape[2:], mode="bicubic")
        class_tokens = self.class_token.expand(image.shape[0], -1, -1)
        return torch.cat([class_tokens, patches.flatten(2).transpose(1, 2)], 1)

    def forward(self, image: Tensor) -> Tensor:
        """Return the normalised tokens of the last block, shape (frame_count, 1 + patch_count, width).

        Args:
            image: ImageNet-normalised RGB, shape (frame_count, 3, H, W); H and W are multiples of 14.
        """
        tokens = self.embed_patches(image)
        for block in self.blocks:
            tokens = block(tokens)
        normalized: Tensor = self.norm(tokens)
        return normalized

    def compute_block_outputs(self, image: Tensor, blocks: list[int]) -> list[Tensor]:
        """Return the unnormalised tokens after some blocks, each (frame_count, 1 + patch_count, width).

        Args:
            image: grey or RGB in [0, 1], shape (frame_count, 1 or 3, H, W); H and W are multiples of 14.
            blocks: the blocks, counted from 1. Later ones are not run.
        """
        tokens, outputs = self.embed_patches(self.normalize_image(image)), []
        for index, block in enumerate(self.blocks):
            if index < max(blocks):
                tokens = block(tokens)
            if index + 1 in blocks:
                outputs.append(tokens)
        return outputs

    def build_frozen_layers(self) -> nn.Module:
        """Return the whole network, with its patch tokens arranged as feature maps."""
        return PatchTokenMaps(self)

    def build_trainable_layers(self) -> None:
        """Return None: no block is fine-tuned."""

    def load_pretrained_state(self, weights: Mapping[str, Tensor]) -> None:
        """Load a Hugging Face `Dinov2Model` checkpoint, such as `facebook/dinov2-small`.

        Args:
            weights: the checkpoint's tensors. Blocks beyond this network's depth are ignored, and adapters
                are unchanged.
        """
        position = weights["embeddings.position_embeddings"]
        state = {
            "class_token": weights["embeddings.cls_token"] + position[:, :1],
            "position": position[:, 1:].mT.unflatten(2, (_PRETRAINED_GRID_SIZE, _PRETRAINED_GRID_SIZE)),
        }
        layer_sources = {"patches": "embeddings.patch_embeddings.projection", "norm": "layernorm"}
        for index in range(len(self.blocks)):
            target, source = f"blocks.{index}.", f"encoder.layer.{index}."
            layer_sources |= {target + name: source + key for name, key in _HUGGINGFACE_BLOCK_LAYERS.items()}
            for number in "12":
                state[f"{target}scale{number}"] = weights[f"{source}layer_scale{number}.lambda1"]
            for kind in ("weight", "bias"):
                keys = [f"{source}attention.attention.{name}.{kind}" for name in ("query", "key", "value")]
                state[f"{target}qkv.{kind}"] = torch.cat([weights[key] for key in keys])
        for target, source in layer_sources.items():
            state |= {f"{target}.{kind}": weights[f"{source}.{kind}"] for kind in ("weight", "bias")}
        self.load_state_dict(self.state_dict() | state)


class PatchTokenMaps(nn.Module):
    """Arranges DINOv2's patch tokens as feature maps.

    Args:
        transformer: the network that computes the tokens.
    """

    def __init__(self, transformer: Dinov2) -> None:
        super().__init__()
        self.transformer, self.patch_size = transformer, PATCH_SIZE

    def forward(self, image: Tensor) -> Tensor:
        """Return feature maps, shape (frame_count, width, H // 14, W // 14).

        Args:
            image: ImageNet-normalised RGB, shape (frame_count, 3, H, W).
        """
        return arrange_patch_tokens(self.transformer(image)[:, 1:], image, self.patch_size)


def arrange_patch_tokens(tokens: Tensor, image: Tensor, patch_size: int) -> Tensor:
    """Return channels-last feature maps, shape (frame_count, C, H // patch_size, W // patch_size).

    Args:
        tokens: patch tokens in row-major order, shape (frame_count, patch_count, C).
        image: the network's input, shape (frame_count, channel_count, H, W).
        patch_size: the side of a patch, in pixels.
    """
    grid_shape = [image.shape[0], image.shape[2] // patch_size, image.shape[3] // patch_size, -1]
    return tokens.reshape(grid_shape).permute(0, 3, 1, 2)
