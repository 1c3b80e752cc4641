import random
from concurrent.futures import ThreadPoolExecutor

from tests.support.lab import wait_until


def test_srun_passes_every_byte_without_waiting_for_a_newline(place, login_node, slurm, tmp_path):
    keys = {"ssh": "login", "ssh_config": login_node.config(tmp_path / "config")}
    process = place.start("cat", launcher=["srun"], **keys)
    data = random.Random(0).randbytes(1 << 20) + b"no newline"
    with ThreadPoolExecutor() as pool:
        pool.submit(process.write, data)
        back = bytearray()
        while len(back) < len(data):
            back += process.read(1 << 20)
    assert back == data
    assert slurm.jobs() == ["RUNNING"]
    process.close()
    wait_until(lambda: not slurm.jobs(), "the job to end")


def test_a_job_that_is_still_queued_is_withdrawn(place, login_node, slurm, tmp_path):
    config = login_node.config(tmp_path / "config")
    place.start("cat", launcher=["srun", "--begin=now+1hour"], ssh="login", ssh_config=config)
    wait_until(lambda: slurm.jobs() == ["PENDING"], "the job to be queued")
    place.routes.close()  # as when the controller is killed
    wait_until(lambda: not slurm.jobs(), "the job to go", seconds=10)
