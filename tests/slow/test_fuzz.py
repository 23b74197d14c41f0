import subprocess
import sys


def test_the_fuzzer_finds_no_crash_or_runaway_memory(tmp_path):
    limits = [
        "-runs=400000",
        "-max_total_time=40",
        "-seed=1",
        "-rss_limit_mb=500",
        "-malloc_limit_mb=100",
        "-timeout=10",
    ]
    command = [sys.executable, "-m", "tests.support.parsers", *limits, f"-artifact_prefix={tmp_path}/"]
    # A process inherits the peak memory of the one that started it, so a small shell comes between.
    command = ["sh", "-c", '"$@"; exit $?', "sh", *command]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and "DONE" in done.stderr, done.stdout[-3000:] + done.stderr[-3000:]
