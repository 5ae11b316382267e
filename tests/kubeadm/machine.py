"""A freshly installed machine: an empty root directory, the real kubeadm, and a stand-in for the kubelet."""

import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.testbed import isolated_environment, program

# Of `kubeadm join`, only the phase runs that discovers the cluster, checks the Node's name and configures the
# kubelet. It runs in the scratch root, which has no container runtime, and where /dev/stdin needs /proc.
_KUBEADM = """#!/bin/sh -e
[ "$1" = join ]
shift
exec unshare --mount sh -ec 'mount --rbind /proc "$HOME/proc"; exec "$@"' sh \\
    "$REAL_KUBEADM" --rootfs "$HOME" join phase kubelet-start "$@"
"""


class Machine:
    def __init__(self, parent):
        self.root = Path(tempfile.mkdtemp(dir=parent))
        for name in ("bin", "dev", "proc"):
            (self.root / name).mkdir()
        (self.root / "dev/stdin").symlink_to("/proc/self/fd/0")
        (self.root / "bin/kubeadm").write_text(_KUBEADM)
        (self.root / "bin/kubeadm").chmod(0o755)

    def run_line(self, line):
        return self._shell(line)

    def run_configuration(self, text, max_wait="60s"):
        configuration = yaml.safe_load(text)
        if configuration["apiVersion"].endswith("v1beta3"):
            configuration["discovery"]["timeout"] = max_wait
        else:
            configuration["timeouts"] = {"discovery": max_wait}
        (self.root / "join.yaml").write_text(yaml.safe_dump(configuration))
        return self._shell("kubeadm join --config /join.yaml")

    @property
    def bootstrap_token(self):
        """Return the token that kubeadm has left for the kubelet to authenticate with."""
        kubeconfig = yaml.safe_load((self.root / "etc/kubernetes/bootstrap-kubelet.conf").read_text())
        return kubeconfig["users"][0]["user"]["token"]

    @property
    def kubelet_flags(self):
        return (self.root / "var/lib/kubelet/kubeadm-flags.env").read_text()

    @property
    def registered_taints(self):
        return set(
            self.kubelet_flags.partition("--register-with-taints=")[2].split()[0].strip('"').split(",")
        )

    def _environment(self, kubeadm):
        path = f"{self.root}/bin{os.pathsep}{os.environ['PATH']}"
        return isolated_environment(self.root) | {"PATH": path, "REAL_KUBEADM": str(kubeadm)}

    def _shell(self, line):
        environment = self._environment(program("kubeadm"))
        return subprocess.run(line, shell=True, env=environment, capture_output=True, text=True, timeout=120)
