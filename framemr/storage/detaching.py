"""Making a partition of a native output stand alone, so that it can be moved or deleted."""

import posixpath
from typing import Any

from framemr.storage.committing.journal import Change
from framemr.storage.committing.transaction import Transaction
from framemr.storage.names import SUCCESS, table_of
from framemr.storage.store import Store
from io_formats import File, make_output_format


def detach(store: Store, partition: str) -> None:
    """Hand its parts from the manifests above it to one of its own. No reader sees a change."""
    table, native = table_of(partition), make_output_format("native")
    folders = [partition]
    while folders[-1] != table:
        folders.append(posixpath.dirname(folders[-1]))
    own, *above = (posixpath.join(folder, native.manifest_name or "") for folder in folders)
    if not any(map(store.kind, above)) or store.kind(partition) != "folder":
        return
    with Transaction(store, table, one_file=False) as held:
        manifests = {
            path: native.load_manifest(File(store.fs, path, store.size(path)))
            for path in filter(store.kind, (own, *above))
        }
        handed: dict[str, Any] = {}
        for path in manifests.keys() - {own}:
            start = f"{partition[len(posixpath.dirname(path)) + 1 :]}/"
            for name in [name for name in manifests[path] if name.startswith(start)]:
                handed[name.removeprefix(start)] = manifests[path].pop(name)
        if not handed:
            return
        if own in manifests:
            # It was overwritten by itself, which left the manifests above it out of date.
            present = store.files(partition)
            handed = {name: handed[name] for name in handed if name in present}
        manifests = {own: manifests.pop(own, {}) | handed, **manifests}
        held.open_stage()
        staged = {}
        for number, (path, parts) in enumerate(manifests.items()):
            store.write(f"{held.stage}/{number}", native.dump_manifest(parts))
            staged[path[len(table) + 1 :]] = str(number)
        is_marked = store.kind(f"{table}/{SUCCESS}") is not None
        change = Change(table, replacements=staged, marks_success=is_marked, was_marked=is_marked)
        held.prepare(change, is_whole=False)
        held.commit()
