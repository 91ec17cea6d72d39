"""An array of tensors of one shape that may be larger than memory."""

from pathlib import Path
from tempfile import TemporaryFile

import torch
from torch import Tensor


class TensorStore:
    """Rows on the GPU if they fit there, else in an unnamed file that ends with the process.

    The file is read, not mapped, so the process stays small while the system caches what it can.

    Args:
        row_count: the number of rows.
        template: a tensor with the shape and dtype of one row.
        directory: where the file is created.
        device: the device that rows are returned on.
    """

    def __init__(self, row_count: int, template: Tensor, directory: Path, device: torch.device) -> None:
        self.shape, self.dtype, self.device = template.shape, template.dtype, device
        self._row_bytes = template.nbytes
        self._resident_rows: Tensor | None = None
        if device.type == "cuda" and row_count * template.nbytes < torch.cuda.mem_get_info(device)[0] / 8:
            self._resident_rows = torch.empty((row_count, *self.shape), dtype=self.dtype, device=device)
        else:
            self._file = TemporaryFile(dir=directory)  # noqa: SIM115

    def write_rows(self, start: int, rows: Tensor) -> None:
        """Store consecutive rows.

        Args:
            start: the index of the first.
            rows: shape (row_count, *template.shape).
        """
        if self._resident_rows is not None:
            self._resident_rows[start : start + len(rows)] = rows
        else:
            self._file.seek(start * self._row_bytes)
            self._file.write(_view_bytes(rows.cpu().contiguous()))

    def __getitem__(self, indices: Tensor) -> Tensor:
        """Return the rows at `indices`, on the device."""
        if self._resident_rows is not None:
            return self._resident_rows[indices.to(self.device, non_blocking=True)]
        rows = torch.empty((len(indices), *self.shape), dtype=self.dtype)
        for row, index in zip(rows, indices.tolist(), strict=True):
            self._file.seek(index * self._row_bytes)
            self._file.readinto(_view_bytes(row))
        return rows.to(self.device)


def _view_bytes(tensor: Tensor) -> memoryview:
    return tensor.view(-1).view(torch.uint8).numpy().data
