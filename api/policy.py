"""Authorization with oslo.policy. There is one rule for each operation in the route tables."""

import functools
import re
from collections.abc import Callable, Iterator

from oslo_config import cfg
from oslo_policy import policy

from api.access import Principal
from api.exchange import Route
from api.policy_files import PolicyFiles
from api.routes import ROUTES
from conductor.model.access import COMMANDS_OF
from conductor.model.errors import Forbidden, Invalid
from conductor.model.reasons import Reason
from conductor.model.text import one_line, quoted

_READS = {route.rule for route in ROUTES} - {route.rule for route in ROUTES if not route.for_readers}


def list_rules() -> list[policy.RuleDefault]:
    """Return the default policy rules."""
    by_rule: dict[str, list[Route]] = {}
    for route in ROUTES:
        by_rule.setdefault(route.rule, []).append(route)
    return [
        policy.RuleDefault("admin", "role:admin", "Who may change things, and get join tokens."),
        policy.RuleDefault("reader", "role:reader or rule:admin", "Who may read."),
        *(
            policy.DocumentedRuleDefault(
                name,
                _default_check(name),
                routes[0].summary,
                [{"method": route.method, "path": route.path.replace(":path", "")} for route in routes],
            )
            for name, routes in by_rule.items()
        ),
    ]


def _default_check(name: str) -> str:
    """Return the default of an operation's rule.

    It tests `token_role`, which only our own tokens have. A Keystone role of the same name carries no scope.
    """
    if name in _READS:
        return "rule:reader"
    return " or ".join(
        ["rule:admin", *(f"token_role:{role}" for role in COMMANDS_OF if name in COMMANDS_OF[role])]
    )


class Policy:
    """The policy rules. They follow their files, but a file with a mistake never replaces good rules."""

    def __init__(self, conf: cfg.ConfigOpts) -> None:
        self._conf = conf
        self._files = PolicyFiles(conf)
        self._allows = _load(conf)

    def authorize(self, identity: Principal, rule: str) -> None:
        scope = identity.scope
        # The conductor checks this too. But a join token is fetched over RPC, which carries no scope.
        if scope and rule not in _READS and not scope.covers_command(rule):
            who = f"the {scope.role} {quoted(identity.name)}"
            raise Forbidden(f"{who} may not do {rule}; that is not a part of the role", Reason.OUT_OF_SCOPE)
        self._files.reload_if_changed(self._reload)
        if not self._allows(identity, rule):
            roles = ", ".join(identity.roles) or "no role"
            raise Forbidden(f"the policy does not let {quoted(identity.name)} ({roles}) do {rule}")

    def _reload(self) -> None:
        self._allows = _load(self._conf)


def _load(conf: cfg.ConfigOpts) -> Callable[[Principal, str], bool]:
    """Read and check the policy files, and return a function that says whether a rule allows a caller."""
    enforcer = policy.Enforcer(conf)
    enforcer.register_defaults(list_rules())
    try:
        enforcer.load_rules()
    except (ValueError, OSError, AttributeError, TypeError, cfg.Error) as error:
        raise Invalid(f"the policy file cannot be used: {one_line(str(error))}") from None
    if mistakes := list(_mistakes(enforcer)):
        raise Invalid(f"the policy file cannot be used: {'; '.join(mistakes)}")
    # Turn off oslo.policy's own reloading. It would not check the new file, and would fall back to the
    # default rules if it read one that was half saved.
    enforcer.use_conf = False

    @functools.lru_cache(maxsize=1_024)
    def allows(identity: Principal, rule: str) -> bool:
        token_role = {"token_role": str(identity.scope.role)} if identity.scope else {}
        credentials = {"user_name": identity.name, "roles": identity.roles, **token_role}
        return bool(enforcer.authorize(rule, {}, credentials))

    return allows


def _mistakes(enforcer: policy.Enforcer) -> Iterator[str]:
    """Yield the mistakes that oslo.policy accepts, but that allow more than the file's author meant."""
    referred_to = {
        name for check in enforcer.rules.values() for name in re.findall(r"rule:([^\s)]+)", str(check))
    }
    for name, rule in enforcer.file_rules.items():
        if name not in enforcer.registered_rules and name not in referred_to:
            yield f"there is no rule {quoted(str(name))} to change"
        elif not rule.check_str:  # YAML also reads a bare ! or false as empty.
            yield f'{name} is empty; write "!" for nobody or "@" for every token, with the quotes'
