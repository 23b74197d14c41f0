/* Builds the kernel set named KERNEL_SET from the primitives that vector.h lists. */
#include "scalars.h"

#include "matmul.h"
#include "rowwise.h"

#include "attention.h"
#include "packing.h"

const kernel_set KERNEL_SET = {
    .normalize = normalize,
    .quantize = quantize,
    .exponentiate = exponentiate,
    .multiply = multiply,
    .score_experts = score_experts,
    .expand = expand,
    .contract = contract,
    .add_totals = add_totals,
    .remember = remember,
    .attend = attend,
    .embed = embed,
    .pack_tile = pack_tile,
    .read_through = read_through,
};
