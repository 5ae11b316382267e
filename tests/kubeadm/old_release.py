"""Kubernetes 1.30, the last release whose kubeadm cannot read v1beta4."""

import os
import signal
import subprocess
import sys

from tests.kubeadm.machine import Machine
from tests.testbed import ControlPlane, programs

CONFIGURED = "[kubelet-start] Starting the kubelet"
_PACKAGE = "kubernetes-server=1.30"


def programs_directory():
    """Return the directory of this release's programs. The first call on a machine installs them."""
    target = programs.CACHE / "kubernetes-1.30"
    if not (target / "complete").exists():
        subprocess.run([sys.executable, "-P", programs.__file__, target, _PACKAGE], check=True, umask=0o022)
    return target / "bin"


class OldControlPlane(ControlPlane):
    def _process(self, name, command, **options):
        if name.startswith("kube-"):
            command = [programs_directory() / name, *command[1:]]
        return super()._process(name, command, **options)


class OldMachine(Machine):
    def _shell(self, line):
        """Returns what kubeadm has printed by the time it starts the kubelet, or exits.

        In this release the phase would go on to wait minutes for the kubelet, and there is none.
        """
        printed = ""
        with subprocess.Popen(
            line,
            shell=True,
            start_new_session=True,
            env=self._environment(programs_directory() / "kubeadm"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as kubeadm:
            try:
                while CONFIGURED not in printed and (output := kubeadm.stdout.readline()):
                    printed += output
            finally:
                os.killpg(kubeadm.pid, signal.SIGKILL)
        return printed
