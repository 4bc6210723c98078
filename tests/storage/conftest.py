import os

import pytest

import framemr as fm
from tests.storage.places import Place
from tests.storage.victims import warm_process


@pytest.fixture(autouse=True)
def _serial():
    with fm.options(backend="serial"):
        yield


@pytest.fixture(params=["local", "s3", "hdfs"])
def place(request, tmp_path):
    """An unused folder on each kind of storage, with the options to reach it in force."""
    if request.param == "local":
        place = Place("local", str(tmp_path / "place"), {})
    else:
        remote = request.getfixturevalue(request.param)
        place = Place(request.param, remote.url, remote.storage_options)
    with fm.options(storage_options=place.storage_options):
        yield place


@pytest.fixture(scope="session")
def victims():
    if not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    with warm_process() as victims:
        yield victims
