"""Run `rcaf train ARGUMENTS...`, and write the time spent on the bootstrap and the report to FILE.

python -m scripts.benchmark.timed_training FILE ARGUMENTS...
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rcaf_monai import cli
from rcaf_monai.training import scoring
from rcaf_monai.workflows import train

TIMED_FUNCTIONS = (
    (scoring, "compute_metrics"),
    (train, "analyze_cohort"),
    (train, "write_classification_outputs"),
)


def _wrap_with_timer(function: Callable[..., Any], durations: list[float]) -> Callable[..., Any]:
    def call_function(*arguments: object, **keywords: object) -> Any:
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        durations.append(time.perf_counter() - start)
        return result

    return call_function


def main() -> None:
    """Run the command line in `sys.argv`."""
    durations: list[float] = []
    for module, name in TIMED_FUNCTIONS:
        setattr(module, name, _wrap_with_timer(getattr(module, name), durations))
    cli.main(["train", *sys.argv[2:]])
    Path(sys.argv[1]).write_text(f"{sum(durations):.1f} s")


if __name__ == "__main__":
    main()
