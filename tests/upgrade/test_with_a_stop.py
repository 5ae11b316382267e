"""An upgrade to a release whose schema the running programs could not read."""

import pytest

from tests.integration.support.site import SLOW_MACHINE_OPTIONS
from tests.testbed import wait_for
from tests.testbed.deployment import PROGRAMS


@pytest.mark.parametrize("split", [False, True], ids=["standalone", "split"])
def test_nothing_is_migrated_until_the_conductor_has_stopped(request, incompatible_release, cluster, split):
    servers = {"transport_url": "transport_url", "database_url": "postgres_url"} if split else {}
    servers = {argument: request.getfixturevalue(fixture) for argument, fixture in servers.items()}
    deploy = request.getfixturevalue("deploy")  # It comes last, so that it ends before its servers.
    system = deploy(**servers, options=SLOW_MACHINE_OPTIONS)
    system.http.adopt(*cluster.add_nodes(["w1"]))

    system.programs = incompatible_release
    assert "stop it and any standby" in system.manage("db-sync", check=False).stderr
    system.ctl("label", "assign", "w1", "tier=gold")
    system.stop()
    cluster.patch_node("w1", labels={"tier": "drifted"})
    assert "to 9000" in system.manage("db-sync").stdout

    system.programs = PROGRAMS
    assert "newer than this release" in system.manage("db-sync", check=False).stderr

    system.programs = incompatible_release
    for member in [member.start() for member in system.members]:
        member.ready()
    wait_for(lambda: cluster.labels("w1") == {"tier": "gold"})
    assert "Traceback" not in system.logs()
