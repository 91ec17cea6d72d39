import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CASE_COUNT = 600


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_mutated_manifests_and_layouts_give_a_result_or_an_input_error():
    process = subprocess.run(
        [sys.executable, "-m", "tests.data.fuzz_sources", "0", str(CASE_COUNT)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread reserves address space
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    outcomes = json.loads(process.stdout)
    assert outcomes["result"] + outcomes["refused"] == CASE_COUNT
    assert min(outcomes.values()) > CASE_COUNT / 10
