"""Moments during power and cloud work. They use only commands, so any release's rig can reach them."""

from conductor.model.cloud.commands import CreateLoadBalancer, TeardownCloud
from conductor.model.hosts.commands import AdoptHosts, UpdateHost
from conductor.model.lifecycle.commands import LockHost
from conductor.model.power.commands import RebootHost
from conductor.model.power.requests import Signal

UUID = "4c4c4544-0042-3510-8054-b4c04f4d3232"


def _reboot(rig, seconds, refuses=()):
    rig.cluster.add_node("w1", system_uuid=UUID)
    machine = rig.bmcs.add("10.0.8.1", UUID)
    machine.delay, machine.refuses = 5, dict.fromkeys(refuses, 403)
    rig.run(AdoptHosts(all=True))
    rig.run(UpdateHost("w1", details={"bm_ip": "10.0.8.1"}))
    rig.run(LockHost("w1", unsafe=True))
    rig.run(RebootHost("w1"))
    rig.pass_time(seconds)


def powering_off(rig):
    _reboot(rig, 2)


def powering_on(rig):
    _reboot(rig, 8)


def rebooted(rig):
    _reboot(rig, 30)


def refused(rig):
    _reboot(rig, 30, [Signal.SHUT_DOWN])


def creating(rig):
    rig.clouds.project.switches.add("octavia.hold")
    rig.run(CreateLoadBalancer(balancer="api", subnet="private"))
    rig.pass_time(10)


def ready(rig):
    rig.run(CreateLoadBalancer(balancer="api", subnet="private"))
    rig.pass_time(60)


def deletion_blocked(rig):
    ready(rig)
    rig.clouds.project.switches.add("octavia.fail")
    rig.run(TeardownCloud(force=True))
    rig.pass_time(60)


def deleting_an_instance(rig):
    project = rig.clouds.project
    rig.cluster.add_node("w1", provider_id=f"openstack:///{project.new_server('w1')}")
    rig.run(AdoptHosts(all=True, instances=True))
    project.switches.add("nova.hold")
    rig.run(TeardownCloud(instances=True))
    rig.pass_time(10)
