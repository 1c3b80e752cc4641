"""A real Slurm cluster of one node."""

import os
import socket
import subprocess

import pytest

from tests.support.lab import Service, free_port, listens, need_root, program, sh


class Slurm(Service):
    def __init__(self):
        daemons = {name: program(name, name.replace("munged", "munge")) for name in ("munged", "slurmctld", "slurmd")}
        program("srun", "slurm-client")
        need_root("start Slurm")
        if not socket.gethostbyname(socket.gethostname()).startswith("127."):
            pytest.skip("Slurm listens on the host name's address, which is not loopback here")
        super().__init__()
        folder, ports = self.folder, (free_port(), free_port())
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        (folder / "slurm.conf").write_text(f"""
ClusterName=lab
SlurmctldHost={socket.gethostname().split(".")[0]}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1 State=IDLE
PartitionName=p Nodes=localhost Default=YES
""")
        (folder / "spool").mkdir()
        sh(program("mungekey", "munge"), "-c", "-k", folder / "munge.key")
        files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "log", "seed"))
        munge = folder / "munge.sock"
        self.spawn(daemons["munged"], "-Ff", f"--socket={munge}", *files, ready=munge.exists)
        self.spawn(daemons["slurmctld"], "-D", ready=lambda: listens(ports[0]), env=self.env)
        self.spawn(daemons["slurmd"], "-D", "-N", "localhost", ready=lambda: listens(ports[1]), env=self.env)

    def jobs(self):
        return subprocess.check_output(["squeue", "-ho", "%T"], env=os.environ | self.env, text=True).split()
