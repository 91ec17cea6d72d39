"""Time this package and each baseline in turn. Run it on an idle machine.

    python -m scripts.benchmark OUTPUT BUNDLE DATA AUTOMATIC [--parts training,prediction,...]

OpenVINO is one of the baselines if it is installed. It is not a dependency, since it requires a telemetry
package.
"""

from importlib import import_module
from pathlib import Path

import fire

from scripts.benchmark.measure import Workspace, describe_hardware

BENCHMARKS = ("training", "prediction", "growth", "commands", "interfaces")


def main(
    output_dir: str, bundle: str, data: str, automatic: str = "", parts: str | tuple[str, ...] = BENCHMARKS
) -> None:
    """Print the Markdown tables of docs/speed.md.

    Args:
        output_dir: the directory for the simulated cohorts and the runs.
        bundle: a bundle trained on `data`.
        data: a directory with the `manifest.csv` of a real cohort.
        automatic: a bundle trained on `data` with `--masks predicted`; only `interfaces` needs it.
        parts: the names of the benchmarks to run, in order.
    """
    workspace = Workspace(*(Path(path).resolve() for path in (output_dir, bundle, data, automatic) if path))
    workspace.directory.mkdir(parents=True, exist_ok=True)
    print(describe_hardware())
    for name in [parts] if isinstance(parts, str) else parts:
        print(f"\n## {name.capitalize()}\n", flush=True)
        import_module(f"scripts.benchmark.{name}").run_benchmark(workspace)


if __name__ == "__main__":
    fire.Fire(main)
