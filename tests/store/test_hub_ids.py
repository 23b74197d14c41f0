"""Hub ids and addresses, as people type and paste them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import PotluckError
from app.messages.hub import HubCode
from app.store.hub_ids import hub_id
from app.store.model_files import choose_gguf

PAGE = "https://huggingface.co/a/b"
SPELLINGS = {
    "a/b": [
        *("a/b", " a/b/\n", '"a/b"', "`a/b`", "\u201ca/b\u201d", "**a/b**", "a/b.", "\u200ba/b", "a/b@main"),
        *("hf://a/b", "HF://models/a/b", "hf://a/b/config.json", "hf.co/a/b", "hf.co/a/b:latest"),
        *(
            f"<{PAGE}>",
            f"({PAGE})",
            f"'{PAGE}'",
            f"{PAGE},",
            f"{PAGE}).",
            f"Try {PAGE}, it is good!",
            f"{PAGE}。",
        ),
        *(
            "HTTPS://HuggingFace.co/a/b",
            "http://www.huggingface.co/a/b/",
            "www.hf.co/a/b",
            "huggingface.co//a/b",
        ),
        *(f"[this one]({PAGE})", f"[hf.co/c/d]({PAGE})", f'[a/b]({PAGE} "title")', f"<{PAGE}|a/b>"),
        *(f"{PAGE}/tree/main", f"{PAGE}/blob/main/README.md", f"{PAGE}/discussions/3", f"{PAGE}#usage"),
        *(f"{PAGE}?library=transformers", f"{PAGE}?show_file_info=model.safetensors"),
        *(f"git clone {PAGE}.git", "git@hf.co:a/b", "hf download a/b", 'vllm serve "a/b"'),
    ],
    "a/b:Q4_K_M": [
        *("a/b:Q4_K_M", "hf.co/a/b:Q4_K_M", "hf.co/a/b:Q4_K_M.", "hf://a/b:Q4_K_M", f"{PAGE}%3AQ4_K_M"),
        *(
            "ollama run hf.co/a/b:Q4_K_M",
            "$ ollama pull huggingface.co/a/b:Q4_K_M",
            "llama-server -hf a/b:Q4_K_M --jinja",
        ),
    ],
    "a/b:b-Q8_0.gguf": [
        *(
            f"{PAGE}?show_file_info=b-Q8_0.gguf",
            f"{PAGE}/tree/main?local-app=x&show_file_info=b-Q8_0.gguf#top",
        ),
        *(
            f"{PAGE}/blob/main/b-Q8_0.gguf",
            f"wget {PAGE}/resolve/main/b-Q8_0.gguf?download=true",
            "hf://a/b/b-Q8_0.gguf",
            "llama-cli --hf-repo a/b --hf-file b-Q8_0.gguf -p Hello",
            "llama-server -hff 'b-Q8_0.gguf' -hf a/b",
            "hf download a/b b-Q8_0.gguf",
        ),
    ],
    "a/b:Q8_0/my b+(1).gguf": [
        f"{PAGE}/blob/main/Q8_0/my%20b+(1).gguf",
        f"{PAGE}?show_file_info=Q8_0%2Fmy+b%2B%281%29.gguf",
    ],
    "a/b:Q8_0/": [f"{PAGE}/tree/main/Q8_0", f"{PAGE}/blob/main/Q8_0/README.md", "hf://a/b/Q8_0"],
    "a/b@v1.0": [
        f"{PAGE}/tree/v1.0",
        f"{PAGE}/commit/v1.0",
        f"{PAGE}/blob/v1.0/config.json",
        "hf://a/b@v1.0",
    ],
    "a/b@refs/pr/3:b.gguf": [
        *(
            f"{PAGE}/resolve/refs%2Fpr%2F3/b.gguf",
            f"{PAGE}/blob/refs/pr/3/b.gguf",
            "hf://a/b@refs/pr/3/b.gguf",
        ),
    ],
    "a/b@exl%2F4bit": [f"{PAGE}/tree/exl%2F4bit"],
    "Qwen/Qwen3.5-35B-A3B": ["https://HF.co/Qwen/Qwen3.5-35B-A3B."],
    None: [
        *("", "a", "a/b/c", "/a/b", "./b", "../b", "a/../b", "a/b c", "a--b/c", "C:\\a\\b", "ollama run a/b"),
        *(
            "https://example.test/a/b",
            f"https://example.test/?to={PAGE}",
            "https://huggingface.co.example.test/a/b",
        ),
        *(
            "/data/hf.co/a/b",
            "https://huggingface.co/a",
            "hf.co/datasets/a/b",
            "hf://spaces/a/b",
            "hf.co/docs/hub",
        ),
        *(
            f"{PAGE} or hf.co/c/d",
            f"{PAGE}/blob/main/%2E%2E/x.gguf",
            f"{PAGE}/tree/%2E%2E",
            "a/b:x\0y",
            "a/" + "b" * 5000,
        ),
    ],
}


@pytest.mark.parametrize("expected", SPELLINGS)
def test_every_spelling_gives_the_same_id(expected):
    assert {text: hub_id(text) for text in SPELLINGS[expected]} == dict.fromkeys(
        SPELLINGS[expected], expected
    )
    assert not expected or hub_id(expected) == expected


@pytest.mark.slow
@given(
    st.lists(
        st.sampled_from([PAGE, "hf://", "a/b", "/tree/", "/blob/", "x.gguf", "%2F", "refs/pr", *"/:@?#%. [("])
        | st.text(max_size=2)
    )
)
def test_an_id_that_is_read_again_stays_the_same(pieces):
    """The window reads what was typed, and the node reads the result."""
    once = hub_id("".join(pieces))
    assert once is None or hub_id(once) == once


NAMES = [
    *(
        "mmproj-Q8_0.gguf",
        "b.mmproj-f16.gguf",
        "imatrix.gguf",
        "b.imatrix.gguf",
        "mtp-b-Q8_0.gguf",
        "b-lora-f16.gguf",
    ),
    *(
        "long-b-Q8_0.gguf",
        "b-imatrix-IQ4_XS.gguf",
        "big/b-F16-00002-of-00002.gguf",
        "big/b-F16-00001-of-00002.gguf",
    ),
]


@pytest.mark.parametrize(
    ("wanted", "result"),
    [
        ("q8_0", "long-b-Q8_0.gguf"),
        ("LONG-B-Q8_0.GGUF", "long-b-Q8_0.gguf"),
        ("IQ4_XS", "b-imatrix-IQ4_XS.gguf"),
        ("F16", "big/b-F16-00001-of-00002.gguf"),
        ("big/", "big/b-F16-00001-of-00002.gguf"),
        (
            "",
            HubCode.NO_SUCH_QUANTISATION(
                repository="a/b", wanted="Q4_K_M", choices=["F16", "IQ4_XS", "Q8_0"]
            ),
        ),
        ("mmproj-Q8_0.gguf", HubCode.AUXILIARY_FILE(name="mmproj-Q8_0.gguf")),
        ("original/", HubCode.NO_GGUF_IN_FOLDER(repository="a/b", folder="original/")),
    ],
)
def test_files_that_only_accompany_a_model_are_not_chosen(wanted, result):
    try:
        chosen = choose_gguf("a/b", NAMES, wanted)
    except PotluckError as error:
        chosen = error.message
    assert chosen == result
