import openstack
import pytest

from tests.testbed import free_port, wait_for
from tests.testbed.deployment_client import ApiClient


@pytest.fixture
def guarded(bed, deploy):
    def guarded(start=True, **more):
        service_user = {"auth_type": "password", **bed.credentials("admin")["auth"], "interface": "public"}
        options = {f"keystone_authtoken.{name}": value for name, value in service_user.items()}
        options |= {"api.auth_strategy": "keystone", "api.keystone_project_id": bed.admin.current_project_id}
        system = deploy(options=options | more, start=False)
        if start:
            system.api.start().ready()
        return system

    return guarded


def status(system, token, method="GET", path="hosts", **options):
    client = ApiClient(system.api.url, token)
    try:
        return client.send(method, path, **options).status
    finally:
        client.close()


def member_token(bed):
    """Return the token of a new user, who is a plain member of the API's project."""
    name, identity = bed.new_project(), bed.admin.identity
    identity.assign_project_role_to_user(
        bed.admin.current_project_id, identity.find_user(name), identity.find_role("member")
    )
    login = bed.credentials(name)["auth"] | {"project_name": "admin"}
    return openstack.connect(load_yaml_config=False, load_envvars=False, auth=login).auth_token


def test_keystones_roles_decide_and_nothing_else_gets_in(bed, guarded):
    system = guarded()
    admin, member = bed.connect("admin").auth_token, member_token(bed)

    assert status(system, admin, "POST", "pause") == 200
    assert (status(system, member), status(system, member, "POST", "resume")) == (200, 403)
    assert [status(system, token) for token in (None, "nonsense", system.token)] == [401] * 3
    forged = {"X-Identity-Status": "Confirmed", "X-Roles": "admin"}
    assert status(system, member, "POST", "resume", headers=forged) == 403
    assert status(system, None, "POST", "/ui/login") == 404
    system.http.token = admin
    assert system.http.get("status")["pause"]["by"] == "admin"


def test_the_admin_of_another_project_may_do_nothing(bed, guarded):
    system, name, identity = guarded(), bed.new_project(), bed.admin.identity
    identity.assign_project_role_to_user(
        identity.find_project(name), identity.find_user(name), identity.find_role("admin")
    )
    token = bed.connect(name).auth_token
    assert (status(system, token), status(system, token, "POST", "hosts/w1/join-config")) == (403, 403)


@pytest.mark.parametrize("project_id", [None, ""])
def test_it_does_not_start_without_a_project(guarded, project_id):
    system = guarded(start=False, **{"api.keystone_project_id": project_id})
    assert system.api.start().wait() == 1
    assert "needs [api] keystone_project_id" in system.api.log()


def test_a_revoked_token_stops_working_although_it_is_in_constant_use(bed, guarded):
    system, token = guarded(), member_token(bed)
    assert status(system, token) == 200

    assert bed.admin.identity.delete("/auth/tokens", headers={"X-Subject-Token": token}).ok

    wait_for(lambda: status(system, token) == 401, timeout=15)


def test_keystones_tokens_are_masked(bed, guarded):
    system = guarded()
    system.http.token = bed.admin.auth_token
    system.http.post("pause", {"reason": f"as {bed.admin.auth_token}"[:255]})
    assert system.http.get("status")["pause"]["reason"] == "as gAAAAA***"


def test_an_application_credential_may_do_only_what_its_access_rules_allow(bed, guarded):
    system, identity = guarded(), bed.admin.identity
    service = identity.create_service(name="kube-conductor", type="kube-conductor")
    identity.create_endpoint(service_id=service.id, interface="public", url=system.api.url)
    rules = [{"service": "kube-conductor", "method": "GET", "path": "/api/v1/hosts"}]
    made = identity.create_application_credential(bed.admin.current_user_id, "reader", access_rules=rules)
    token = openstack.connect(
        load_yaml_config=False,
        load_envvars=False,
        auth_type="v3applicationcredential",
        auth_url=bed.auth_url,
        application_credential_id=made.id,
        application_credential_secret=made.secret,
    ).auth_token

    assert status(system, token) == 200
    assert (status(system, token, path="history"), status(system, token, "POST", "pause")) == (401, 401)


def test_an_outage_of_keystone_is_not_a_bad_token(bed, guarded):
    system = guarded(**{"keystone_authtoken.auth_url": f"http://127.0.0.1:{free_port()}/v3"})
    assert status(system, bed.admin.auth_token) == 503
