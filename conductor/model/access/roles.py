"""The roles of tokens, and the commands that each limited role may send."""

from enum import StrEnum


class Role(StrEnum):
    ADMIN = "admin"
    EDITOR = "editor"  # An editor changes labels, taints and annotations.
    MAINTAINER = "maintainer"  # A maintainer takes hosts out of service and brings them back.
    READER = "reader"


# A command that is not named here is for admins only, so a new command is safe by default.
COMMANDS_OF = {
    Role.EDITOR: frozenset(
        {
            *("assign_labels", "remove_labels", "release_labels"),
            *("assign_taints", "remove_taints", "release_taints"),
            *("assign_annotations", "remove_annotations", "release_annotations"),
            *("rename_label", "rename_taint", "rename_annotation"),
            *("set_rule", "delete_rule", "confirm_rule", "pause_rule", "resume_rule"),
            *("apply_inventory", "undo"),
        }
    ),
    Role.MAINTAINER: frozenset(
        {
            *("lock_host", "lock_hosts", "unlock_host", "unlock_hosts"),
            *("start_rollout", "pause_rollout", "resume_rollout", "abort_rollout", "delete_rollout"),
            *("retry_rollout_hosts", "skip_rollout_hosts", "claim_rollout_host", "report_rollout_host"),
        }
    ),
}

# These only read. They are commands because the conductor alone can ask a cloud, or see the Nodes.
READING_COMMANDS = frozenset({"diff_inventory", "list_cloud_resources"})
