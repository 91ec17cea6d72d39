"""Device selection. Stored bundles import `pick_device` from this module."""

import torch

from rcaf_monai.errors import InputError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """Return the device to compute on.

    Args:
        name: `cpu`, `cuda` or `cuda:N`; None or `auto` selects CUDA if it is available.
    """
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(str(name))
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the device {name} is not available.", "Use auto, cpu or cuda.") from error
    return device
