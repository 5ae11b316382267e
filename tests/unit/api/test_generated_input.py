"""Generated requests and messages: each gets an answer or a typed error, never a fault."""

import contextlib
import json
import re
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import oslo_messaging
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from api.native.routes import document
from api.sysinv import fields
from api.sysinv.routes import ROUTES
from conductor.model.commands.registry import COMMANDS
from conductor.model.errors import ConductorError, Invalid
from conductor.rpc.casts import Cast
from conductor.rpc.endpoint import Calls
from conductor.store.commands import journal
from tests.unit.api.service import LocalService

SEEDED = settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)

WORDS = [
    *fields.DETAILS,
    *(name for command in COMMANDS.values() for name in command.__struct_fields__),
    *("w1", "1", "worker", "lock", "locn", "desc", "true", "limit", "marker", "sort_key", "sort_dir", "key"),
    *("deadline", "wait", "dry_run", "idempotency_key", "command_id", "format", "user_name", "request_id"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2999-01-01T00:00:00", "9" * 30, "\0"),
]
TEXT = st.sampled_from(WORDS) | st.text(st.characters(exclude_categories=()), max_size=12)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
OBJECTS = st.dictionaries(TEXT, JSON, max_size=2)
PATCHES = st.lists(
    st.fixed_dictionaries(
        {
            "op": st.sampled_from(["add", "replace", "remove"]),
            "path": (TEXT | st.just("action")).map("/{}".format),
            "value": JSON,
        }
    ),
    max_size=2,
)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with LocalService(tmp_path_factory.mktemp("service"), sync_wait=0) as service:
        service.admin.post("hosts", {"hostname": "w1"})
        yield service


# The other phases try every boundary of every field, which takes minutes.
FUZZING = schemathesis.Config.from_dict(
    {"phases": {"coverage": {"enabled": False}, "examples": {"enabled": False}}}
)


@schemathesis.openapi.from_dict(json.loads(json.dumps(document())), config=FUZZING).parametrize()
@settings(SEEDED, max_examples=10)
def test_the_native_api_keeps_to_its_openapi_document(service, case):
    if case.path_parameters and "host" in case.path_parameters and len(str(case.query)) % 2:
        case.path_parameters["host"] = "w1"  # With a real host, some requests get past the look-up.
    if case.query:
        case.query.pop("wait", None)
    response = case.call(base_url=service.url, headers={"X-Auth-Token": service.admin.token})
    assert response.status_code != 500
    if response.status_code != 405:
        conformance = [checks.status_code_conformance, checks.response_schema_conformance]
        case.validate_response(response, checks=conformance)


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.path}")
@settings(SEEDED, max_examples=30)
@given(
    reference=st.just("w1") | TEXT,
    query=st.dictionaries(TEXT, TEXT, max_size=1),
    body=(JSON | OBJECTS | PATCHES).map(lambda value: json.dumps(value).encode()) | st.binary(max_size=40),
    content_type=st.sampled_from(
        ["application/json", "multipart/form-data", "multipart/form-data; boundary=b"]
    ),
)
def test_a_sysinv_route_answers_or_refuses_in_its_envelope(
    service, route, reference, query, body, content_type
):
    path = re.sub(r"\{.*?\}", quote(reference, safe="", errors="surrogatepass"), route.path)
    path += "?" + urlencode(query, errors="surrogatepass")
    if "boundary" in content_type:
        body = (
            b"--b\r\nContent-Disposition: form-data; name=file" + body + b"\r\n\r\n" + body + b"\r\n--b--\r\n"
        )
    response = service.admin.send(route.method, path, body, headers={"Content-Type": content_type})
    assert response.status != 500
    if response.status >= 400:
        assert json.loads(response.json()["error_message"])["faultstring"]


QUESTIONS = [
    "get_host",
    "list_hosts",
    "list_labels",
    "list_history",
    "get_command",
    "withdraw_command",
    "join_config",
]


@settings(SEEDED, max_examples=600)
@given(
    message=st.fixed_dictionaries(
        {
            "method": st.sampled_from([*COMMANDS, *QUESTIONS, "wake"]),
            "args": OBJECTS | OBJECTS.map(lambda args: {"host": "w1"} | args),
        }
    )
    | st.fixed_dictionaries({}, optional={"method": JSON, "args": JSON, "version": JSON}),
    context=st.just({}) | OBJECTS,
    is_cast=st.booleans(),
)
def test_a_message_gets_plain_json_or_a_typed_error(service, message, context, is_cast):
    calls = Calls(service.command_service, service.reads, service.joining.config, threads=4)
    if is_cast:
        wire = message | {f"_context_{key}": value for key, value in context.items()}
        with contextlib.suppress(Invalid):
            cast = Cast(json.dumps({"oslo.version": "2.0", "oslo.message": json.dumps(wire)}))
            row = cast.submission(now := datetime.now(UTC), now, timedelta(minutes=5))
            with service.database.writing() as connection:
                journal.append_casts(connection, [row])
            assert service.command_service.receipt(row.id).actor == row.actor
        return
    try:
        json.dumps(calls.dispatch(SimpleNamespace(message=message, ctxt=context, reply_q="1")))
    except oslo_messaging.ExpectedException as expected:
        assert isinstance(expected.exc_info[1], ConductorError)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "cloud/profiles", '{"profile": "p", "policy": {"Statement": NEST}}'),
        ("PATCH", "hosts/w1", '{"details": {"a": NEST}}'),
        ("POST", "/v1/ihosts", '{"hostname": "w2", "location": {"locn": NEST}}'),
        ("POST", "/v1/labels/w1", '{"a": NEST}'),
        ("PATCH", "/v1/ihosts/w1", '[{"op": "replace", "path": "/action", "value": NEST}]'),
    ],
)
def test_nesting_that_the_decoder_only_just_takes_overflows_nothing_later(service, method, path, body):
    for depth in (32, *range(sys.getrecursionlimit() - 50, sys.getrecursionlimit())):
        nested = body.replace("NEST", "[" * depth + "]" * depth)
        assert service.admin.send(method, path, nested.encode()).status == 400, depth
