"""Arithmetic version 1 in plain NumPy, as docs/arithmetic.md states it. Every kernel must match it exactly.

Only elementwise float32 operations and integer sums are used, which are the same on every CPU.
"""

import numpy as np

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
    return np.array(form.table) if form.bits == 4 else np.arange(2**form.bits) - 2 ** (form.bits - 1)


def unpack(matrix):
    """Integer weights [row, group, 32] and their scales [row, group], from the stored bytes."""
    bits, groups = matrix.form.bits, -(-matrix.columns // 32)
    stored = matrix.data.reshape(-1, groups, 64 + 128 * bits)
    scales = stored[:, :, :64].copy().view("<f2").astype(F)
    planes = stored[:, :, 64:].reshape(-1, groups, bits, 32, 4).astype(np.int64)
    quads = []
    for quad in range(8):
        code = planes[:, :, quad] if bits == 8 else planes[:, :, quad // 2] >> 4 * (quad % 2) & 15
        if bits == 5:
            code = code | (planes[:, :, 4] >> quad & 1) << 4
        if bits == 6:
            code = code | (planes[:, :, 4 + quad // 4] >> 2 * (quad % 4) & 3) << 4
        quads.append(code)
    codes = np.concatenate(quads, axis=-1).transpose(0, 2, 1, 3).reshape(-1, groups, 32)
    return value_table(matrix.form)[codes], scales.transpose(0, 2, 1).reshape(-1, groups)


def product(matrix, quantized):
    (weights, weight_scales), (codes, scales) = unpack(matrix), quantized
    dots = np.einsum("ogk,rgk->gro", weights, codes).astype(F)
    return ordered_sum(dots * (weight_scales.T[:, None, :] * scales.T[:, :, None]))


def multiply(matrix, quantized, factor=1, onto=None):
    result = product(matrix, quantized)[:, : matrix.rows] * F(factor)
    return settle(result if onto is None else onto + result)


def embed(matrix, tokens, factor=1):
    weights, scales = unpack(matrix)
    rows = weights[tokens].astype(F) * scales[tokens][:, :, None] * F(factor)
    return settle(rows.reshape(len(tokens), -1)[:, : matrix.columns])


def rotate(x, rotations, factor):
    """x is [position, head, size]."""
    (first, second), (cosine, sine) = np.split(x, 2, -1), np.split(rotations[: len(x), None], 2, -1)
    return settle(
        np.concatenate([first * cosine - second * sine, second * cosine + first * sine], -1) * F(factor)
    )


def attend(queries, keys, values, rotations, scale):
    """Each is [position, head, size], from position 0."""
    queries = rotate(queries, rotations, scale)
    keys, key_scales = to_codes(rotate(keys, rotations, 1), 32767)
    values, value_scales = to_codes(values, 32767)
    result = np.empty_like(queries)
    for position, head in np.ndindex(queries.shape[:2]):
        seen = np.s_[: position + 1, head // (queries.shape[1] // keys.shape[1])]
        scores = ordered_sum(keys[seen].T.astype(F) * queries[position, head][:, None]) * key_scales[seen]
        weights = exp(scores - scores.max())
        weighted = ordered_sum(values[seen].astype(F) * (weights * value_scales[seen])[:, None])
        result[position, head] = settle(weighted / lane_sum(weights))
    return result.reshape(len(result), -1)


def route(router, x, per_row):
    logits = settle(lane_sum(x[:, None, :] * router))
    chosen = np.argsort(-logits, axis=1, kind="stable")[:, :per_row]
    best = np.take_along_axis(logits, chosen, 1)
    weights = exp(best - best[:, :1])
    return chosen, weights / ordered_sum(weights.T)[:, None]


def expert_totals(experts, quantized, chosen, gates):
    """Experts that `experts` lacks add nothing."""
    totals = np.zeros((len(chosen), quantized[0].shape[1] * 32), np.int64)
    for index, expert in experts.items():
        gate, up = without_nan(product(expert.gate, quantized)), product(expert.up, quantized)
        output = product(expert.down, quantize(settle(gate / (F(1) + exp(-gate)) * up)))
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
    """The same two arrays as `unpack` gives, for the rows that are not padding."""
    x = settle(pad(weights)).reshape(len(weights), -1, 32)
    extreme = np.take_along_axis(x, np.abs(x).argmax(-1)[..., None], -1)[..., 0] + F(0)
    best = np.abs(extreme) / F(127)
    if form.bits != 8:
        table, best, best_gain = value_table(form).astype(F), np.zeros_like(best), np.zeros_like(best)
        for trial in range(16):
            beyond = F(trial // 2 - 4) * F(1.25 if form.bits == 4 else 0.375)
            target = table[-1] + beyond if trial % 2 else table[0] - beyond
            values = snap(x * (inverse_or_zero(extreme) * target)[..., None], form)
            cross, squares = (ordered_sum(np.moveaxis(values * y, -1, 0)) for y in (x, values))
            scale = cross * inverse_or_zero(squares)
            better = scale * cross > best_gain
            best, best_gain = np.where(better, scale, best), np.where(better, scale * cross, best_gain)
    scales = np.clip(best, F(-65504), F(65504)).astype(np.float16).astype(F)
    return snap(x * inverse_or_zero(scales)[..., None], form).astype(np.int64), scales


def forward(config, weights, experts, rotations, tokens):
    """A whole model of either family. `experts` has the routed ones, numbered through all layers."""
    shape, epsilon = config.shape(), config.rms_norm_eps
    residual = getattr(config, "residual_multiplier", 1)

    def norm(x, name):
        return normalize(x, weights.floats(f"{name}.weight").values[0, : shape.width], epsilon)

    x = embed(weights.matrix("model.embed_tokens.weight"), tokens, getattr(config, "embedding_multiplier", 1))
    for layer in range(shape.layers):
        prefix = f"model.layers.{layer}"
        normed = quantize(norm(x, f"{prefix}.input_layernorm"))
        *qkv, output = (weights.matrix(f"{prefix}.self_attn.{part}_proj.weight") for part in "qkvo")
        heads = (multiply(matrix, normed).reshape(len(x), -1, shape.heads.size) for matrix in qkv)
        x = multiply(output, quantize(attend(*heads, rotations, shape.heads.scale)), residual, x)
        normed = norm(x, f"{prefix}.post_attention_layernorm")
        if shape.experts:
            router = weights.floats(f"{prefix}.block_sparse_moe.router.weight").values[:, : shape.width]
            chosen, gates = route(router, normed, shape.experts_per_row)
            table = {index: experts[layer * shape.experts + index] for index in range(shape.experts)}
        else:
            chosen, gates = np.zeros((len(x), 1), int), np.ones((len(x), 1), F)
            table = {
                0: weights.expert(*(f"{prefix}.mlp.{part}_proj.weight" for part in ("gate", "up", "down")))
            }
        x = add_totals(x, expert_totals(table, quantize(normed), chosen, gates), residual)
    head = weights.matrix("model.embed_tokens.weight" if config.tie_word_embeddings else "lm_head.weight")
    return multiply(head, quantize(norm(x, "model.norm")), 1 / getattr(config, "logits_scaling", 1))
