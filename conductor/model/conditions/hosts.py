"""The refusals of a name that is no host's. `guess` suggests a near name, or is empty."""

from conductor.model.conditions.condition import Template

NO_SUCH_HOST = Template(
    "NoSuchHost",
    "there is no host {subject}",
    "{guess}'conductorctl host adopt' or 'conductorctl host add' makes one",
    "{guess}'conductorctl host adopt' or 'system host-add' makes one",
)
NO_SUCH_HOST_ID = Template(
    "NoSuchHostId", "there is no host {subject}", "{guess}'conductorctl host list' shows their names"
)
