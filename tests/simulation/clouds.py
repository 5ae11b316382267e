"""The commands, and the actions of other people, for a seed that has clouds."""

from conductor.model.cloud.commands import (
    CreateLoadBalancer,
    CreateProfile,
    DeleteLoadBalancer,
    DeleteProfile,
    PurgeCloud,
    TeardownCloud,
)
from conductor.model.hosts.commands import AdoptHosts, UpdateHost
from conductor.model.owner_tags import OwnerTag, Part
from tests.simulation.database import INVENTORY

POLICY = {"Statement": [{"Effect": "Allow", "Action": "ec2:Describe*", "Resource": "*"}]}
BALANCERS = (
    CreateLoadBalancer(
        balancer="api",
        subnet="private",
        members="!node-restriction.kubernetes.io/nobody",
        floating_network="public",
    ),
    CreateLoadBalancer(balancer="api", subnet="private", members="b"),
)


def set_up(simulation, random):
    """Create an instance and a port for each host, and similar resources that another inventory owns."""
    project, mark = simulation.cloud.project, OwnerTag("theirs", "row", "kubernetes")
    theirs = project.add("group", "kubernetes-api-members", mark.description(Part.MEMBER_GROUP), rules=set())
    project.add(Part.FLOATING_IP, "203.0.113.1", mark.description(Part.FLOATING_IP), port_id=None)
    simulation.cloud.account.add(Part.ROLE, "theirs", mark)
    for name in simulation.names:
        project.add("port", address=simulation.address_of(name), groups=[theirs.id])
        new_instance(simulation, random, name)


def new_instance(simulation, random, name=None):
    """Create an instance, on which the next Node of this name will run."""
    name = name or random.choice(simulation.names)
    if random.random() < 0.7:
        simulation.provider_ids[name] = f"openstack:///{simulation.cloud.project.new_server(name)}"
    else:
        simulation.provider_ids[name] = f"aws:///eu-west-1a/{simulation.cloud.account.new_instance(name)}"
    return f"makes {simulation.provider_ids[name]} for {name}"


def command(simulation, random):
    force, name = random.random() < 0.5, random.choice(simulation.names)
    choices = (
        (4, random.choice(BALANCERS)),
        (2, DeleteLoadBalancer(balancer="api", force=force)),
        (2, CreateProfile(profile="nodes", policy=POLICY)),
        (1, DeleteProfile(profile="nodes")),
        (1, TeardownCloud(instances=random.random() < 0.4, force=force)),
        (1, PurgeCloud(force=force)),
        (4, UpdateHost(name, instance=simulation.provider_ids[name])),
        (0.5, UpdateHost(name, instance="")),
        (1, AdoptHosts(all=True, instances=True)),
    )
    return random.choices(choices, [weight for weight, _ in choices])[0][1]


def _ours(simulation):
    things = simulation.cloud.project.things.values()
    return [each for each in things if f"inventory={INVENTORY} " in each.description]


def delete_part(simulation, random):
    project = simulation.cloud.project
    used = {group for port in project.all("port") for group in port.groups}
    if parts := [each for each in _ours(simulation) if each.id not in used]:
        project.drop((part := random.choice(parts)).id)
        return f"deletes {part.kind} {part.id}"
    return None


def add_listener(simulation, random):
    project = simulation.cloud.project
    if balancers := [each for each in project.all(Part.BALANCER) if each.status == "ACTIVE"]:
        listener = project.add(Part.LISTENER, parent=random.choice(balancers).id, port=80)
        return f"adds listener {listener.id} to balancer {listener.parent}"
    return None


def break_service(simulation, random):
    project, switch = simulation.cloud.project, random.choice(("octavia.hold", "octavia.fail", "nova.hold"))
    project.catch_up()
    project.switches ^= {switch}
    return f"leaves the cloud with the faults {sorted(project.switches)}"


def remove_obstacles(simulation):
    """End the cloud's faults, and remove the listeners that other people added."""
    project = simulation.cloud.project
    project.catch_up()
    project.switches.clear()
    for listener in project.all(Part.LISTENER, port=80):
        project.drop(listener.id)
    for balancer in project.all(Part.BALANCER, status="ERROR"):
        balancer.status = "ACTIVE"


ACTIONS = {new_instance: 1, delete_part: 2, add_listener: 1, break_service: 2}
