"""Who may do what. There is one rule for each operation in the route tables."""

import functools
import threading
import time

from oslo_config import cfg
from oslo_policy import policy

from api.access import Identity
from api.exchange import Route
from api.routes import ROUTES
from conductor.model.errors import Forbidden, Invalid
from conductor.model.words import one_line, quoted


def list_rules() -> list[policy.RuleDefault]:
    by_rule: dict[str, list[Route]] = {}
    for route in ROUTES:
        by_rule.setdefault(route.rule, []).append(route)
    return [
        policy.RuleDefault("admin", "role:admin", "Who may change things, and get join tokens."),
        policy.RuleDefault("reader", "role:reader or rule:admin", "Who may read."),
        *(
            policy.DocumentedRuleDefault(
                name,
                "rule:reader" if all(route.for_readers for route in routes) else "rule:admin",
                routes[0].summary,
                [{"method": route.method, "path": route.path.replace(":path", "")} for route in routes],
            )
            for name, routes in by_rule.items()
        ),
    ]


class Policy:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._enforcer = policy.Enforcer(conf)
        self._enforcer.register_defaults(list_rules())
        # The enforcer reloads a changed file in place, and is not made for threads.
        self._turn = threading.Lock()
        self._allows = functools.lru_cache(maxsize=1_024)(self._ask)
        try:
            self._enforcer.load_rules()
        except (ValueError, OSError, AttributeError) as error:
            raise Invalid(f"the policy file cannot be used: {one_line(str(error))}") from None

    def authorize(self, identity: Identity, rule: str) -> None:
        if not self._allows(identity, rule, int(time.monotonic())):
            roles = ", ".join(identity.roles) or "no role"
            raise Forbidden(f"the policy does not let {quoted(identity.name)} ({roles}) do {rule}")

    def _ask(self, identity: Identity, rule: str, _second: int) -> bool:
        """The enforcer looks for a changed file every time, so its answer is kept for that second."""
        credentials = {"user_name": identity.name, "roles": identity.roles}
        with self._turn:
            return bool(self._enforcer.authorize(rule, {}, credentials))
