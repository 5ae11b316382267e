"""Rows for draining. With no grace period a pod goes as soon as it is evicted, so no kubelet is needed."""

from concurrent.futures import ThreadPoolExecutor

from tests.bench.figures import Line, in_turns, timed
from tests.testbed import wait_for

_PODS = 110


def drain(subject):
    fleet, name = subject.fleet, subject.fleet.names[1]
    deployment, plane = subject.deployment, fleet.control_plane

    def conductorctl():
        _fill(fleet, name, {})
        seconds = timed(lambda: deployment.ctl("host", "lock", name))()
        assert not fleet.cluster.pods(name)
        deployment.ctl("host", "unlock", name)
        return seconds

    def kubectl():
        _fill(fleet, name, {})
        seconds = timed(lambda: plane.kubectl("drain", name))()
        plane.kubectl("uncordon", name)
        return seconds

    ours, peer = in_turns(subject.rounds, conductorctl, kubectl)
    yield Line(f"draining {_PODS} pods", ours, "`kubectl drain`", peer, at_most=1)


def blocked_drain(subject):
    fleet, name, app = subject.fleet, subject.fleet.names[2], subject.fleet.fresh_value()
    pods = _fill(fleet, name, {"app": app})
    fleet.cluster.add_budget(app, {"app": app}, min_available=_PODS)

    def assigns():
        return in_turns(60, timed(lambda: subject.assign(fleet.names[0])))[0].median

    def while_blocked():
        subject.http.post(f"hosts/{name}/lock")
        wait_for(lambda: "budget" in str(subject.http.host(name)["waiting_for"]))
        seconds = assigns()
        subject.synced(subject.http.post(f"hosts/{name}/unlock"))
        return seconds

    blocked, free = in_turns(subject.rounds, while_blocked, assigns)
    for pod in pods:
        fleet.cluster.finish_pod(pod)
    yield Line("one assign while a drain is blocked", blocked, "with no drain", free, at_most=1.25)


def _fill(fleet, node, labels):
    owner = fleet.cluster.add_owner("ReplicaSet", fleet.fresh_value(), replicas=_PODS)
    names = [f"{owner['metadata']['name']}-{number}" for number in range(_PODS)]
    spec = {"terminationGracePeriodSeconds": 0}
    with ThreadPoolExecutor(8) as threads:
        list(
            threads.map(
                lambda pod: fleet.cluster.add_pod(pod, node, owner=owner, labels=labels, spec=spec), names
            )
        )
    return names
