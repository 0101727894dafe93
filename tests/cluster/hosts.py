"""Hosts on one machine, each with network, mount, PID and host name namespaces of its own.

Make them only from inside `ISOLATED`: the bridge then has no way out, and no process outlives the caller.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil

ISOLATED = ["unshare", "--net", "--mount", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"]
PROGRAMS = ("unshare", "nsenter", "ip", "ss", "ssh", "ssh-keygen", "sshd", "rsync", "tmux", "flock", "ps")
ADDRESSES = {"laptop": "192.0.2.10", "head": "192.0.2.11", "worker-1": "192.0.2.12", "worker-2": "192.0.2.13"}
BRIDGE = "192.0.2.1"
HOME = "/srv"  # on every host, and another folder on each
VENV = f"{HOME}/.raysweep/venv"

_BOOT = f"""
set -e
hostname "$1"
mount --bind --read-only "$2" packages
for file in passwd hosts nsswitch.conf; do mount --bind "etc/$file" "/etc/$file"; done
mount --rbind . {HOME}
mount --bind tmp /tmp
mount -t tmpfs none /dev/shm
mount -t tmpfs none /run
mkdir /run/sshd
echo booted
"$3" -D -e -f {HOME}/etc/sshd_config > {HOME}/sshd.log 2>&1 &
wait
"""


def missing():
    """Why hosts cannot be made here, or None."""
    if absent := [name for name in PROGRAMS if not shutil.which(name)]:
        return f"needs {', '.join(absent)}"
    if os.geteuid() or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        return "needs root, and the right to make namespaces"
    return None


def sh(command):
    subprocess.run(command, shell=True, check=True)


def make_bridge():
    sh("ip link set lo up && ip link add lan type bridge")
    sh(f"ip addr add {BRIDGE}/24 dev lan && ip link set lan up")


class Host:
    """Root's home on it is `folder`. Whoever holds `key` can log in."""

    def __init__(self, name, folder, key, environment):
        self.name, self.folder, self.address = name, folder, ADDRESSES[name]
        self.environment = environment
        self._boots = 0
        for part in ("etc", "tmp", "packages", ".ssh"):
            (folder / part).mkdir(parents=True)
        shutil.copy(f"{key}.pub", folder / ".ssh" / "authorized_keys")
        shutil.copy(key, folder / "etc" / "host_key")
        files = {
            "etc/passwd": f"root:x:0:0::{HOME}:/bin/bash\nsshd:x:100:65534::/run/sshd:/bin/false\n",
            "etc/hosts": "127.0.0.1 localhost\n"
            + "".join(f"{ip} {host}\n" for host, ip in ADDRESSES.items()),
            "etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
            "etc/sshd_config": f"HostKey {HOME}/etc/host_key\nStrictModes no\nPermitUserEnvironment yes\n"
            "AuthenticationMethods publickey\n",
            ".ssh/environment": "".join(f"{key}={value}\n" for key, value in environment.items()),
            # The login shell's `python3` is the one that runs this script.
            ".profile": f"PATH={shlex.quote(str(Path(sys._base_executable).parent))}:$PATH\n",
            ".bashrc": "",
        }
        for path, text in files.items():
            (folder / path).write_text(text)

    def lend_packages(self):
        """Give it an environment that sees this one's packages, read-only, so that pip needs no network."""
        venv = self.folder / Path(VENV).relative_to(HOME)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        (next(venv.glob("lib/*/site-packages")) / "lent.pth").write_text(f"{HOME}/packages\n")
        for name, module in (("pip", "pip._internal.cli.main"), ("ray", "ray.scripts.scripts")):
            script = venv / "bin" / name
            script.write_text(f"#!{VENV}/bin/python\nfrom {module} import main\nraise SystemExit(main())\n")
            script.chmod(0o755)

    def boot(self):
        arguments = [self.name, sysconfig.get_path("purelib"), shutil.which("sshd")]
        self._outside = subprocess.Popen(
            [*ISOLATED, "bash", "-c", _BOOT, "init", *arguments],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        assert self._outside.stdout.readline() == b"booted\n", f"{self.name} did not boot"
        (self._init,) = psutil.Process(self._outside.pid).children()
        self._boots += 1
        self._link = f"{self.name}.{self._boots}"
        sh(f"ip link add {self._link} type veth peer name eth0 netns {self._init.pid}")
        sh(f"ip link set {self._link} master lan up")
        self.run(f"ip link set lo up && ip addr add {self.address}/24 dev eth0 && ip link set eth0 up")

    def pull_the_plug(self):
        """The cable goes first, so that the others get no goodbye."""
        sh(f"ip link set {self._link} down")
        self._outside.kill()
        self._outside.communicate()

    def run(self, command, timeout=600):
        """The output of a shell command in the home folder. Raises if it fails."""
        enter = ["nsenter", "--net", "--mount", "--pid", "--uts", "--target", str(self._init.pid)]
        path = f"{VENV}/bin:{os.environ['PATH']}"
        output = self.folder / "tmp" / "output"  # not a pipe: ssh leaves a process that would hold it open
        with output.open("wb") as file:
            status = subprocess.run(
                [*enter, "bash", "-c", f"cd && {command}"],
                env={"HOME": HOME, "PATH": path, "TERM": "xterm", **self.environment},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                timeout=timeout,
            ).returncode
        text = output.read_text(errors="replace")
        with (self.folder / "commands.log").open("a") as log:
            log.write(f"$ {command}\n{text}\n")
        assert status == 0, f"{self.name}: `{command}` exited with {status}:\n{text}"
        return text

    def ray_processes(self):
        commands = self.run("ps -e -o args=").splitlines()
        return [command for command in commands if command.startswith((HOME, "ray::"))]


def wait_for(what, condition, seconds):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return found
