"""Installing the manifests that the project ships, just as they are."""

from pathlib import Path

import yaml

from tests.testbed.waiting import wait_for

DIRECTORY = Path(__file__).parents[2] / "etc" / "kubernetes"
MACHINES = "/apis/kube-conductor.dev/v1alpha1/machines"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
JOB_NAMESPACE = "kube-conductor-jobs"
JOBS = f"/apis/batch/v1/namespaces/{JOB_NAMESPACE}/jobs"

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def install_rbac(control_plane, *, join_tokens=True):
    """Apply the shipped RBAC, and return a token for the conductor's ServiceAccount."""
    if not control_plane.api_server.running:
        control_plane.restart_api_server()
    control_plane.kubectl("apply", "--server-side", "--validate=false", "-f", DIRECTORY / "rbac.yaml")
    token = control_plane.cluster.service_account_token("kube-conductor", "kube-conductor")
    if join_tokens:
        install_join_tokens(control_plane, token)
    return token


def install_join_tokens(control_plane, token):
    """Apply the rights to join tokens, and wait until their policy confines the holder of `token`."""
    control_plane.kubectl("apply", "--server-side", "--validate=false", "-f", DIRECTORY / "join-tokens.yaml")
    conductor, secret = control_plane.client(token=token), {"metadata": {"name": "no-token"}}
    wait_for(lambda: conductor.send("POST", SECRETS, secret, dryRun="All").status == 422)
    conductor.close()


def install_rollout_jobs(control_plane, image=None):
    """Apply the RBAC for rollouts' Jobs and the template that reboots, with another image if one is given."""
    template = yaml.safe_load((DIRECTORY / "reboot-template.yaml").read_text())
    if image:
        template["template"]["spec"]["containers"][0]["image"] = image
    control_plane.kubectl("apply", "--server-side", "--validate=false", "-f", DIRECTORY / "rollout-jobs.yaml")
    control_plane.cluster.apply(f"/api/v1/namespaces/{JOB_NAMESPACE}/podtemplates", template)


class MachineCrd:
    def __init__(self, cluster):
        self._cluster = cluster
        self._definition = yaml.safe_load((DIRECTORY / "machine-crd.yaml").read_text())
        self._path = f"{_DEFINITIONS}/{self._definition['metadata']['name']}"

    def install(self):
        self._cluster.apply(_DEFINITIONS, self._definition)
        wait_for(lambda: self._cluster.send("GET", MACHINES).status == 200, message="Machines are not served")
        return self

    def remove(self, wait=True):
        """Delete the CRD. It stays Terminating until the Machines' finalizers have been released."""
        self._cluster.delete(self._path)
        if wait:
            wait_for(lambda: not self.exists(), message="the Machine CRD did not go")

    def exists(self):
        return self._cluster.get(self._path) is not None

    def machine(self, name):
        return self._cluster.get(f"{MACHINES}/{name}")

    def delete_machine(self, name):
        self._cluster.delete(f"{MACHINES}/{name}")
