"""Two Slurm nodes and an sshd, in a network namespace that has only loopback."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from support.running import wait_for
from support.tools import missing, need

SLURM = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=near NodeHostname={host} NodeAddr=127.0.0.1 Port=7001 CPUs=4
NodeName=far NodeHostname=far NodeAddr=127.0.0.2 Port=7002 CPUs=4
PartitionName=all Nodes=near,far Default=YES OverSubscribe=FORCE
"""
SSHD = """
ListenAddress 127.0.0.2
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
StrictModes no
PidFile none
SetEnv HOME={folder}
"""
SSH = """
HostName 127.0.0.2
IdentityFile {folder}/key
UserKnownHostsFile /dev/null
StrictHostKeyChecking no
BatchMode yes
KexAlgorithms curve25519-sha256
LogLevel ERROR
"""
# The far node has its own name, and cannot see the folders in which a run keeps its ledgers.
FAR = (
    'hostname far && mount -t tmpfs none /dev/shm && mount -t tmpfs none /run && mkdir /run/sshd && exec "$@"'
)


def daemon(name):
    return shutil.which(name, path=f"{os.defpath}:/usr/sbin") or missing(name)


class Cluster:
    def __init__(self, folder, namespace):
        self.under = [need("nsenter"), f"--net=/proc/{namespace}/ns/net"]
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}
        self.ssh = [need("ssh"), "-F", str(folder / "ssh.conf")]

    def run(self, *command):
        environment = os.environ | self.environment
        return subprocess.run([*self.under, *command], env=environment, capture_output=True, text=True)


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()


@contextmanager
def cluster_in(folder):
    if os.geteuid() or subprocess.run([need("unshare"), "-nmu", "true"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    host = os.uname().nodename.partition(".")[0]
    for name, text in {"slurm.conf": SLURM, "sshd.conf": SSHD, "ssh.conf": SSH}.items():
        (folder / name).write_text(text.format(folder=folder, host=host))
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    with ExitStack() as stack:
        holder = stack.enter_context(started(["unshare", "-n", "sleep", "900"]))
        wait_for(lambda: psutil.Process(holder.pid).name() == "sleep")
        cluster = Cluster(folder, holder.pid)

        def start(*command):
            stack.enter_context(started([*cluster.under, *command], env=os.environ | cluster.environment))

        # glibc resolves no address on a machine that has only 127.0.0.1.
        for step in "link set lo up", "address add 127.0.0.2/8 dev lo":
            cluster.run(daemon("ip"), *step.split()).check_returncode()
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        start(daemon("munged"), "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_for((folder / "munge.socket").exists)
        far = ["unshare", "-mu", "sh", "-c", FAR, "sh"]
        start(daemon("slurmctld"), "-D")
        start(daemon("slurmd"), "-D", "-N", "near")
        start(*far, daemon("slurmd"), "-D", "-N", "far")
        start(*far, daemon("sshd"), "-D", "-e", "-f", folder / "sshd.conf")
        wait_for(lambda: cluster.run(need("sinfo"), "-h", "-o", "%D %t").stdout == "2 idle\n")
        wait_for(lambda: cluster.run(*cluster.ssh, "far", "true").returncode == 0)
        yield cluster
