"""Rewording a refusal's advice for someone who runs `system`, whose flags differ from conductorctl's."""

import re

from conductor.model.errors import ConductorError

# `system host-lock` ignores --unsafe unless it has --force too, and it cannot queue.
_UNSAFE = "use 'system host-lock --force --unsafe'"

# These apply in order. What `system` cannot do at all is advised with the whole conductorctl command.
_REWORDINGS = (
    (r"( with 'host lock --queue'|, wait with --queue)?, or use --unsafe$", f", or {_UNSAFE}"),
    (r"(lock it with|use) --force$", "use 'system host-lock --force'"),
    (
        r"^(cannot (\w+) (\S+)) without --will-remove-etcd-member, which --unsafe implies(.*)",
        r"\1\4; go ahead with 'conductorctl host \2 \3 --will-remove-etcd-member'",
    ),
    (r"use --keep-instance$", "use 'conductorctl host delete --keep-instance'"),
    (r"; --skip-drain goes ahead", "; conductorctl's --skip-drain goes ahead"),
    (r"'label assign --overwrite'", "'system host-label-assign --overwrite'"),
    (r"'host add'", "'system host-add'"),
    (r"(?<= )'(?=(host|label|rule|rollout|budget) [a-z])", "'conductorctl "),
)


def reworded(error: ConductorError) -> str:
    text = error.condition.with_advice(for_sysinv=True) if error.condition else str(error)
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return text
