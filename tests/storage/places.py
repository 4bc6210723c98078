"""Looking at storage without framemr, and small data to put there."""

import posixpath
from dataclasses import dataclass

import fsspec
import pandas as pd
import pytest

import framemr as fm

only_local = pytest.mark.parametrize("place", ["local"], indirect=True)
only_s3 = pytest.mark.parametrize("place", ["s3"], indirect=True)
only_remote = pytest.mark.parametrize("place", ["s3", "hdfs"], indirect=True)


@dataclass(frozen=True)
class Place:
    kind: str
    url: str
    storage_options: dict

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def open(self):
        uncached = {"use_listings_cache": False} if self.kind == "s3" else {}
        return fsspec.url_to_fs(self.url, **self.storage_options, **uncached)

    def files(self):
        """Every file, hidden or not, by relative path."""
        fs, root = self.open()
        # SeaweedFS goes on finding a folder whose objects are all deleted.
        return sorted(path[len(root) + 1 :] for path in fs.find(root) if path != root)

    def parts(self):
        return [name for name in self.files() if "/_" not in f"/{name}" and "/." not in f"/{name}"]

    def leftovers(self):
        return [name for name in self.files() if ".framemr" in name or ".stage" in name]

    def read(self, name):
        fs, root = self.open()
        return fs.cat_file(f"{root}/{name}")

    def snapshot(self):
        return {name: self.read(name) for name in self.files()}

    def write(self, name, data):
        fs, root = self.open()
        if self.kind != "s3":
            fs.makedirs(posixpath.dirname(f"{root}/{name}"), exist_ok=True)
        fs.pipe_file(f"{root}/{name}", data)
        return self / name

    def remove(self, name):
        fs, root = self.open()
        fs.rm_file(f"{root}/{name}")


def frame(ids, day="a"):
    return pd.DataFrame({"id": list(ids), "day": day})


def csv_bytes(ids, day="a"):
    return frame(ids, day).to_csv(index=False).encode()


def ids(source, format=None):
    """The column `id` of an output, in order."""
    values = fm.from_dfs(source, format).val
    return values["id"].tolist() if len(values) else []


def output(name, **options):
    return fm.make_output_format(name, **options)
