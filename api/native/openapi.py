"""The OpenAPI 3.1 document, made from the route table and the records that the routes decode and encode."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from api.bodies import PROBLEM_JSON, ProblemDetails
from api.exchange import Route
from conductor.model import errors, limits

Json = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
_PATH_PARAMETER = re.compile(r"\{(\w+)(?::\w+)?\}")
_PATH_PARAMETERS = {
    "host": "A hostname, Node name or uuid.",
    "key": "The key, which may contain a slash.",
    "id": "The id in a receipt.",
}
_COMMAND_HEADERS = {
    "Idempotency-Key": "A repeat with the same key, by the same caller, gets the first outcome.",
    "Prefer": "With `respond-async`, the answer is 202 as soon as the command is stored.",
    "X-Request-Id": "Shown in the history and in logs.",
}
_ACCESS_ERRORS = (errors.Unauthenticated, errors.Forbidden)
_READ_ERRORS = (errors.Invalid, *_ACCESS_ERRORS, errors.NotFound, errors.Busy, errors.Unavailable)
_WRITE_ERRORS = (*_READ_ERRORS, errors.Refused, errors.TooLarge, errors.OutcomeUnknown)


def document(routes: Sequence[Route]) -> Json:
    records = [ProblemDetails, *(record for route in routes for record in _replies(route))]
    found, schemas = msgspec.json.schema_components(records, ref_template=_SCHEMAS + "{name}")
    replies = dict(zip(records, found, strict=True))
    paths: dict[str, Json] = {}
    for route in routes:
        path = _PATH_PARAMETER.sub(r"{\1}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, replies)
    problem = {PROBLEM_JSON: {"schema": replies[ProblemDetails]}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "kube-conductor", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}},
            "responses": {
                error.__name__: {"description": inspect.getdoc(error), "content": problem}
                for error in _WRITE_ERRORS
            },
            "schemas": schemas,
        },
    }


def _replies(route: Route) -> tuple[Any, ...]:
    return route.reply if isinstance(route.reply, tuple) else (route.reply,)


def _operation(route: Route, replies: dict[Any, Json]) -> Json:
    shapes = [replies[record] for record in _replies(route)]
    content = {"application/json": {"schema": shapes[0] if len(shapes) == 1 else {"anyOf": shapes}}}
    responses: Json = {"200": {"description": "Applied." if route.is_command else "OK.", "content": content}}
    if route.is_command:
        responses["202"] = {"description": "Stored. Follow it at `Location`.", "content": content}
    for error in _READ_ERRORS if route.method == "GET" else _WRITE_ERRORS:
        responses[str(error.status)] = {"$ref": f"#/components/responses/{error.__name__}"}

    # Labels, taints and annotations have each operation twice: for any hosts, and under one host's path.
    nested = "{host}" in route.path and "host" not in route.rule and route.rule != "join_config"
    operation = {
        "operationId": f"{route.rule}_of_host" if nested else route.rule,
        "summary": route.summary,
        "parameters": _parameters(route),
        "responses": dict(sorted(responses.items())),
    }
    if route.body:
        schema = _input_schema(route.body, route.omitted)
        body = {"required": bool(schema["required"]), "content": {"application/json": {"schema": schema}}}
        operation["requestBody"] = body
    return operation


def _parameters(route: Route) -> list[Json]:
    text = {"type": "string", "maxLength": limits.TEXT_LENGTH}
    parameters: list[Json] = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "description": _PATH_PARAMETERS.get(name, ""),
            "schema": {"type": "string"},
        }
        for name in _PATH_PARAMETER.findall(route.path)
    ]
    for record in route.query:
        for name, schema in _input_schema(record, route.omitted)["properties"].items():
            parameters.append({"name": name, "in": "query", "schema": _never_null(schema)})
    if route.is_command:
        for name, description in _COMMAND_HEADERS.items():
            parameters.append({"name": name, "in": "header", "description": description, "schema": text})
    return parameters


def _input_schema(record: type, omitted: Sequence[str]) -> Json:
    """Return a record's schema with its references inlined, since each route omits different fields."""
    (root,), definitions = msgspec.json.schema_components([record], ref_template="{name}")
    schema: Json = _inlined(root, definitions)
    schema["properties"] = {name: each for name, each in schema["properties"].items() if name not in omitted}
    schema["required"] = [name for name in schema["required"] if name not in omitted]
    return schema


def _inlined(value: Any, definitions: Json) -> Any:
    if isinstance(value, list):
        return [_inlined(item, definitions) for item in value]
    if not isinstance(value, dict):
        return value
    merged = {**definitions.get(value.get("$ref", ""), {}), **value}
    return {key: _inlined(item, definitions) for key, item in merged.items() if key != "$ref"}


def _never_null(schema: Json) -> Json:
    """Return the schema without its null alternative. In a query string, null is an omitted parameter."""
    return next((each for each in schema.get("anyOf", ()) if each != {"type": "null"}), schema)
