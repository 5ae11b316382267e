"""Moments in the middle of each step of a repair. It also runs in release 9d842b4, to record that one's rows.

PYTHONPATH=. .venv/bin/python PATH/TO/moments.py > PATH/TO/released_rows.json
"""

import json

from conductor.model.health.commands import PauseHealthCheck
from conductor.model.hosts.commands import UpdateHost
from tests.simulation.health.site import Datacenter
from tests.simulation.rig import Rig

ROWS = "SELECT kind, name, body FROM objects WHERE kind LIKE '%health%'"


def locked(site, w1):
    site.watch("lock", "reboot")
    w1.frozen = True
    site.until("w1", "repairing")


def rebooting(site, w1):
    site.watch("reboot", "fence")
    w1.broken, w1.machine.delay = True, 5
    site.until("w1", "repairing")


def recovering(site, w1):
    site.watch("reboot", "fence", timeout=None)
    w1.frozen = True
    site.until("w1", "recovering")


def cutting_the_power(site, w1):
    site.watch("fence")
    w1.broken, w1.machine.delay = True, 5
    site.until("w1", "repairing")


def fenced(site, w1):
    cutting_the_power(site, w1)
    site.until("w1", "fenced")


def failed(site, w1):
    site.watch("reboot", "fence")
    site.run(UpdateHost("w1", details={"bm_ip": None}))
    w1.frozen = True
    site.until("w1", "needs operator")


def paused(site, w1):
    site.watch("reboot")
    site.run(PauseHealthCheck("workers"))
    w1.frozen = True
    site.until("w1", "held")


def too_many(site, w1):
    site.watch("reboot")
    w1.frozen = site.servers["w2"].frozen = site.servers["w3"].frozen = True
    site.until("w1", "held")


MOMENTS = (locked, rebooting, recovering, cutting_the_power, fenced, failed, paused, too_many)

if __name__ == "__main__":
    rows = {}
    for moment in MOMENTS:
        with Rig() as rig:
            site = Datacenter(rig)
            moment(site, site.add("w1", "w2", "w3", "w4", "w5"))
            rows[moment.__name__] = list(map(list, rig.database.rows(ROWS)))
    print(json.dumps(rows, indent=1))
