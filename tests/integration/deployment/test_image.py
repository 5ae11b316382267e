"""The Containerfile's default command, run as a plain process."""

import json
import re
import subprocess
from pathlib import Path

from tests.testbed import Process, free_port, isolated_environment
from tests.testbed.deployment import PROGRAMS

CONTAINERFILE = Path(__file__).parents[3] / "Containerfile"


def test_the_default_command_serves_conductorctl_in_the_container(control_plane, cluster, tmp_path):
    cluster.add_node("w1")
    program, *flags = json.loads(re.search(r"^CMD (.*)", CONTAINERFILE.read_text(), re.MULTILINE)[1])
    assert flags == [], "a flag would override the mounted configuration"
    env = {
        "KUBECONFIG": str(control_plane.admin_kubeconfig),
        "OS_API__BIND": f"127.0.0.1:{free_port()}",  # The usual port may be someone's own standalone.
    }

    with Process("standalone", [PROGRAMS / program], tmp_path, env=env) as standalone:
        standalone.wait_until(lambda: "is ready" in standalone.log())
        adopt = [PROGRAMS / "conductorctl", "host", "adopt", "w1"]
        said = subprocess.check_output(adopt, env=isolated_environment(tmp_path), text=True)

    assert "w1" in said
