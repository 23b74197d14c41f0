"""Arithmetic version 1 in plain NumPy, as docs/arithmetic.md states it. Every kernel must match it exactly.

Only elementwise float32 operations and integer sums are used, which are the same on every CPU.
"""

import numpy as np

from app.engine.kernels.buffers import Choice, Expert
from tests.support import factored_reference

F = np.float32
LARGEST, NEGLIGIBLE = F(2**40), F(2**-60)


def pad(x, step=32):
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % step)])


def without_nan(x):
    return np.where(np.isnan(x), F(0), x)


def settle(x):
    return np.clip(without_nan(x), -LARGEST, LARGEST)


def ordered_sum(terms):
    """From zero, along the first axis."""
    total = np.zeros_like(terms[0])
    for term in terms:
        total = total + term
    return total


def lane_sum(x):
    """Along the last axis: sixteen running sums, then folded in halves."""
    x = pad(x, 16)
    lanes = ordered_sum(np.moveaxis(x.reshape(*x.shape[:-1], -1, 16), -2, 0))
    for half in (8, 4, 2, 1):
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0]


def exp(x):
    x = np.clip(without_nan(x), F(-60), F(60))
    n = np.rint(x * F(1.44269504)) + F(0)
    r = (x - n * F(0.693145751953125)) - n * F(1.42860682e-6)
    series = F(1) / F(720)
    for divisor in (120, 24, 6, 2, 1, 1):
        series = series * r + F(1) / F(divisor)
    return np.ldexp(series, n.astype(np.int32))


def to_codes(x, limit):
    """Integer codes and their scale, along the last axis."""
    peak = np.abs(x).max(-1, keepdims=True)
    tiny = peak < NEGLIGIBLE
    inverse = np.where(tiny, F(0), F(limit) / np.where(tiny, F(1), peak))
    return np.rint(x * inverse).astype(np.int64), np.where(tiny, F(0), peak / F(limit))[..., 0]


def quantize(x):
    return to_codes(pad(x).reshape(len(x), -1, 32), 127)


def normalize(x, weight, epsilon):
    inverse = F(1) / np.sqrt(lane_sum(x * x) / F(x.shape[1]) + F(epsilon))
    return settle(x * inverse[:, None] * weight)


def value_table(form):
    if form.table:
        return np.array(form.table)
    return np.arange(2**form.bits) - (
        0 if form.scaling == "offsets" else 1 if form.bits == 2 else 2 ** (form.bits - 1)
    )


def unpack(matrix):
    """Integer weights [row, group, column], with scales and offsets [row, group], from the stored bytes."""
    form, groups = matrix.form, -(-matrix.columns // 32)
    bits, scale_bytes = form.bits, {"powers": 32, "wide": 0}.get(form.scaling, 64)
    tiles, size = matrix.data.reshape(-(-matrix.rows // 32), -1), scale_bytes + 128 * bits
    spans = np.arange(groups) // (form.span or groups)
    starts = np.arange(groups) * size + (spans + 1) * 128 * bool(form.span)
    stored = np.ascontiguousarray(tiles[:, starts[:, None] + np.arange(size)])
    headers = np.ascontiguousarray(
        tiles[:, (spans * ((form.span or 0) * size + 128))[:, None] + np.arange(128)]
    )
    own = stored[:, :, :scale_bytes].copy()
    planes = stored[:, :, scale_bytes:].reshape(-1, groups, bits, 32, 4).astype(np.int64)
    quads = []
    for quad in range(8):
        if bits in (2, 8):
            code = planes[:, :, quad] if bits == 8 else planes[:, :, quad // 4] >> 2 * (quad % 4) & 3
        else:
            code = planes[:, :, quad // 2] >> 4 * (quad % 2) & 15
        if bits == 5:
            code = code | (planes[:, :, 4] >> quad & 1) << 4
        if bits == 6:
            code = code | (planes[:, :, 4 + quad // 4] >> 2 * (quad % 4) & 3) << 4
        quads.append(code)
    codes = np.concatenate(quads, axis=-1).transpose(0, 2, 1, 3).reshape(-1, groups, 32)
    offsets = None
    if form.scaling == "powers":
        scales = (own.astype(np.uint32) << 23).view(F) * F(0.5)
    elif form.scaling == "wide":
        scales = headers.view(F)
    elif form.scaling == "offsets":
        scales, offsets = np.split(headers.view("<f2").astype(F) * own.view(np.int8).astype(F), 2, -1)
    elif form.scaling == "sixteens":
        scales = headers.view(F)[:, :, None] * own.view(np.int8).astype(F).reshape(-1, groups, 2, 32)
        scales, codes = scales.reshape(-1, 2 * groups, 32), codes.reshape(-1, 2 * groups, 16)
    else:
        scales = own.view("<f2").astype(F)
    by_row = [a if a is None else a.transpose(0, 2, 1).reshape(codes.shape[:2]) for a in (scales, offsets)]
    return value_table(form)[codes], *by_row


def butterflies(x, size):
    for apart in 2 ** np.arange(size.bit_length() - 1):
        a, b = np.moveaxis(x.reshape(len(x), -1, 2, apart), 2, 0)
        x = np.stack([a + b, a - b], 2).reshape(len(x), -1)
    return x


def signed_factors(how):
    signs = np.unpackbits(np.frombuffer(how.signs, np.uint8), bitorder="little")
    return (1 - 2 * signs.astype(F)) * F(1 / np.sqrt(how.size))


def transform(how, quantized):
    x = (quantized[0].astype(F) * quantized[1][..., None])[:, list(how.order) or slice(None)]
    return quantize(settle(butterflies(x.reshape(len(x), -1) * signed_factors(how), how.size)))


def product(matrix, quantized):
    if matrix.form.hadamard:
        quantized = transform(matrix.form.hadamard, quantized)
    if matrix.form.is_factored:
        terms = factored_reference.terms(matrix, quantized)
        return ordered_sum(terms) + matrix.bias.values if matrix.bias else ordered_sum(terms)
    (weights, weight_scales, offsets), (codes, scales) = unpack(matrix), quantized
    scales = scales.repeat(32 // weights.shape[-1], axis=1).T[:, :, None]
    codes = codes.reshape(len(codes), *weights.shape[1:])
    terms = np.einsum("ogk,rgk->gro", weights, codes).astype(F) * (weight_scales.T[:, None, :] * scales)
    if offsets is not None:
        terms = terms + offsets.T[:, None, :] * ((-codes.sum(-1)).T.astype(F)[:, :, None] * scales)
    return ordered_sum(terms) + matrix.bias.values if matrix.bias else ordered_sum(terms)


def multiply(matrix, quantized, factor=1, onto=None):
    result = product(matrix, quantized)[:, : matrix.rows] * F(factor)
    return settle(result if onto is None else onto + result)


def embed(matrix, tokens, factor=1):
    weights, scales, offsets = (
        factored_reference.by_halves(matrix) if matrix.form.is_factored else unpack(matrix)
    )
    rows = weights[tokens].astype(F) * scales[tokens][:, :, None]
    rows = rows if offsets is None else rows - offsets[tokens][:, :, None]
    rows, how = settle((rows * F(factor)).reshape(len(tokens), -1)[:, : matrix.columns]), matrix.form.hadamard
    return settle(butterflies(rows, how.size) * signed_factors(how)) if how else rows


def silu(x):
    return x / (F(1) + exp(-x))


def sigmoid(x):
    return F(1) / (F(1) + exp(-x))


def gelu(x):
    return x / (F(1) + exp(-(x * (x * x * F(0.0713548163) + F(1.59576912)))))


def soft_cap(x, cap):
    power = exp(x * (F(2) / F(cap)))
    return settle((power - F(1)) / (power + F(1)) * F(cap))


def squared_relu(x):
    return np.where(x > 0, x, F(0)) * np.where(x > 0, x, F(0))


def rotate(x, rotations, factor):
    """x is [position, head, size]."""
    cosine, sine = np.split(rotations[: len(x), None], 2, -1)
    first, second, rest = np.split(x, [cosine.shape[-1], rotations.shape[-1]], -1)
    turned = [first * cosine - second * sine, second * cosine + first * sine]
    return settle(np.concatenate([*turned, rest], -1) * F(factor))


def attend(queries, keys, values, rotations, scale, window=None, sinks=None, selected=None):
    """Each is [position, head, size], from position 0."""
    queries = rotate(queries, rotations, scale)
    keys, key_scales = to_codes(rotate(keys, rotations, 1), 32767)
    values, value_scales = to_codes(values, 32767)
    result = np.empty((*queries.shape[:2], values.shape[-1]), F)
    for position, head in np.ndindex(queries.shape[:2]):
        first = max(0, position + 1 - window) if window else 0
        seen = np.s_[first : position + 1, head // (queries.shape[1] // keys.shape[1])]
        scores = ordered_sum(keys[seen].T.astype(F) * queries[position, head][:, None]) * key_scales[seen]
        is_seen = np.ones(len(scores), bool) if selected is None else selected[position, : position + 1] > 0
        peak = scores[is_seen].max() if sinks is None else max(scores.max(), sinks[head])
        weights = np.where(is_seen, exp(scores - peak), F(0))
        total = lane_sum(np.pad(weights, (first, 0))) + (F(0) if sinks is None else exp(sinks[head] - peak))
        weighted = ordered_sum(values[seen].astype(F) * (weights * value_scales[seen])[:, None])
        result[position, head] = settle(weighted / total)
    return result.reshape(len(result), -1)


def softplus(x):
    small = exp(-np.abs(x))
    z, series = small / (F(2) + small), F(0)
    for n in range(15, 0, -2):
        series = series * (z * z) + F(1) / F(n)
    return np.where(x > 0, x, F(0)) + F(2) * z * series


def recur(heads, x, strengths, steps, filters, rates, biases):
    """A gated delta layer, from position 0. x is [position, channel], and the next two [position, head]."""
    earlier = np.pad(x, ((heads.taps - 1, 0), (0, 0)))
    x = silu(settle(ordered_sum([earlier[tap : tap + len(x)] * filters[tap] for tap in range(heads.taps)])))
    queries, keys, values = np.split(x, heads.key_count * heads.key_size * np.array([1, 2]), axis=1)
    numbers = np.arange(heads.value_count)
    key_heads = (
        numbers % heads.key_count if heads.tiled else numbers // (heads.value_count // heads.key_count)
    )

    def unit(part, factor):
        part = part.reshape(len(x), -1, heads.key_size)[:, key_heads]
        return part * (F(1) / np.sqrt(lane_sum(part * part) + F(1e-6)) * factor)[..., None]

    queries, keys = unit(queries, F(1) / np.sqrt(F(heads.key_size))), unit(keys, F(1))
    decays = exp(-np.abs(settle(rates * softplus(settle(steps + biases)))))
    state, results = np.zeros((heads.key_size, heads.value_count, heads.value_size), F), []
    for query, key, value, decay, strength in zip(
        queries, keys, values, decays, sigmoid(strengths), strict=True
    ):
        recalled = ordered_sum(state * key.T[..., None]) * decay[:, None]
        change = settle((value.reshape(recalled.shape) - recalled) * strength[:, None])
        state = state * decay[:, None] + change * key.T[..., None]
        results.append(settle(ordered_sum(state * query.T[..., None])).ravel())
    return np.array(results)


def best(ranks, count):
    return np.argsort(-ranks, axis=-1, kind="stable")[..., :count]


def route(router, x, per_row, how=Choice(), bias=None, correction=None, scales=None):  # noqa: B008
    ranks = settle(lane_sum(x[:, None, :] * router))
    ranks = ranks if bias is None else settle(ranks + bias)
    if how.sigmoid:
        scores = sigmoid(ranks)
        ranks = scores if correction is None else settle(scores + correction)
        if how.kept_groups < how.groups:
            grouped = ranks.reshape(len(x), how.groups, -1).copy()
            merits = np.take_along_axis(grouped, best(grouped, 2), -1)
            losers = best(merits[..., 0] + merits[..., 1], how.groups)[:, how.kept_groups :]
            grouped[np.arange(len(x))[:, None], losers] = -np.inf
            ranks = grouped.reshape(len(x), -1)
    else:
        scores = exp(ranks - ranks.max(1, keepdims=True))
    chosen = best(ranks, per_row)
    gates = np.take_along_axis(scores, chosen, 1)
    total = (
        ordered_sum(gates.T)
        if how.normalized
        else np.ones(len(x), F)
        if how.sigmoid
        else ordered_sum(scores.T)
    )
    gates = gates / total[:, None] * F(how.factor)
    return chosen, gates if scales is None else settle(gates * scales[0, chosen])


def gated(expert, gate, up):
    if expert.gelu:
        return settle(gelu(settle(gate)) * up)
    if not (limit := F(expert.limit)):
        return settle(silu(gate) * up)
    gate = np.minimum(settle(gate), limit)
    up = np.clip(without_nan(up), -limit, limit)
    return settle(gate / (F(1) + exp(-(gate * F(expert.steepness)))) * (up + F(1)))


def expert_totals(experts, quantized, chosen, gates):
    """Experts that `experts` lacks add nothing."""
    totals = np.zeros((len(chosen), quantized[0].shape[1] * 32), np.int64)
    for index, expert in experts.items():
        gate, up = without_nan(product(expert.gate, quantized)), product(expert.up, quantized)
        output = product(expert.down, quantize(gated(expert, gate, up)))
        for row, slot in zip(*np.nonzero(chosen == index), strict=True):
            term = np.clip(without_nan(output[row] * gates[row, slot]), F(-(2**24)), F(2**24))
            totals[row] += np.rint(term * F(2**24)).astype(np.int64)
    return totals


def add_totals(x, totals, factor):
    return settle(x + totals[:, : x.shape[1]].astype(F) * F(2**-24) * F(factor))


def inverse_or_zero(x):
    tiny = np.abs(x) < NEGLIGIBLE
    return np.where(tiny, F(0), F(1) / np.where(tiny, F(1), x))


def snap(x, form):
    table = value_table(form).astype(F)
    if form.bits == 4:
        return table[np.searchsorted((table[:-1] + table[1:]) / 2, x)]
    return np.rint(np.clip(x, table[0], table[-1])) + F(0)


def pack(weights, form):
    """The same first two arrays as `unpack` gives, for the rows that are not padding."""
    x = settle(pad(weights)).reshape(len(weights), -1, 32)
    extreme = np.take_along_axis(x, np.abs(x).argmax(-1)[..., None], -1)[..., 0] + F(0)
    top = np.abs(extreme) / F(127)
    if form.bits != 8:
        table, top, best_gain = value_table(form).astype(F), np.zeros_like(top), np.zeros_like(top)
        for trial in range(16):
            beyond = F(trial // 2 - 4) * F(1.25 if form.bits == 4 else 0.375)
            target = table[-1] + beyond if trial % 2 else table[0] - beyond
            values = snap(x * (inverse_or_zero(extreme) * target)[..., None], form)
            cross, squares = (ordered_sum(np.moveaxis(values * y, -1, 0)) for y in (x, values))
            scale = cross * inverse_or_zero(squares)
            better = scale * cross > best_gain
            top, best_gain = np.where(better, scale, top), np.where(better, scale * cross, best_gain)
    scales = np.clip(top, F(-65504), F(65504)).astype(np.float16).astype(F)
    return snap(x * inverse_or_zero(scales)[..., None], form).astype(np.int64), scales


def forward(config, weights, experts, rotations, tokens):
    """A whole model of Granite or Llama. `experts` has the routed ones, numbered through all layers."""
    shape, epsilon = config.shape(), config.rms_norm_eps
    residual = getattr(config, "residual_multiplier", 1)

    def norm(x, name):
        return normalize(x, weights.floats(f"{name}.weight").values[0, : shape.width], epsilon)

    x = embed(weights.matrix("model.embed_tokens.weight"), tokens, getattr(config, "embedding_multiplier", 1))
    for layer in range(shape.layers):
        prefix = f"model.layers.{layer}"
        normed = quantize(norm(x, f"{prefix}.input_layernorm"))
        *qkv, output = (weights.matrix(f"{prefix}.self_attn.{part}_proj.weight") for part in "qkvo")
        heads = (multiply(matrix, normed).reshape(len(x), -1, shape.heads[0].size) for matrix in qkv)
        x = multiply(output, quantize(attend(*heads, rotations, shape.heads[0].scale)), residual, x)
        normed = norm(x, f"{prefix}.post_attention_layernorm")
        if shape.experts:
            router = weights.floats(f"{prefix}.block_sparse_moe.router.weight").values[:, : shape.width]
            chosen, gates = route(router, normed, shape.experts_per_row)
            table = {index: experts[layer * shape.experts + index] for index in range(shape.experts)}
        else:
            chosen, gates = np.zeros((len(x), 1), int), np.ones((len(x), 1), F)
            table = {
                0: Expert(
                    *(weights.matrix(f"{prefix}.mlp.{part}_proj.weight") for part in ("gate", "up", "down"))
                )
            }
        x = add_totals(x, expert_totals(table, quantize(normed), chosen, gates), residual)
    head = weights.matrix("model.embed_tokens.weight" if config.tie_word_embeddings else "lm_head.weight")
    return multiply(head, quantize(norm(x, "model.norm")), 1 / getattr(config, "logits_scaling", 1))
