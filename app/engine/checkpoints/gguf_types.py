"""The types of GGUF's tensors, including those that the gguf package does not have."""

import enum

from gguf import GGML_QUANT_SIZES, GGMLQuantizationType


class LaterType(enum.IntEnum):
    Q2_0 = 42
    PQ2_0 = 142  # this and the next are from PrismML's fork of llama.cpp
    PTQ1_0 = 143


Kind = GGMLQuantizationType | LaterType

# The weights and the bytes of a block.
BLOCK_SIZES: dict[Kind, tuple[int, int]] = {
    LaterType.Q2_0: (64, 18),
    LaterType.PQ2_0: (128, 34),
    LaterType.PTQ1_0: (128, 28),
}
BLOCK_SIZES.update(GGML_QUANT_SIZES.items())
KINDS = {kind.value: kind for kind in BLOCK_SIZES}

# Only for the message that refuses them: types that llama.cpp has dropped or just added, and those of forks.
OTHER_NAMES = {
    31: "Q4_0_4_4",
    32: "Q4_0_4_8",
    33: "Q4_0_8_8",
    36: "I2_S",
    43: "F8_E4M3",
    133: "Q6_0",
    134: "IQ1_BN",
    135: "IQ2_BN",
    137: "IQ2_K",
    138: "IQ3_K",
    139: "IQ4_K",
    140: "IQ5_K",
    141: "IQ6_K",
    144: "IQ4_KS",
    145: "IQ2_KS",
    146: "IQ4_KSS",
    152: "IQ5_KS",
    153: "IQ2_KT",
    154: "IQ3_KT",
    155: "IQ4_KT",
    156: "IQ3_KS",
    157: "IQ2_KL",
}
