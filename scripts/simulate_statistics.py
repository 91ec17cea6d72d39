"""Measure by simulation the error rates of the intervals, the sensitivity threshold, DeLong and the audit.

Run from the repository root: python -m scripts.simulate_statistics [--cohorts 1000]
"""

import inspect

import fire
import pandas as pd

from tests.evaluation.simulations import (
    measure_coverage,
    measure_false_alarms,
    measure_false_differences,
    measure_sensitivity_guarantee,
)

SIMULATIONS = {
    measure_coverage: [(50, 0.95), (250, 0.85), (100, 0.85, 3), (250, 0.85, 1, 1.0)],
    measure_sensitivity_guarantee: [
        (250, None),
        (250, 0.9),
        (250, 0.9, 3),
        (250, 0.9, 1, 5, 0.5),
        (2000, 0.9),
        (2000, 0.9, 1, 5, 0.5),
    ],
    measure_false_differences: [(50,), (250,), (100, 3)],
    measure_false_alarms: [(60, 3), (250, 1), (250, 8), (250, 64), (100, 8, 3)],
}
"""The cases of each simulation: its positional arguments after the cohort count."""


def main(cohorts: int = 1000) -> None:
    """Print a table for each simulation, with a column for each case.

    Args:
        cohorts: the number of simulated cohorts for each case.
    """
    for simulate, cases in SIMULATIONS.items():
        table = pd.DataFrame({str(case): pd.Series(simulate(cohorts, *case)) for case in cases})
        parameter_names = tuple(inspect.signature(simulate).parameters)[1:]
        print(simulate.__name__, parameter_names, table.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    fire.Fire(main)
