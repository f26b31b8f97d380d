import os
import subprocess
import sys
import threading
import time

import pytest

from forwhom.core.parallel import parallel_map
from forwhom.core.progress import listening
from forwhom.core.seeds import derive


def test_results_and_progress_come_in_task_order():
    heard = []
    with listening(lambda *report: heard.append(report)):
        found = parallel_map(lambda k: time.sleep(0.01 * (3 - k)) or k, range(3), 3, "work")
    assert found == [0, 1, 2]
    assert heard == [("work", k, 3) for k in (1, 2, 3)]


def test_a_map_inside_a_task_starts_no_threads():
    def threads(_):
        return {threading.get_ident(), *parallel_map(lambda _: threading.get_ident(), range(4), 2)}

    assert [len(each) for each in parallel_map(threads, range(2), 2)] == [1, 1]


def test_a_failure_starts_no_more_tasks_and_exit_waits_for_those_in_hand():
    script = """
import threading, time
from forwhom.core.parallel import parallel_map
begun = threading.Event()
def task(k):
    if k == 0:
        begun.wait()
        raise ValueError
    begun.set()
    time.sleep(1)
    print(k, flush=True)
parallel_map(task, range(50), 2)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert run.returncode == 1
    assert {*run.stdout.replace(b"\n", b"").decode()} in ({"1"}, {"1", "2"})


def test_neighbouring_seeds_share_no_stream():
    streams = [derive(seed, name, k) for seed in range(20) for name in "ab" for k in range(20)]
    assert len(set(streams)) == len(streams)


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX paths")
def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # A file in the way of each cache folder stops even root from writing there.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "main.py").write_text(
        "from forwhom.core.jit import kernel\n@kernel\ndef two(): return 2\nprint(two())"
    )
    homeless = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), f"{os.devnull}/none")
    run = subprocess.run(
        [sys.executable, tmp_path / "main.py"], env=os.environ | homeless, capture_output=True
    )
    assert run.stdout.strip() == b"2", run.stderr
