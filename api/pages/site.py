"""The routes of the status pages. Each page needs a session, and checks the policy rules of its reads."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import falcon
from falcon import Request, Response

from api.exchange import ApiBackend, Exchange
from api.pages import assets, fleet, history, hosts, rendering, rollouts, status
from api.pages.login import Login, see_other
from api.pages.refreshes import Refreshes
from api.pages.rendering import PREFIX
from api.policy import Policy
from conductor.model.errors import ConductorError, Forbidden, Invalid, NotFound
from conductor.model.reasons import Reason
from conductor.model.text import quoted
from conductor.store.access.sessions import Sessions

# A content function returns the values for its page's template.
Content = Callable[[Exchange], dict[str, object]]

PAGES: dict[str, tuple[str, Content]] = {
    "": ("overview", status.overview),
    "/fleet": ("fleet", fleet.content),
    "/hosts": ("hosts", hosts.table),
    "/hosts/{host}": ("host", hosts.one),
    "/out-of-service": ("outages", status.outages),
    "/rollouts": ("rollouts", rollouts.table),
    "/rollouts/{rollout}": ("rollout", rollouts.one),
    "/history": ("history", history.by_command),
    "/history/events": ("events", history.events),
    "/cloud": ("cloud", status.cloud),
}


def mount(
    app: falcon.App[Request, Response], backend: ApiBackend, policy: Policy, sessions: Sessions
) -> None:
    login, refreshes = Login(sessions), Refreshes()

    def show(template: str, content: Content, request: Request, response: Response, /, **path: str) -> None:
        if (identity := login.identify(request)) is None:
            login.prompt(request, response)
            return
        request.context.caller = identity.name
        exchange = Exchange(request, response, path, identity, backend, partial(policy.authorize, identity))
        try:
            if request.has_param("refresh"):
                refreshes.send(
                    exchange, lambda checked: rendering.render(template, **_values(checked, content))
                )
            else:
                rendering.send(response, template, user=identity.name, **_values(exchange, content))
        except (Forbidden, Invalid, NotFound) as error:
            _send_mistake(exchange, error)

    for path, (template, content) in PAGES.items():
        app.add_route(PREFIX + path, SimpleNamespace(on_get=partial(show, template, content)))
    app.add_route(f"{assets.PREFIX}/{{name}}", SimpleNamespace(on_get=assets.send))
    app.add_route(f"{PREFIX}/login", login, suffix="login")
    app.add_route(f"{PREFIX}/logout", login, suffix="logout")
    app.add_route("/", SimpleNamespace(on_get=lambda _request, response: see_other(response, PREFIX)))
    app.add_sink(partial(show, "error", _no_such_page), f"{PREFIX}/")


def _values(exchange: Exchange, content: Content) -> dict[str, object]:
    # Staleness is read first, so that data from before a recovery is never shown as fresh.
    stale = exchange.backend.reads.staleness()
    values = content(exchange)
    return {"path": exchange.request.path, "stale": stale, "live": not values.get("mistake"), **values}


def _send_mistake(exchange: Exchange, error: ConductorError) -> None:
    """Send an error page that knows what was asked for, and so can offer a way on."""
    request, exchange.response.status = exchange.request, error.status
    asked = {"path": request.path, "has_query": bool(request.query_string), "named": exchange.path}
    values = rendering.describe_error(error.status, error) | asked
    rendering.send(exchange.response, "error", user=exchange.identity.name, live=False, **values)


def _no_such_page(exchange: Exchange) -> dict[str, object]:
    raise NotFound(f"there is no page {quoted(exchange.request.path)}", Reason.ROUTE_NOT_FOUND)
