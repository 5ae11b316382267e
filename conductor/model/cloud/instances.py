"""Plans the lookup and deletion of instances, always by id."""

from conductor.model.cloud import aws, openstack
from conductor.model.cloud.owner_tags import CloudScope, Part, System
from conductor.model.cloud.plans import DONE, Plan, send, wait
from conductor.model.cloud.requests import CloudRequest, InstanceList, InstanceStatus


def list_request(system: System) -> CloudRequest[InstanceList]:
    return openstack.ListServers(None) if system is System.OPENSTACK else aws.ListInstances(None)


def get_request(
    system: System, scope: CloudScope | None, instance_id: str
) -> CloudRequest[InstanceStatus | None]:
    if system is System.OPENSTACK:
        return openstack.GetServer(scope, instance_id)
    return aws.GetInstance(scope, instance_id)


def plan_deletion(instance_id: str, machine: InstanceStatus | None) -> Plan:
    if machine is None:
        return DONE
    if machine.deleting:
        return wait(f"{Part.INSTANCE} {instance_id} is being deleted")
    delete = openstack.DeleteServer if machine.scope.system is System.OPENSTACK else aws.TerminateInstance
    return send(delete(machine.scope, Part.INSTANCE, instance_id))
