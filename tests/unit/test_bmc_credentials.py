"""The credentials file, and the addresses that it is matched against."""

import pytest

from conductor.model.errors import Invalid
from conductor.model.hosts.bmc_addresses import BmcAddress
from conductor.power import credentials

FILE = """\
- {addresses: [10.0.0.0/8, "fd00::/64"], username: site, password: 0123}
- {addresses: [10.0.8.0/24], username: rack, password: no}
- addresses: [10.0.8.21, BMC-7.example.com]
  username: one
  password: pässword
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "credentials.yaml"


@pytest.mark.parametrize(
    ("host", "login"),
    [
        ("10.1.1.1", ("site", "0123")),
        ("fd00::5", ("site", "0123")),
        ("10.0.8.20", ("rack", "no")),
        ("10.0.8.21", ("one", "pässword")),
        ("bmc-7.example.com", ("one", "pässword")),
        ("11.0.0.1", None),
        ("10.0.8.21.example.com", None),
    ],
)
@pytest.mark.parametrize("saved", [FILE.encode(), FILE.replace("\n", "\r\n").encode("utf-8-sig")], ids=len)
def test_the_most_specific_entry_is_used(file, saved, host, login):
    file.write_bytes(saved)
    found = credentials.find(str(file), host)
    assert (found and (found.username, found.password)) == login


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('- password: "hunter2\n', "is not valid YAML at line 2"),
        ("- {addresses: [10.0.8.1], username: a, hunter2: }", r"is not valid at `\$\[0\]`"),
        ("password: hunter2", "it must be a list"),
        (
            "- {addresses: [10.0.8.0/40], username: a, password: hunter2}",
            "'10.0.8.0/40' is not an IP address",
        ),
    ],
)
def test_an_error_says_where_and_quotes_no_password(file, text, why):
    file.write_text(text)
    with pytest.raises(Invalid, match=why) as caught:
        credentials.load(str(file))
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        (" 10.0.8.21 ", "https://10.0.8.21"),
        ("FD00::5", "https://[fd00::5]"),
        ("[fd00::5]:8443", "https://[fd00::5]:8443"),
        ("BMC-7.example.com:443", "https://bmc-7.example.com"),
        ("https://bmc/redfish/v1/", "https://bmc"),
        (
            "http://bmc/redfish/v1/Systems/System.Embedded.1/",
            "http://bmc/redfish/v1/Systems/System.Embedded.1",
        ),
    ],
)
def test_an_address_has_one_form(text, url):
    assert str(BmcAddress.parse(text)) == url


@pytest.mark.parametrize(
    "text", ["", "ipmi://10.0.8.1", "10.0.8", "bmc:99999", "bmc/admin", "bmc?a=b", "root:hunter2@bmc", "a b"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(Invalid) as caught:
        BmcAddress.parse(text)
    assert "hunter2" not in str(caught.value)
