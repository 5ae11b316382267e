"""Signing in with a token, and the session cookie that replaces the token afterwards."""

import re
from urllib.parse import parse_qsl, quote

import falcon
from falcon import Request, Response

from api.access import Principal
from api.pages import rendering
from api.pages.rendering import PREFIX
from conductor.model.errors import Forbidden, TooLarge
from conductor.store.access.sessions import Sessions

COOKIE = "conductor-session"

_FORM_BYTES = 32 * 1024
_OWN_PAGE = re.compile(rf"{PREFIX}(/[a-z-]+(/\w[\w.%-]*)?)?(\?[!-~]*)?", re.ASCII)


class Login:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions

    def identify(self, request: Request) -> Principal | None:
        token = self._sessions.find(secret) if (secret := request.cookies.get(COOKIE)) else None
        return Principal.of(token) if token else None

    def prompt(self, request: Request, response: Response) -> None:
        """Send the sign-in form in place of the page that was requested."""
        query = f"?{request.query_string}" if request.query_string else ""
        _send_form(response, quote(request.path) + query, refused=False)

    def on_post_login(self, request: Request, response: Response) -> None:
        form = _form(request)
        page = form["next"] if _OWN_PAGE.fullmatch(form.get("next", "")) else PREFIX
        if (secret := self._sessions.open(form.get("token", "").strip())) is None:
            _send_form(response, page, refused=True)
            return
        secure = "https" in (request.scheme, request.forwarded_scheme)
        response.set_cookie(COOKIE, secret, path=PREFIX, secure=secure, http_only=True, same_site="Lax")
        see_other(response, page)

    def on_get_login(self, _request: Request, response: Response) -> None:
        see_other(response, PREFIX)

    def on_post_logout(self, request: Request, response: Response) -> None:
        _form(request)
        self._sessions.close(request.cookies.get(COOKIE, ""))
        response.unset_cookie(COOKIE, path=PREFIX)
        see_other(response, PREFIX)


def see_other(response: Response, page: str) -> None:
    response.status = falcon.HTTP_SEE_OTHER
    response.set_header("Location", page)


def _send_form(response: Response, page: str, *, refused: bool) -> None:
    response.status = falcon.HTTP_UNAUTHORIZED
    rendering.send(response, "login", next=page, refused=refused)


def _form(request: Request) -> dict[str, str]:
    if _is_cross_site(request):
        raise Forbidden("this form was sent from another site; open the pages and try again")
    if (request.content_length or 0) > _FORM_BYTES:
        raise TooLarge(f"the form is larger than {_FORM_BYTES:,} bytes")
    return dict(parse_qsl(request.bounded_stream.read().decode(errors="replace")))


def _is_cross_site(request: Request) -> bool:
    # A browser sends Sec-Fetch-Site only over HTTPS or to loopback. Otherwise, compare Origin with Host.
    if site := request.get_header("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.get_header("Origin")
    return origin is not None and origin.partition("://")[2] != request.get_header("Host")
