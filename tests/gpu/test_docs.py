"""The manual's samples that need a card."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "docs"))

from manual import pages_with, run_page

torch = pytest.importorskip("torch", reason="needs torch for CUDA")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")


@pytest.mark.parametrize("page", pages_with("python gpu"), ids=lambda page: page.name)
def test_samples(page, tmp_path):
    run_page(page, "python gpu", sys.executable, tmp_path)
