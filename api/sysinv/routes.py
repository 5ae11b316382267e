"""Every sysinv route. Each falls under the policy rule of the native operation that does the same."""

from collections.abc import Callable

from api.exchange import Exchange, Route
from api.sysinv import bulk, hosts, labels
from conductor.model.records import replace

PREFIX = "/v1"
BULK_ADD = "/ihosts/bulk_add"


def _route(method: str, path: str, rule: str, answer: Callable[[Exchange], object]) -> Route:
    return Route(method=method, path=PREFIX + path, rule=rule, answer=answer, for_readers=method == "GET")


ROUTES = [
    _route("GET", "/ihosts", "list_hosts", hosts.index),
    _route("GET", "/ihosts/detail", "list_hosts", hosts.index),
    _route("GET", "/ihosts/bulk_export", "list_hosts", bulk.export),
    _route("GET", "/ihosts/{host}", "get_host", hosts.show),
    _route("POST", "/ihosts", "add_host", hosts.add),
    _route("POST", BULK_ADD, "add_host", bulk.add),
    replace(_route("PATCH", "/ihosts/{host}", "update_host", hosts.patch), authorizes_itself=True),
    _route("DELETE", "/ihosts/{host}", "delete_host", hosts.delete),
    _route("GET", "/ihosts/{host}/labels", "list_labels", labels.index),
    _route("GET", "/labels", "list_labels", labels.index),
    _route("GET", "/labels/detail", "list_labels", labels.index),
    _route("GET", "/labels/{uuid}", "list_labels", labels.show),
    _route("POST", "/labels/{uuid}", "assign_labels", labels.assign),  # Here the uuid is the host's.
    _route("DELETE", "/labels/{uuid}", "remove_labels", labels.remove),
]
