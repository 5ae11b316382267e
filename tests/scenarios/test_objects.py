from conductor.engine.runtime.change import Change
from conductor.model.records import StoredObject
from conductor.store import objects


class Note(StoredObject, frozen=True):
    kind = "note"

    text: str = ""


def context_of(rig):
    rig.settle()
    return rig.newest.engine.context


def commit(rig):
    rig.wake()
    rig.settle()


def test_objects_outlive_a_restart_and_are_reconciled_after_it(rig):
    with Change(context_of(rig)) as change:
        for name in ("a/1", "A/2", "b/1", "a/gone"):
            change.put_object(Note(name=name, text="Zoë"))
    commit(rig)
    with Change(context_of(rig)) as change:
        change.delete_object(Note, "a/gone")
    commit(rig)

    rig.restart()
    reconciled = []
    context_of(rig).inventory.objects.subscribe(Note, reconciled.append)
    commit(rig)

    assert reconciled == ["A/2", "a/1", "b/1"]
    with rig.database.reading() as connection:
        assert objects.load(connection, Note, prefix="a/") == [Note(name="a/1", text="Zoë")]
        assert objects.get(connection, Note, "a/gone") is None


def test_a_change_that_is_not_applied_stores_no_object(rig):
    change = Change(context_of(rig), dry_run=True)
    change.put_object(Note(name="a"))

    assert list(change.objects(Note)) == ["a"]
    assert context_of(rig).inventory.objects.of(Note) == {}
