"""A job's part of the checkpoint folder: a folder for each stage, named after all it depends on."""

import logging
from contextlib import suppress
from dataclasses import replace

from framemr.backends.backend import Place
from framemr.engine.checkpoint.fingerprint import fingerprint
from framemr.engine.checkpoint.saved import Saved, SavedInFolder
from framemr.engine.job import Job
from framemr.settings import Settings
from framemr.steps.arithmetic import Arithmetic
from framemr.storage.store import is_anothers, store_of
from io_formats.files import describe, locate

logger = logging.getLogger("framemr")

_MARKER = "_framemr-checkpoint"


class Checkpoint:
    """Does nothing for a job without one."""

    def __init__(self, job: Job, settings: Settings, backend: str) -> None:
        self._is_wanted = job.checkpoint is not None
        if job.checkpoint is None:
            return
        fs, self._root = locate(job.checkpoint, settings.storage_options)
        self._store = store_of(fs)
        self._settings = replace(
            settings, backend=backend, storage_options=None, temp_dir=None, retries=0
        )
        paths = [output.path for output in job.outputs.values() if output.path is not None]
        outputs = [describe(*locate(path, settings.storage_options)) for path in paths]
        root = f"{self._store.describe(self._root)}/"
        if inside := [output for output in outputs if root.startswith(f"{output}/")]:
            raise ValueError(f"The checkpoint must lie outside the output {inside[0]}.")
        self._prefix = f"_framemr-{fingerprint(outputs)[:8]}-"
        # The lock on an output makes all that earlier runs left for it this job's to remove.
        self._owns_prefix = bool(outputs)
        self._used: set[str] = set()

    def places(self) -> list[Place]:
        if not self._is_wanted:
            return []
        self._store.make_folder(self._root)
        self._store.write(marker := f"{self._root}/{_MARKER}")
        return [Place("checkpoint", self._store.fs, marker)]

    def stage(self, *depends_on: object) -> Saved:
        if not self._is_wanted:
            return Saved()
        try:
            name = self._prefix + fingerprint((self._settings, Arithmetic(), depends_on))
        except Exception as error:
            logger.warning(
                "A stage is not checkpointed, since framemr could not tell later whether its "
                "function has changed: %s",
                error,
            )
            return Saved()
        self._used.add(name)
        folder = f"{self._root}/{name}"
        self._store.make_folder(folder, private=True)
        if is_anothers(self._store, folder):
            raise PermissionError(f"The checkpoint {folder} is another user's. Choose another.")
        return SavedInFolder(self._store, folder, self._store.names(folder))

    def remove(self) -> None:
        """After the commit, so that later runs start afresh: functions may read the world too."""
        if not self._is_wanted:
            return
        store = self._store
        with suppress(OSError):
            for name in (names := set(store.names(self._root))).copy():
                if name in self._used or (self._owns_prefix and name.startswith(self._prefix)):
                    store.remove_tree(f"{self._root}/{name}")
                    names.remove(name)
            if names == {_MARKER}:
                store.remove(f"{self._root}/{_MARKER}")
