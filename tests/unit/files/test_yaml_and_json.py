import json

import pytest

from tests.unit.files.reading import assert_faults, faults, hosts

TYPED = ["no", "010", "1.10", "1e3", "0x1F", "1_000", "null", "True", "2026-01-02"]


def test_yaml_values_keys_and_names_stay_as_typed():
    text = "hosts:\n" + "".join(f"- {{name: {word}, labels: {{{word}: {word}}}}}\n" for word in TYPED)
    assert hosts("yaml", text) == [{"name": word, "labels": {word: word}} for word in TYPED]


def test_json_numbers_and_booleans_stay_as_typed():
    text = '{"hosts": [{"name": 7, "labels": {"a": 1.10, "b": 1E3, "c": false, "d": 10}}]}'
    assert hosts("json", text) == [
        {"name": "7", "labels": {"a": "1.10", "b": "1E3", "c": "false", "d": "10"}}
    ]


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_bom_and_crlf_change_nothing(form):
    expected = [{"name": "w1", "annotations": {"note": "Zoë\nagain\n"}}]
    text = {
        "yaml": "---\nhosts:\n- name: w1\n  annotations:\n    note: |\n      Zoë\n      again\n---\n",
        "json": json.dumps({"hosts": expected}, indent="\t"),
    }[form]
    assert hosts(form, "\ufeff" + text.replace("\n", "\r\n")) == expected


@pytest.mark.parametrize(
    "taints",
    [
        "{'gpu:NoSchedule': a100, 'spot:NoExecute': }",
        "['gpu=a100:NoSchedule', 'spot:NoExecute']",
        "[{key: gpu, value: a100, effect: NoSchedule}, {key: spot, effect: NoExecute}]",
    ],
)
def test_taints_may_be_written_as_in_the_api_in_kubectl_or_in_a_node(taints):
    [host] = hosts("yaml", f"hosts: [{{name: w1, taints: {taints}}}]")
    assert host["taints"] == {"gpu:NoSchedule": "a100", "spot:NoExecute": ""}


def test_aliases_and_merge_keys_share_entries_and_the_nearest_wins():
    text = """
x-first: &first {a: first, b: first}
x-second: &second {b: second, c: second}
hosts:
- {name: w1, labels: *first}
- {name: w2, labels: {<<: [*first, *second], a: own}}
"""
    assert [host["labels"] for host in hosts("yaml", text)] == [
        {"a": "first", "b": "first"},
        {"a": "own", "b": "first", "c": "second"},
    ]


def test_every_yaml_fault_is_reported_with_its_line():
    assert_faults(
        "yaml",
        """hosts:
- name: w1
  lables: {}
  labels:
    rack: r1
    rack: r2
    tier: [gold]
    zone: !vault abc
- name: w1
  labels:
  taints:
  - gpu=a100
  - a=1:NoSchedule
  - {key: a, effect: NoSchedule}
  - node.kubernetes.io/out-of-service:NoExecute
- node_name: W3
- w4
hosts: []
---
hosts: []
""",
        "line 3: a host has no field 'lables'",
        "line 6: label 'rack' is given already, on line 5",
        "line 7: 'tier' must be text",
        "line 8: the tag '!vault' means nothing here",
        "line 9: host 'w1' is given already, on line 2",
        "line 10: 'labels' must be a mapping",
        "line 12: taint gpu needs an effect",
        "line 14: taint 'a:NoSchedule' is given already, on line 13",
        "line 15: taint node.kubernetes.io/out-of-service:NoExecute is protected",
        "line 16: a host needs 'name'",
        "line 16: 'W3' cannot be a Node's name",
        "line 17: a host must be a mapping",
        "line 18: 'hosts' is given already, on line 1",
        "line 20: another document starts here",
    )


def test_a_json_path_reaches_the_deepest_field_and_escapes_an_odd_key():
    host = {"name": "w1", "taints": [{"key": "a", "value": [1]}], "a\nb": 1}
    assert_faults(
        "json",
        json.dumps({"hosts": [host]}),
        "at hosts[0]['a\\nb']: a host has no field",
        "at hosts[0].taints[0].value: 'value' must be text",
    )


def test_every_json_fault_is_reported_with_its_path():
    assert_faults(
        "json",
        """{"hosts": [
  {"name": "w1", "labels": {
     "rack": "r1",
     "rack": "r1",
     "tier": null}},
  {"name": "w1",
   "name": "w2",
   "annotations": {"note": "\\ud83d"}}
]}""",
        "at hosts[0].labels.rack: label 'rack' is given already; keep one",
        "at hosts[0].labels.tier: 'tier' is null",
        "at hosts[1].name: 'name' is given already; keep one",
        "at hosts[1].annotations.note: the value of 'note' has half of a surrogate pair",
        "at hosts[1].name: host 'w1' is given already, at hosts[0].name",
    )


@pytest.mark.parametrize(
    ("form", "text", "fault"),
    [
        ("yaml", "hosts:\n\t- name: w1\n", "line 2: this is not valid YAML"),
        ("yaml", "# ééééé\nhosts: \0\n\n\n\n", "line 2: this is not valid YAML"),
        ("yaml", "hosts:\n- *nothing\n", "line 2: this is not valid YAML: found undefined alias"),
        ("yaml", "# nothing\n", "the file is empty"),
        ("yaml", "hostname,rack\nw1,r1\n", "line 1: the file must be a mapping"),
        ("yaml", "hosts: {w1: {}}", "line 1: 'hosts' must be a list"),
        ("json", '{"hosts": [\n{"name": "w1"},\n]}', "line "),
        ("json", "", "line 1: this is not valid JSON"),
        ("json", "{}", "at the top: the file needs 'hosts'"),
    ],
)
def test_what_is_no_inventory_is_refused_with_the_cause(form, text, fault):
    assert_faults(form, text, fault)


def test_a_flood_of_faults_is_counted():
    found = faults("yaml", "hosts:\n" + "- x\n" * 1_200)
    assert (len(found), found[-1]) == (1_001, "and 200 more faults")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("form", ["yaml", "json"])
def test_utf_16_as_powershell_saves_it_is_read_and_keeps_its_places(form, encoding):
    text = '\ufeff{"hosts": [\r\n{"name": "w1", "annotations": {"note": "Zoë"}}]}\r\n'
    assert hosts(form, text.encode(encoding)) == [{"name": "w1", "annotations": {"note": "Zoë"}}]
    place = {"yaml": "line 2", "json": "at hosts[0].name"}[form]
    assert_faults(form, text.replace("w1", "w 1").encode(encoding), f"{place}: 'w 1' cannot name a host")


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_legacy_encoding_is_read_when_named_and_never_guessed(form):
    data = '{"hosts": [{"name": "w1", "annotations": {"note": "Zoë"}}]}'.encode("cp1252")
    assert hosts(form, data, encoding="cp1252")[0]["annotations"] == {"note": "Zoë"}
    assert "--encoding" in faults(form, data)[0]


def test_an_alias_means_the_last_anchor_of_its_name():
    text = """
hosts:
- {name: w1, labels: &rack {rack: &number r1}}
- {name: w2, labels: *rack}
- {name: w3, labels: &rack {rack: &number r2}}
- {name: w4, labels: {<<: *rack, again: *number}}
"""
    labels = [host["labels"] for host in hosts("yaml", text)]
    assert labels == [{"rack": "r1"}, {"rack": "r1"}, {"rack": "r2"}, {"rack": "r2", "again": "r2"}]


@pytest.mark.parametrize(
    ("form", "text", "guess"),
    [
        ("yaml", "apiVersion: v1\nitems:\n- kind: Node\n  metadata: {name: w1}\nkind: List\n", "kubectl"),
        ("json", '{"apiVersion": "v1", "items": [], "kind": "List"}', "kubectl"),
        ("yaml", "NAME   STATUS   AGE\nw1     Ready    3d\n", ""),
        ("yaml", "all:\n  children:\n    workers:\n      hosts:\n        w1:\n", "Ansible"),
        ("yaml", "workers:\n  hosts:\n    w1:\n", ""),
        ("yaml", "hosts:\n  w1: {ansible_host: 10.0.0.1}\n", ""),
        ("json", '{"_meta": {"hostvars": {}}, "all": {}}', "Ansible"),
        ("yaml", "[workers]\nw1 ansible_host=10.0.0.1\n\n[workers:vars]\na=b\n", ""),
        ("yaml", "# Hall 2\nbastion\n\n[workers]\nw[01:20]\n", ""),
        ("yaml", "nodes:\n- address: 10.0.0.1\n  labels: {a: b}\nservices: {etcd: {}}\n", "RKE"),
    ],
)
def test_the_file_of_another_tool_gets_one_error_with_an_example_and_a_way_to_start(form, text, guess):
    [fault] = faults(form, text)
    assert guess in fault and "host adopt --all" in fault
    assert hosts("yaml", fault.partition("reads '")[2].partition("'")[0])[0]["name"] == "worker-1"


def test_bad_syntax_in_an_inventory_file_gets_no_advice_about_other_tools():
    assert "adopt" not in faults("yaml", "hosts:\n- name: w1\n labels: {}\n")[0]


def test_every_fault_in_a_budget_is_reported_with_its_line():
    assert_faults(
        "yaml",
        """budgets:
- {name: a, max_unavailable: 10%, per: rack}
- {name: a, max_unavailable: 1}
- {name: b}
- {name: c, max_unavailable: some}
- {name: etcd, max_unavailable: 1}
- {name: d, max_unavailable: 1, selector: {a: b}}
""",
        "line 3: budget 'a' is given already, on line 2",
        "line 4: a budget needs 'max_unavailable'",
        "line 5: max_unavailable must be a number",
        "line 6: budget etcd is built in",
        "line 7: 'selector' must be text",
    )


@pytest.mark.parametrize(
    ("form", "text", "cause"),
    [
        ("yaml", "hosts:\n- name:\xa0w1\n  labels: {}\n", "line 2 has a no-break space"),
        ("json", '// Hall 2\n{"hosts": []}', "line 1: this is not valid JSON: it allows no comments"),
        ("json", '{"hosts": [{"name": "w1"},\n]}', "comma"),
        ("json", '```json\n{"hosts": []}\n```', "at column 1, which has '```json'"),
        ("json", '{"hosts": [', "where the file ends"),
        ("json", " \n", "the file is empty"),
    ],
)
def test_a_syntax_error_that_is_hard_to_see_is_named(form, text, cause):
    assert cause in faults(form, text)[0]


def test_every_fault_in_a_rule_is_reported_once_with_its_line():
    assert_faults(
        "yaml",
        """rules:
- {name: a, all: true, adopt: true}
- {name: a, all: true, adopt: true}
- {name: b, labels: {a: b}}
- {name: c, selector: 'a in (', adopt: true}
- name: d
  all: maybe
  labels: {a: b c}
- {name: e, all: true}
- {all: true}
""",
        "line 3: rule 'a' is given already, on line 2",
        "line 4: give rule b exactly one of a selector or all",
        "line 5: ",
        "line 7: 'all' must be true or false",
        "line 8: value 'b c' of a is invalid",
        "line 9: rule e would do nothing",
        "line 10: a rule needs 'name'",
    )
