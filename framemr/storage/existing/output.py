"""An output as a job finds it, and what the job's mode allows."""

from collections.abc import Sequence

from framemr.storage.committing.workspace import hidden_beside
from framemr.storage.existing import ledger
from framemr.storage.existing.contents import Contents, some_of
from framemr.storage.names import is_within, table_of
from framemr.storage.scratch import PREFIX as SCRATCH_PREFIX
from framemr.storage.store import Store
from io_formats import File, OutputFormat
from io_formats.partitions import MARKER_PREFIX


def ledger_beside(file: str) -> str:
    """The folder of a one-file output's ledger."""
    return hidden_beside(file, ".taken")


class Output:
    def __init__(
        self, store: Store, path: str, name: str, one_file: bool, mode: str, temporary: bool
    ) -> None:
        self.store, self.path, self.name, self.one_file = store, path, name, one_file
        self.mode, self._temporary = mode, temporary
        self._own_inputs: set[str] = set()
        self._other_inputs: list[File] = []
        self._look()
        self._adds = mode not in ("error", "overwrite")
        self.is_appended_to = self._has_parts and self._adds

    def _look(self) -> None:
        self._kind = None if self._temporary else self.store.kind(self.path)
        self.contents = Contents({})
        """For one file, those of its ledger's folder."""
        if self.one_file and not self._temporary:
            self.contents = Contents.of(self.store, ledger_beside(self.path))
        elif self._kind == "folder":
            self.contents = Contents.of(self.store, self.path)

    @property
    def _has_parts(self) -> bool:
        return self._kind == "file" if self.one_file else bool(self.contents.parts)

    def check(self, format: OutputFormat, inputs: set[str] | None = None) -> None:
        if self._kind is None:
            return
        if self.mode == "error" and (self._kind == "file" or self.contents.sizes):
            raise FileExistsError(
                f"{self.name} exists. To replace it or add to it, give mode='overwrite' or "
                "mode='append'."
            )
        if (self._kind == "file") != self.one_file:
            wanted = "file" if self.one_file else "folder, since its name has no suffix of a format"
            raise FileExistsError(f"{self.name} is a {self._kind}, but this output is a {wanted}.")
        self.store.check_writable(self.path)
        if self.one_file:
            if self.mode == "append_new" and not self.contents.sizes:
                raise FileExistsError(
                    f"{self.name} was not made with mode='append_new', so nothing tells which "
                    "input files it holds. Start with a new file, or use a folder."
                )
        elif not self.is_appended_to and (strangers := self.contents.strangers(format, inputs)):
            raise FileExistsError(
                f"{self.name} holds files that are not part of an earlier output: "
                f"{some_of(strangers)}. Nothing was deleted. "
                "Move them away, or write to another folder."
            )

    def check_again(self, format: OutputFormat) -> None:
        """Someone may have put files there while the job ran."""
        if not self.is_appended_to:
            self._look()
            self.check(format, self._own_inputs)

    def take_in(self, files: Sequence[File], format: OutputFormat) -> list[File]:
        if self._temporary:
            return list(files)
        own, own_files, others = self.store.describe(self.path), [], []
        for file, name in zip(files, ledger.true_names(files), strict=True):
            if is_within(name, own):
                own_files.append(file)
                self._own_inputs.add(name[len(own) + 1 :])
            else:
                others.append(file)
        if self.mode != "append_new":
            self._refuse_feedback(own_files, others)
        self.check(format, self._own_inputs)
        lasting = [file for file in others if f"/{SCRATCH_PREFIX}" not in file.path]
        if self.mode == "append_new":
            if len(lasting) < len(others):
                raise ValueError(
                    "mode='append_new' remembers input files, but this input is temporary, so a "
                    "second run would repeat its rows. Give the job the files themselves."
                )
            files = lasting = self._ledger.untaken(others, self.name)
        self._other_inputs = lasting
        return list(files)

    def _refuse_feedback(self, own: Sequence[File], others: Sequence[File]) -> None:
        """Rows of the output that are read by accident would be there once more after each run."""
        globs = {file.glob for file in own} & {file.glob for file in others}
        places = [f"matches the input {self.store.describe(glob)}" for glob in globs if glob] + [
            f"lies in the input folder {self.store.describe(folder)}"
            for folder in {file.folder for file in own}
            if folder and not is_within(self.store.real(folder), table_of(self.path))
        ]
        if places:
            raise ValueError(
                f"{self.name} {places[0]}, so its earlier rows would be read as input. Put it "
                "elsewhere, or start its name with _."
            )

    @property
    def kept_ledger(self) -> list[str]:
        """An output that is overwritten forgets, unless it is made from itself."""
        # A table outlasts its partitions, or dropping the last would bring all their rows back.
        is_table = self._adds and self.contents.markers(MARKER_PREFIX)
        keeps = self.is_appended_to or self._own_inputs or is_table
        return self.contents.markers(ledger.PREFIX) if keeps else []

    @property
    def _ledger(self) -> ledger.Ledger:
        return ledger.Ledger(self.kept_ledger)

    def next_ledger(self) -> list[str]:
        """The ledger's markers after this job."""
        markers = [*self.kept_ledger, *self._ledger.markers_for(self._other_inputs)]
        if not self.one_file:
            # Partitions that were outputs of their own have ledgers too.
            inner = self.contents.sizes if self._own_inputs else ()
            return markers + [name for name in inner if f"/{ledger.PREFIX}" in name]
        # Only one who asks for it gets a second thing beside a file.
        return (markers or [ledger.PREFIX]) if self.mode == "append_new" or self.kept_ledger else []
