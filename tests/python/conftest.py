import importlib
import os

import pytest


@pytest.fixture(scope="session")
def require():
    """Imports a framework. A missing one skips the test, but fails in CI."""
    return importlib.import_module if os.environ.get("CI") == "true" else pytest.importorskip
