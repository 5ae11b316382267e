"""A later service may add a value to an enum. Both clients take it as text."""

import json
from datetime import UTC, datetime

import msgspec
import oslo_messaging
import pytest
from oslo_config import cfg

from conductor.model import replies
from conductor.model.hosts.host import Host
from conductor.model.hosts.views import HostView
from conductor.model.methods import Page
from conductor.rpc.channel import RpcChannel
from conductor.rpc.client import ConductorClient, Receipt
from tests.unit.cli.replies import event, page, receipt

KNOWN = HostView.of(Host(id=1, uuid="u", hostname="w1", node_name="w1", created_at=datetime.now(UTC)))
LATER = msgspec.to_builtins(KNOWN) | {"state": "hibernating", "sync": "pondering", "added_later": 1}


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        ("host list -f csv", page(LATER)),
        ("host list -f json", page(LATER)),
        ("host show w1 -f yaml", LATER),
        ("host show w1", LATER),
        ("history", page(event(action="hibernating", kind="finalizer", key="a"))),
    ],
)
def test_conductorctl_shows_the_value(api, ctl, line, reply):
    api.replies = [reply]
    ran = ctl(*line.split())
    assert (ran.code, ran.err) == (0, "")
    assert "hibernating" in ran.out


def test_the_rpc_client_returns_its_usual_records(monkeypatch):
    sent = {"list_hosts": page(LATER), "pause": receipt() | {"reached": "verified"}}
    monkeypatch.setattr(
        RpcChannel, "call", lambda _self, _context, method, *_: json.loads(json.dumps(sent[method]))
    )
    client = ConductorClient(oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), "fake:"))

    assert client.list_hosts({}).items[0] == msgspec.structs.replace(
        KNOWN, state="hibernating", sync="pondering"
    )
    paused = client.pause({})
    assert (type(paused), paused.reached, paused.synced) == (Receipt, "verified", False)


@pytest.mark.parametrize("wrong", [{"state": 7}, {"labels": ["a"]}, {"created_at": "soon"}, {"id": None}])
def test_a_reply_of_another_shape_is_still_refused(wrong):
    with pytest.raises(msgspec.ValidationError):
        replies.from_json(json.dumps(page(LATER | wrong)).encode(), Page[HostView])
