"""Which files a commit adds, replaces and removes."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from framemr.storage import names
from framemr.storage.committing.journal import Change
from framemr.storage.committing.transaction import Transaction
from framemr.storage.existing import markers
from framemr.storage.existing.appending import Earlier, inferring_reader
from framemr.storage.existing.output import Output, ledger_beside
from framemr.storage.store import in_threads
from framemr.storage.writing.finishing import Finisher, Runner
from framemr.storage.writing.pieces import Piece
from framemr.storage.writing.staging import Written, partition_names
from io_formats import File, OutputFormat
from io_formats.partitions import MARKER_PREFIX, partition_markers


@dataclass(frozen=True)
class Outcome:
    change: Change
    schema: pa.Schema
    rows: int
    """That this job wrote."""


def file_change(
    finisher: Finisher,
    receipts: Sequence[Written],
    run: Runner,
    output: Output,
    earlier: Earlier | None,
    transaction: Transaction,
) -> Outcome:
    folder, name = posixpath.split(output.path)
    rows, replacements = sum(receipt.rows for receipt in receipts), {}
    if rows or not output.is_appended_to:
        old = earlier.pieces(folder)[0] if earlier else None
        if old and not finisher.staging.continues:
            finisher = finisher.with_rows_of([old], run)
        piece = finisher.one_file(receipts, old, run)
        if earlier and finisher.staging.continues:
            file = File(output.store.fs, piece.path, piece.size)
            earlier.check_text(file, finisher.layout.schema)
        replacements[name] = transaction.staged(piece.path)
    ledger = posixpath.basename(ledger_beside(output.path))
    before, after = output.contents.sizes, dict.fromkeys(output.next_ledger())
    change = Change(
        folder,
        {f"{ledger}/{marker}": None for marker in after if marker not in before},
        replacements,
        [f"{ledger}/{marker}" for marker in before if marker not in after],
        marks_success=False,
    )
    return Outcome(change, finisher.schema, rows)


def folder_change(
    finisher: Finisher,
    receipts: Sequence[Written],
    run: Runner,
    output: Output,
    earlier: Earlier | None,
    transaction: Transaction,
) -> Outcome:
    format, before = finisher.staging.format, output.contents.sizes
    pieces = finisher.parts(receipts, run)
    rows, schema = sum(piece.rows for piece in pieces), finisher.schema
    if not output.is_appended_to:
        gone = set(before)
    elif not pieces:
        gone = set()
    else:
        gone, moved = _displaced(finisher, pieces, run, output, earlier)
        pieces = moved + pieces
    parts = _named(pieces, output.contents.last_names(gone), transaction.token, format.suffix)
    empty = output.next_ledger()
    if not pieces and not output.is_appended_to:
        parts[names.placeholder_name(transaction.token, format.suffix)] = finisher.placeholder()
        empty += markers.level_markers(partition_names(format))
    if parts:
        empty += _markers(format, schema, output, earlier)
    gone -= {*empty, names.SUCCESS}
    replacements = {}
    if parts and format.manifest_name:
        gone |= set(output.contents.named(format.manifest_name))
        gone.discard(format.manifest_name)
        manifest = format.dump_manifest(_summaries(format, parts, gone, output, earlier))
        output.store.write(f"{transaction.stage}/manifest", manifest)
        replacements[format.manifest_name] = "manifest"
    additions: dict[str, str | None] = {n: transaction.staged(p.path) for n, p in parts.items()}
    # A folder that is renamed into place starts empty, so it needs the markers that stay, too.
    kept = [] if transaction.renames(is_whole=not output.is_appended_to) else before
    additions |= {name: None for name in empty if name not in kept}
    change = Change(
        output.path, additions, replacements, sorted(gone), was_marked=names.SUCCESS in before
    )
    return Outcome(change, schema, rows)


def _displaced(
    finisher: Finisher, pieces: list[Piece], run: Runner, output: Output, earlier: Earlier | None
) -> tuple[set[str], list[Piece]]:
    """The files that give way to appended parts, and old parts that had to be written again."""
    contents, inside = output.contents, len(output.path) + 1
    gone = {name for name in contents.parts if names.is_placeholder(name)}
    gone.update(contents.markers(markers.LEVEL_PREFIX))
    # Dask's summary of a Parquet folder would hide the new parts from it.
    gone.update(contents.markers("_metadata"), contents.markers(MARKER_PREFIX))
    if earlier is None:
        return gone | set(contents.markers(markers.TEXT_PREFIX)), []
    if earlier.fit is None and earlier.stored.names:
        earlier.check_text(earlier.files[-1], pieces[0].schema)
    if output.mode == "overwrite_partitions":
        folders = {piece.folder for piece in pieces}
        folders |= {
            posixpath.dirname(file.path[inside:])
            for file in earlier.in_partitions(folders, finisher.schema)
        }
        notes = set(filter(names.is_hidden, contents.non_data()))
        gone |= {name for name in contents.sizes if posixpath.dirname(name) in folders} - notes
    if not earlier.gains_types(finisher.schema):
        return gone, []
    old = [piece for piece in earlier.pieces(output.path) if piece.path[inside:] not in gone]
    gone.update(piece.path[inside:] for piece in old)
    return gone, finisher.with_rows_of(old, run).rewritten(old, run)


def _named(pieces: list[Piece], last: dict[str, str], token: str, suffix: str) -> dict[str, Piece]:
    parts = {}
    for piece in pieces:
        name = last[piece.folder] = names.name_after(last.get(piece.folder), token, suffix)
        parts[posixpath.join(piece.folder, name)] = piece
    return parts


def _markers(
    format: OutputFormat, schema: pa.Schema, output: Output, earlier: Earlier | None
) -> list[str]:
    found = markers.format_markers(format) if earlier is None else []
    if format.continuation():
        found += markers.text_markers(schema)
    by = partition_names(format)
    # Another tool's folders may not read as the types of the new rows.
    is_marked = earlier is None or output.contents.markers(MARKER_PREFIX)
    if by and is_marked and set(by) <= set(schema.names):
        found += partition_markers(schema, by)
    return found


def _summaries(
    format: OutputFormat,
    parts: dict[str, Piece],
    gone: set[str],
    output: Output,
    earlier: Earlier | None,
) -> dict[str, object]:
    old = _earlier_summaries(format, output, earlier) if earlier else {}
    replaced = {posixpath.dirname(part) for part in parts if output.mode == "overwrite_partitions"}
    kept = {n: s for n, s in old.items() if n not in gone and posixpath.dirname(n) not in replaced}
    return kept | {name: piece.summary for name, piece in parts.items()}


def _earlier_summaries(format: OutputFormat, output: Output, earlier: Earlier) -> dict[str, object]:
    """With those of partitions that had manifests of their own, which would now go out of date."""
    sizes, manifests = output.contents.sizes, output.contents.named(format.manifest_name or "")
    if format.manifest_name not in manifests:
        # The reader knows whether a manifest is lost, which a new one would cover up.
        inferring_reader(format).for_input(earlier.files)
        paths = (file.path[len(output.path) + 1 :] for file in earlier.files)
        return dict(zip(paths, in_threads(format.summary, earlier.files), strict=True))
    found: dict[str, object] = {}
    for name in sorted(manifests, key=len):
        start = posixpath.join(posixpath.dirname(name), "")
        # A partition that was overwritten by itself is still listed above as it was.
        found = {n: s for n, s in found.items() if n in sizes or not n.startswith(start)}
        listed = format.load_manifest(File(output.store.fs, f"{output.path}/{name}", sizes[name]))
        found |= {start + part: summary for part, summary in listed.items()}
    return found
