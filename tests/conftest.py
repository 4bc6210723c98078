from pathlib import Path

import pytest

import framemr as fm

pytest_plugins = ["tests.servers"]

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
LOCAL_BACKENDS = {
    "serial": {"backend": "serial"},
    "threads": {"backend": "local", "executor": "threads", "workers": 2},
    "processes": {"backend": "local", "executor": "processes", "workers": 2},
}


@pytest.fixture(params=list(LOCAL_BACKENDS))
def backend(request):
    """Runs the test under each backend, and gives its name."""
    with fm.options(**LOCAL_BACKENDS[request.param]):
        yield request.param


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the public test files are not in ../shared/corpus")
    return CORPUS
