import os
import subprocess
import sys
from pathlib import Path

import pytest

CASE_COUNT = 1000


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_mutated_files_give_a_result_or_an_input_error(tmp_path):
    process = subprocess.run(
        [sys.executable, "-m", "tests.imaging.fuzz_readers", tmp_path, "0", str(CASE_COUNT)],
        cwd=Path(__file__).parents[2],
        # Each thread reserves address space, so the limit would otherwise depend on the core count.
        env=os.environ | {"OMP_NUM_THREADS": "1", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    assert process.returncode == 0, process.stdout[-100:] + process.stderr[-2000:]
    result_count, refusal_count = map(int, process.stdout.splitlines()[-1].split())
    assert result_count + refusal_count == 2 * CASE_COUNT
    assert min(result_count, refusal_count) > CASE_COUNT / 4
