"""The inputs, timers and table output that the benchmarks have in common."""

import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from rcaf_monai.data.phantom import write_phantom
from rcaf_monai.files import write_atomically
from rcaf_monai.reporting.markdown import format_markdown_table

REPOSITORY_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Workspace:
    """The output directory, a bundle, and the real cohort that the bundle was trained on."""

    directory: Path
    bundle: Path
    dataset_directory: Path
    predicted_masks_bundle: Path | None = None
    """A bundle trained on that cohort with `--masks predicted`."""

    def prepare_phantom(self, patient_count: int, **settings: Any) -> Path:
        """Return the directory of a phantom cohort, which is simulated on first use.

        Args:
            patient_count: the size of the cohort.
            settings: further arguments of `write_phantom`.
        """
        path = self.directory / "-".join(map(str, ["phantom", patient_count, *settings.values()]))
        if not path.exists():
            with write_atomically(path) as temporary_directory:
                write_phantom(temporary_directory, patients=patient_count, seed=1, **settings)
        return path

    def reset_subdirectory(self, name: str) -> Path:
        """Delete the output of an earlier measurement, and return its path.

        Args:
            name: a subdirectory of `directory`.
        """
        shutil.rmtree(self.directory / name, ignore_errors=True)
        return self.directory / name

    def read_manifest(self) -> pd.DataFrame:
        """Return the rows of the real cohort, with absolute `image` and `mask` paths."""
        rows = pd.read_csv(self.dataset_directory / "manifest.csv", dtype=str)
        rows[["image", "mask"]] = rows[["image", "mask"]].map(self.dataset_directory.joinpath)
        return rows


@dataclass(frozen=True)
class Cost:
    """Wall time, and the peak memory of the largest process."""

    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds < 1 else 1}f} s, {self.gigabytes:.2f} GB"


def measure_python(*arguments: object, executable: str | Path = sys.executable) -> Cost:
    """Run a new Python process under GNU time, since `getrusage` would include this process's peak memory.

    Args:
        arguments: the interpreter's command line.
        executable: the interpreter.
    """
    start, command = time.perf_counter(), ["time", "-f", "%M", *map(str, (executable, *arguments))]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    return Cost(time.perf_counter() - start, int(result.stderr.split()[-1]) / 1e6)


def measure_rcaf(*arguments: object) -> Cost:
    """Run `rcaf` in a new process.

    Args:
        arguments: its command line.
    """
    return measure_python("-m", "rcaf_monai", *arguments)


def measure_seconds(function: Callable[..., object], *arguments: object) -> float:
    """Return the wall time of one call.

    Args:
        function: the function to call.
        arguments: its positional arguments.
    """
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table.

    Args:
        header: the column titles.
        rows: the cells, which are converted with `str`.
    """
    print(format_markdown_table(header, [list(map(str, row)) for row in rows]), flush=True)


def describe_hardware() -> str:
    """Return the CPU model, its relevant instruction sets, and the versions of the runtimes."""
    cpu_info = Path("/proc/cpuinfo").read_text()
    names = re.findall(r"model name\s*: (.*)", cpu_info) or [platform.machine()]
    flags = [f for f in ("avx2", "avx512f", "avx512_bf16", "avx512_vnni", "amx_bf16") if f in cpu_info]
    packages = ", ".join(f"{package} {version(package)}" for package in ("torch", "monai", "onnxruntime"))
    return f"{os.cpu_count()} cores of {names[0]} ({', '.join(flags)}); {packages}"
