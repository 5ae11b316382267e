"""The sysinv routes, in the cases that need no Node."""

import codecs
import json
import uuid
from datetime import UTC, datetime

import pytest
import urllib3

from api.sysinv.fields import DETAILS
from conductor.model.hosts.host import Host
from conductor.store.hosts import inventory
from tests.testbed import wait_for
from tests.testbed.system_cli import SystemCli, SystemCliError

MAC = "08:00:27:aa:bb:cc"


@pytest.fixture
def system(http):
    return SystemCli(http)


def hosts_file(*hosts):
    rows = ("".join(f"<{name}>{value}</{name}>" for name, value in host.items()) for host in hosts)
    return "<hosts>\n" + "".join(f"<host>{row}</host>\n" for row in rows) + "</hosts>\n"


def test_a_new_host_reads_as_locked_with_the_fields_that_it_was_given(system):
    host = system.host_add(
        hostname="w1",
        personality="worker",
        subfunctions="lowlatency",
        mgmt_mac="08-00-27-AA-BB-CC",
        location={"locn": "rack 4"},
    )
    assert (host["administrative"], host["operational"], host["availability"]) == (
        "locked",
        "disabled",
        "offline",
    )
    assert (host["mgmt_mac"], host["subfunctions"]) == (MAC, "worker,lowlatency")
    assert host["location"] == {"locn": "rack 4"}
    assert system.find("w1") == system.find(str(host["id"])) == system.find(host["uuid"])


def test_a_discovered_host_gets_its_name_and_personality_later(system):
    host = system.host_add(mgmt_mac=MAC)
    assert (host["hostname"], host["personality"]) == (None, None)
    host = system.host_update(str(host["id"]), hostname="w1", personality="worker", location="rack 5")
    assert (host["hostname"], host["subfunctions"], host["location"]) == ("w1", "worker", {"locn": "rack 5"})


def test_a_bmc_password_is_accepted_and_kept_nowhere(service, system, caplog):
    caplog.set_level("DEBUG")
    system.host_add(hostname="w1", bm_username="operator", bm_password="hunter2")
    system.host_update("w1", bm_password="hunter2")
    system.host_bulk_add(hosts_file({"hostname": "w2", "bm_password": "hunter2"}).encode())
    stored = b"".join(path.read_bytes() for path in service.directory.glob("inventory.db*"))
    assert b"operator" in stored
    assert b"hunter2" not in stored + caplog.text.encode()
    assert len(system.host_list()) == 2


def test_digits_are_an_id_first_here_and_only_a_name_in_the_native_api(http, system):
    system.host_add(hostname="first")
    assert system.host_add(hostname="1")["id"] == 2
    assert system.find("1")["hostname"] == "first"
    assert http.host("1")["id"] == 2
    assert system.find("2")["hostname"] == "1"
    assert http.send("GET", "hosts/2").status == 404


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (lambda system: system.host_add(), "needs a hostname or a mgmt_mac"),
        (lambda system: system.host_add(hostname="w1"), "is taken"),
        (lambda system: system.host_add(hostname="w2", mgmt_mac=MAC.upper()), "is taken"),
        (lambda system: system.host_add(hostname="w2", mgmt_mac="08:00"), "six pairs"),
        (lambda system: system.host_add(hostname="w2", personality="profile"), "must be one of"),
        (lambda system: system.host_update("w1", uuid="x"), "'uuid' cannot be set"),
        (lambda system: system.host_update("w1", administrative="unlocked"), "cannot be set"),
        (lambda system: system.host_update("w1", personality="controller"), "is set already"),
        (lambda system: system.host_update("w1", action="swact"), "not supported"),
        (lambda system: system.host_update("w1", action="lock", console="tty0"), "by itself"),
        (lambda system: system.label_assign("w1", {"b": None}), "has no value"),
        (lambda system: system.label_assign("w1", {"b": "x=y"}), "is invalid"),
        (lambda system: system.label_assign("w1", {"b": "2", "a": "1"}), "has label a already"),
        (lambda system: system.request("GET", f"/v1/labels/{uuid.uuid4()}"), "no label"),
        (lambda system: system.request("DELETE", f"/v1/labels/{uuid.uuid4()}"), "no label"),
        (lambda system: system.request("GET", "/v1/ihosts?limit=-1"), "limit"),
    ],
)
def test_a_refusal_is_a_400_that_the_cli_can_print_and_changes_nothing(http, system, run, cause):
    system.host_add(hostname="w1", personality="worker", mgmt_mac=MAC)
    system.label_assign("w1", {"a": "1"})
    before = http.list("history")
    with pytest.raises(SystemCliError, match=cause) as refusal:
        run(system)
    assert refusal.value.status == 400
    assert http.list("history") == before


def test_the_error_envelope_is_json_inside_a_json_string(http):
    response = http.send("DELETE", "/v1/ihosts/w9")
    assert (response.status, response.headers["Content-Type"]) == (404, "application/json")
    fault = json.loads(response.json()["error_message"])
    assert fault == {"faultcode": "Client", "faultstring": fault["faultstring"], "debuginfo": None}
    assert "w9" in fault["faultstring"]


def test_an_overwrite_keeps_the_labels_uuid_and_returns_only_what_was_written(system):
    system.host_add(hostname="w1")
    first, _ = system.label_assign("w1", {"a": "1", "b": ""})
    assert system.label_assign("w1", {"a": "2"}, overwrite=True) == [first | {"label_value": "2"}]
    system.label_remove("w1", "a")
    assert system.label_list("w1") == {"b": ""}


@pytest.mark.parametrize("name", ["ihosts", "labels"])
@pytest.mark.parametrize("direction", ["asc", "desc"])
def test_next_links_lead_through_the_whole_list(http, system, name, direction):
    for number in range(5):
        system.host_add(hostname=f"w{number}")
        system.label_assign(f"w{number}", {"a": "1"})
    whole = http.get(f"/v1/{name}")
    assert "next" not in whole
    page = http.get(f"/v1/{name}", limit=2, sort_dir=direction)
    paged = page[name]
    while "next" in page:
        page = http.get(urllib3.util.parse_url(page["next"]).request_uri)
        paged += page[name]
    assert paged == whole[name][:: 1 if direction == "asc" else -1]


def test_the_unpaged_list_holds_five_thousand_hosts(serve):
    service, now = serve(conductor=False), datetime.now(UTC)
    hosts = [
        Host(id=id, uuid=str(uuid.uuid4()), hostname=f"w{id}", node_name=f"w{id}", created_at=now)
        for id in range(1, 5_002)
    ]
    with service.database.writing() as connection:
        inventory.save_hosts(connection, [(None, host) for host in hosts])
    assert SystemCli(service.reader).find("w5001")["id"] == 5_001


def test_an_export_goes_back_in_through_bulk_add(system):
    system.host_add(hostname="w2", personality="worker", location={"locn": "Zürich <b>&amp;</b> ]]>"})
    system.host_add(mgmt_mac=MAC, bm_password="hunter2", hw_settle=0)
    system.host_add(hostname="c0", personality="controller", subfunctions="worker", console="ttyS0,115200")

    def described():
        return [{name: host[name] for name in ("hostname", *DETAILS)} for host in system.host_list()]

    before, exported = described(), system.host_bulk_export()
    for host in system.host_list():
        system.request("POST", "/api/v1/fleet/forget", {"hosts": [host["uuid"]]})
    wait_for(lambda: not system.host_list())

    assert not system.host_bulk_add(exported)["error"]
    assert described() == before
    assert system.host_bulk_export() == exported
    assert b"hunter2" not in exported


def test_a_bulk_file_adds_hosts_in_order_and_reports_each_duplicate(system):
    names = [f"w{number}" for number in range(60)]
    hosts = [{"hostname": name, "power_on": "", "colour": "red"} for name in [*names, "w7"]]
    answer = system.host_bulk_add(hosts_file(*hosts).encode())
    assert answer["success"].split() == names
    assert answer["error"] == "w7: the name w7 is taken, by host w7"
    assert [host["hostname"] for host in system.host_list()] == names


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f'<?xml version="1.0" encoding="ISO-8859-1"?>\n<!-- Büro -->\n{text}'.encode("latin-1"),
        lambda text: text.replace("w1", "\n    w1\n  ").encode(),
        lambda text: text.replace("<hosts>", '<hosts xmlns="urn:example">').encode(),
    ],
)
def test_a_bulk_file_reads_the_same_however_it_was_saved(system, save):
    assert not system.host_bulk_add(save(hosts_file({"hostname": "w1", "location": "Zürich"})))["error"]
    assert system.find("w1")["location"] == {"locn": "Zürich"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (hosts_file({"hostname": "w1"}, {"hostname": "w2", "mgmt_mac": "no"}), "host 2: mgmt_mac 'no'"),
        (hosts_file({"hostname": "w1</hostname><hostname>w2"}), "two values for hostname"),
        (hosts_file({"hostname": "w1"})[:-5], "not valid XML"),
        ('<?xml version="1.0" encoding="klingon"?><hosts/>', "not valid XML"),
        ('<!DOCTYPE hosts [<!ENTITY name "w1">]>' + hosts_file({"hostname": "&name;"}), "entities"),
        ("<hosts/>", "<host> elements"),
        ("", "not valid XML"),
        (" " * 2_000_000, "max_body_size"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_bulk_file_adds_nothing_and_says_why_where_the_cli_looks(service, system, content, cause):
    answer = system.host_bulk_add(content.encode())
    assert cause in answer["error"]
    assert not answer["success"]
    assert service.commands() == []


def test_a_bulk_file_with_no_conductor_is_given_up_after_one_batch_and_never_runs(serve):
    service = serve(conductor=False, command_timeout=0.3)
    content = hosts_file(*({"hostname": f"w{number}"} for number in range(120)))
    answer = SystemCli(service.admin).host_bulk_add(content.encode())
    assert (answer["success"], len(answer["error"].splitlines())) == ("", 120)
    assert [row.state for row in service.commands()] == ["withdrawn"] * 50
