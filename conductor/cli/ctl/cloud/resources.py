"""conductorctl cloud list, purge, teardown and profile."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from conductor.cli import terminal
from conductor.cli.command import Argument, Exit, Flag
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand
from conductor.cli.tables import Lister
from conductor.model import limits
from conductor.model.cloud import commands
from conductor.model.cloud.listing import CloudListing, CloudResource
from conductor.model.cloud.views import ProfileView
from conductor.model.errors import Invalid
from conductor.model.methods import Page
from conductor.model.text import quoted

_FORCE = "even while a load balancer's members are serving, which cuts off the cluster's API"


class CloudListCommand(Lister, ApiCommand):
    """List the ledger beside what the clouds have now. It fails if a cloud does not answer."""

    fields = CloudResource.__struct_fields__
    brief = ("owner", "part", "id", "ledger", "cloud", "note")
    examples = ("", "-f json")

    def records(self, args: argparse.Namespace) -> Iterable[CloudResource]:
        self._listing = self.client.get("/cloud/resources", CloudListing)
        return self._listing.items

    def run(self, args: argparse.Namespace) -> int:
        code = super().run(args)
        searched, errors = self._listing.searched, self._listing.errors
        if args.formatter == "table" and not errors:
            terminal.remark(
                f"searched: {', '.join(map(str, searched)) or 'nothing, as no cloud is configured'}"
            )
        terminal.remark(*errors)
        return Exit.FAILED if errors else code


class CloudTeardownCommand(ChangeCommand):
    """Delete everything that this inventory has made in a cloud.

    It needs no Kubernetes, and goes on after this command has returned and after a restart of the conductor.
    """

    max_wait = 900
    examples = ("--force --dry-run", "--force", "--force --instances --yes")
    command = commands.TeardownCloud
    takes = (Flag("--instances", "also the instances of bound hosts"), Flag("--force", _FORCE))


class CloudPurgeCommand(ChangeCommand):
    """Delete leftover resources that carry our owner tag, but that the ledger records as deleted.

    A resource that is not in the ledger is deleted only if you give its ID, because it may be in use
    and newer than a restored backup.
    """

    max_wait = 900
    examples = ("--dry-run", "", "5d1b0c52-7a47-4f0e-9d35-0c2f6f1f8a11")
    command = commands.PurgeCloud
    takes = (
        Argument("ids", "ID", "only these, as 'cloud list' shows them", nargs="*"),
        Flag("--force", _FORCE),
    )


class CloudProfileCreateCommand(ChangeCommand):
    """Make an AWS instance profile, its role and its policy, all with the same name."""

    examples = ("workers --policy workers.json",)
    command = commands.CreateProfile
    takes = (
        Argument("profile", "NAME"),
        Argument("--policy", "FILE", "an IAM policy document in JSON", required=True),
    )
    may_ask = False

    def fields(self, args: argparse.Namespace) -> dict[str, Any]:
        return {"policy": read_policy(Path(args.policy))}


class CloudProfileListCommand(Lister, ApiCommand):
    """List the AWS instance profiles, as the conductor last saw them."""

    fields = (*ProfileView.__struct_fields__, "why")
    brief = ("name", "state", "parts", "why")
    examples = ("", "-f json")

    def records(self, args: argparse.Namespace) -> Iterable[dict[str, Any]]:
        views = self.client.get("/cloud/profiles", Page[ProfileView]).items
        return [{**asdict(view), "why": view.blocked or view.waiting_for} for view in views]


class CloudProfileDeleteCommand(ChangeCommand):
    """Delete an AWS instance profile, its role and its policy."""

    examples = ("workers",)
    command = commands.DeleteProfile
    takes = (Argument("profile", "NAME"),)


def read_policy(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(limits.POLICY_FILE_BYTES + 1)
    name = f"the policy file {quoted(str(path))}"
    if len(data) > limits.POLICY_FILE_BYTES:
        raise Invalid(f"{name} is larger than {limits.POLICY_FILE_BYTES:,} bytes")
    try:
        policy = json.loads(data, object_pairs_hook=_refuse_duplicate_keys)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{name} is not valid JSON: {error}") from None
    if not isinstance(policy, dict):
        raise Invalid(f"{name} must hold a JSON object with a 'Statement'")
    return policy


def _refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a JSON object's pairs as a dict, and refuse a duplicate key.

    Otherwise the last value would win, and a Condition that was dropped would grant more than was meant.
    """
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"one object has {quoted(key)} twice")
        found[key] = value
    return found
