"""Running real commands in front of an audience."""

import shlex
import sys
import textwrap


class Stage:
    def __init__(self, control_plane, deployment, machines):
        self.control_plane = control_plane
        self.cluster = control_plane.cluster
        self.deployment = deployment
        self.machines = machines

    def say(self, text):
        lines = textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ")
        print(f"\n\033[1m{lines}\033[0m" if sys.stdout.isatty() else f"\n{lines}")

    def ctl(self, line, *, exits=0):
        """Returns what the command printed. Any other exit status than `exits` ends the demo."""
        print(f"$ conductorctl {line}")
        return self._show(self.deployment.ctl(*shlex.split(line), check=False), exits)

    def kubectl(self, line):
        print(f"$ kubectl {line}")
        return self._show(self.control_plane.kubectl(*shlex.split(line), check=False), 0)

    def _show(self, ran, exits):
        print(ran.stdout + ran.stderr, end="")
        if ran.returncode != exits:
            sys.exit(
                f"The demo expected exit status {exits}, and got {ran.returncode}.\n{self.deployment.logs()}"
            )
        return ran.stdout
