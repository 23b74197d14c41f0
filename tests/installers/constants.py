"""What the checks of the installers share."""

from pathlib import Path

from tests.support.real_models import PINNED

CHECKOUT = Path(__file__).parents[2]
ROOT = PINNED[0].roots["q8"]  # Granite's
GREEDY = ("--raw", "--prompt", "The secret ingredient is", "--max-tokens", 24, "--temperature", 0)
NOTICES = (
    *("GNU LESSER", "Arvid Norberg", "Thomas Bernard", "numpy", "python 3", "chardet", "llguidance"),
    *("mammoth", "PDFium", "tenacity", "xxhash", "STIX", "vulkan 1", "Khronos"),
)
