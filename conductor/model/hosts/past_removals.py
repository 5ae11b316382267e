"""A host's synced removals, kept so that they can be repeated if its Node goes back to an older stamp."""

from collections.abc import Mapping

from msgspec import Struct

from conductor.model import limits
from conductor.model.kubernetes.entries import Entry, EntryKey


class PastRemovals(Struct, frozen=True):
    since: int  # Every removal after this revision is known.
    removals: tuple[tuple[EntryKey, Entry], ...] = ()

    def after(self, revision: int) -> dict[EntryKey, Entry]:
        return {entry_key: entry for entry_key, entry in self.removals if entry.revision > revision}

    def adding(self, synced: Mapping[EntryKey, Entry]) -> "PastRemovals":
        """Return the record with more removals. The oldest are dropped to keep within the limit."""
        removals = sorted({**dict(self.removals), **synced}.items(), key=lambda each: each[1].revision)
        dropped, kept = removals[: -limits.PAST_REMOVALS], removals[-limits.PAST_REMOVALS :]
        return PastRemovals(max(self.since, dropped[-1][1].revision if dropped else 0), tuple(kept))

    def releasing(self, released: Mapping[EntryKey, Entry], delivered: int) -> "PastRemovals":
        """Return the record without the keys that reached the Node again, and are now someone else's."""
        theirs = {entry_key for entry_key, entry in released.items() if entry.revision <= delivered}
        return PastRemovals(self.since, tuple(each for each in self.removals if each[0] not in theirs))
