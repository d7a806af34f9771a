import os
import subprocess
import sys
import time

import psutil
import pytest
from support import wait_until

from harness.machine.gpus import Gpu, node_groups, visible
from harness.machine.leases import lease
from harness.machine.processes import Child

CARDS = [Gpu(f"GPU-{letter * 8}", "T4", "7.5", "550.54.15") for letter in "abc"]


HOLDER = """
import sys, time
from harness.machine.gpus import Gpu
from harness.machine.leases import lease
with lease([Gpu(uuid, "T4", "7.5", "550") for uuid in sys.argv[2:]]) as (gpu,):
    print(gpu.uuid, time.time(), flush=True)
    time.sleep(float(sys.argv[1]))
    print(time.time())
"""


@pytest.mark.parametrize(
    ("setting", "letters"),
    [
        (None, "abc"),
        ("", ""),
        ("-1", ""),
        ("2, 0", "ca"),
        ("1,7,0", "b"),
        ("GPU-cc,0,0", "ca"),
        ("GPU-", ""),
    ],
)
def test_cuda_visible_devices(setting, letters):
    assert "".join(gpu.uuid[-1] for gpu in visible(CARDS, setting)) == letters


def hold(tmp_path, seconds, *uuids):
    env = {**os.environ, "GGUF_MATRIX_LOCKS": str(tmp_path)}
    command = [sys.executable, "-c", HOLDER, str(seconds), *uuids]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def test_processes_share_two_gpus_without_ever_sharing_one(tmp_path):
    holders = [hold(tmp_path, 1, "GPU-a", "GPU-b") for _ in range(5)]
    spans = {}
    for holder in holders:
        uuid, start, end = holder.communicate()[0].split()
        spans.setdefault(uuid, []).append((float(start), float(end)))
    assert set(spans) == {"GPU-a", "GPU-b"}
    for held in map(sorted, spans.values()):
        assert all(held[i][1] <= held[i + 1][0] for i in range(len(held) - 1))


def test_a_killed_holder_frees_its_gpu(tmp_path):
    first = hold(tmp_path, 600, "GPU-a")
    first.stdout.readline()
    second = hold(tmp_path, 0, "GPU-a")
    time.sleep(1)
    killed_at = time.time()
    first.kill()
    first.communicate()
    assert float(second.communicate(timeout=30)[0].split()[1]) >= killed_at


def test_a_lease_of_two_waits_until_both_are_free(tmp_path, monkeypatch):
    monkeypatch.setenv("GGUF_MATRIX_LOCKS", str(tmp_path))
    holder = hold(tmp_path, 1, CARDS[1].uuid)
    holder.stdout.readline()
    with lease(CARDS[:2], 2) as held:
        taken_at = time.time()
    assert held == tuple(CARDS[:2])
    assert taken_at >= float(holder.communicate()[0])


def test_a_mig_instance_can_be_named_in_cuda_visible_devices():
    instance = Gpu("MIG-1234", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "8.0", "550")
    assert visible([*CARDS, instance], "MIG-1234") == [instance]
    assert instance.hardware.card.name == "A100"


@pytest.mark.parametrize(("mode", "needed"), [(0o660, True), (0o666, False), (0o600, False)])
def test_the_group_of_closed_device_nodes_is_needed(tmp_path, mode, needed):
    (node := tmp_path / "nvidia0").touch()
    node.chmod(mode)
    assert node_groups(tmp_path) == [node.stat().st_gid] * needed


def test_an_engine_that_crashes_dumps_no_core(tmp_path):
    child = Child(["sh", "-c", "sleep 0.3; ulimit -Hc"], os.environ, tmp_path)
    wait_until(child.exit)
    assert child.log() == "0\n"


def test_a_worker_that_lost_its_marked_environment_still_counts_as_the_engines(tmp_path):
    child = Child(["sh", "-c", "env -i /bin/sleep 60 & echo $!; wait"], os.environ, tmp_path)
    try:
        wait_until(child.log)
        worker = int(child.log())
        wait_until(lambda: psutil.Process(worker).name() == "sleep")
        assert worker in child.pids()
    finally:
        child.kill()
