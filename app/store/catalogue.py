"""The models that Potluck knows by name. Each root was made by packing that revision.

A listing without roots has not been run with its real weights. Its sizes follow from its architecture.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Listing:
    name: str  # also its id on the Hugging Face hub
    revision: str
    licence: str
    download_bytes: int
    pack_bytes: int  # in the first precision
    roots: dict[str, str]  # by precision; the first is what `potluck add` makes unasked
    is_ternary: bool = False

    @property
    def ram_bytes(self) -> int:
        """For all of its PCs together, with room for caches and for shares that do not divide evenly."""
        return round(self.pack_bytes * 115 // 100, -7)


def _untested(
    name: str, licence: str, download_gb: float, pack_gb: float, is_ternary: bool = False
) -> Listing:
    return Listing(name, "main", licence, round(download_gb * 1e9), round(pack_gb * 1e9), {}, is_ternary)


CATALOGUE = (
    Listing(
        "ibm-granite/granite-3.1-1b-a400m-instruct",
        "0da7a48b0276d500ce5922fd2b33944091fc6c09",
        "Apache-2.0",
        2_669_283_096,
        1_423_000_000,
        {
            "q8": "6c08e6557271b4b3985ebac67136cea239079e06ee0fce5d2ad2294206da38d9",
            "q4": "c7612abc47578040934a5fe9da92323d9f53caee086f340b8da1b528f3f28560",
        },
    ),
    Listing(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "12fd25f77366fa6b3b4b768ec3050bf629380bac",
        "Apache-2.0",
        269_060_552,
        145_000_000,
        {
            "q8": "ea30a98c783eec41aa5a18dfcbcc580aba8e9d71d70754fa60e44153e4144954",
            "q4": "13b74da61b90be447150c90a67c83efdc16e926b5ab484bae98b09e0b5aca67b",
        },
    ),
    Listing(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        "a10cc1512eabd3dde888204e902eca88bddb4951",
        "Apache-2.0",
        723_674_912,
        387_000_000,
        {
            "q8": "11a24f2798886a18fd87acc08431b43de5860f731802fc5ed1148dbac053ab5c",
            "q4": "5e0e09ada5c40e2687195a1bae2769891134a0c80958b71a5bb6116437189d22",
        },
    ),
    Listing(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "31b70e2e869a7173562077fd711b654946d38674",
        "Apache-2.0",
        3_422_777_952,
        1_821_000_000,
        {
            "q8": "10195a2d6ae8b917afb083ade9f8d5b1d3acbaa4a7e87f2e7d2dc8a391edf4b4",
            "q4": "3dcea433727949ab49c28c19c726ad1ad8fadea606cda089b9ace8f31484f023",
        },
    ),
    _untested("microsoft/bitnet-b1.58-2B-4T", "MIT", 1.18, 0.8, is_ternary=True),
    _untested("tiiuae/Falcon-E-3B-Instruct", "Falcon-LLM", 1.0, 0.83, is_ternary=True),
    _untested("Qwen/Qwen3-4B", "Apache-2.0", 8.04, 2.64),
    _untested("tiiuae/Falcon3-10B-Instruct-1.58bit", "Falcon-LLM", 3.99, 2.95, is_ternary=True),
    _untested("allenai/OLMoE-1B-7B-0125-Instruct", "Apache-2.0", 13.8, 3.99),
    _untested("openai/gpt-oss-20b", "Apache-2.0", 13.8, 11.5),
    _untested("Qwen/Qwen3-30B-A3B-Instruct-2507", "Apache-2.0", 61.1, 17.4),
    _untested("Qwen/Qwen3.5-35B-A3B", "Apache-2.0", 71.9, 19.9),
    _untested("mistralai/Mixtral-8x7B-Instruct-v0.1", "Apache-2.0", 93.4, 26.5),
    _untested("zai-org/GLM-4.5-Air", "MIT", 221, 61.1),
    _untested("openai/gpt-oss-120b", "Apache-2.0", 65.3, 62.6),
    _untested("Qwen/Qwen3-235B-A22B-Instruct-2507", "Apache-2.0", 470, 134),
    _untested("deepseek-ai/DeepSeek-V3.1", "MIT", 689, 380),
)
STARTER = CATALOGUE[0].name


def listing_named(name: str) -> Listing | None:
    return next((listing for listing in CATALOGUE if listing.name.casefold() == name.casefold()), None)


def listing_of(root: str) -> Listing | None:
    return next((listing for listing in CATALOGUE if root in listing.roots.values()), None)
