// The product of packed weights with quantized activations, as docs/arithmetic.md defines it, without the bias.
// A workgroup takes one tile. Its slices compute the terms of different groups side by side, and then one
// slice for each row of activations adds them in order. `make shaders` compiles this file.
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require

// RoundingModeRTE for 32 bits, which needs the capability of the same name.
spirv_execution_mode(capabilities = [4467], 4462, 32);

const uint TILE = 32, SLICES = 8;
layout(local_size_x = TILE, local_size_y = SLICES) in;

// As in kernels.h.
const uint HALVES = 0, POWERS = 1, WIDE = 2, OFFSETS = 3, SIXTEENS = 4, SHARED = 5, SHARED_OFFSETS = 6, FACTORS = 7,
           SPLIT_FACTORS = 8, SPLIT_OFFSETS = 9, SPLIT_ODD = 10, ODD_IN_INDEXES = 11, BASE_3 = 12;

layout(constant_id = 0) const uint BITS = 4;
layout(constant_id = 1) const uint SCALING = HALVES;
layout(constant_id = 2) const uint INDEX_BITS = 0;
layout(constant_id = 3) const uint ROWS = 1; // of activations, at most: 1 or SLICES

const uint TERMS = SCALING == SIXTEENS ? 2 : 1; // of the sum, for each group
const uint DEPTH = ROWS == 1 ? 4 : 1;           // groups that a slice reads between two barriers

// These are constant too, but glslang 12 makes invalid code of a `const` with || in it. The driver folds them.
bool HAS_OFFSETS = SCALING == OFFSETS || SCALING == SHARED_OFFSETS || SCALING == SPLIT_OFFSETS;
bool HAS_HALVES = SCALING == SIXTEENS || (SCALING >= SPLIT_FACTORS && SCALING <= SPLIT_ODD);
bool HAS_TABLE = INDEX_BITS > 0 || (BITS == 4 && !HAS_OFFSETS);
// What is added to a weight as it is stored. Weights of 8 bits and those from a table are made signed instead.
int ZERO_POINT = HAS_OFFSETS || HAS_TABLE || BITS == 8 ? 0 : BITS <= 2 ? 1 : 1 << (BITS - 1);

// The parts of a tile, in words. A plane has a word for each row.
uint HEADER = SCALING < WIDE ? 0 : SCALING == BASE_3 ? 16 + 3 * TILE : SCALING < SHARED || HAS_OFFSETS ? 32 : 16;
uint OWN_SCALES = SCALING == WIDE || SCALING == SHARED || SCALING == SHARED_OFFSETS || SCALING >= ODD_IN_INDEXES ? 0
                  : SCALING == POWERS || SCALING == FACTORS || SCALING == SPLIT_ODD ? 8 : 16;
uint HIGH_INDEXES = INDEX_BITS == 11 ? 16 : INDEX_BITS > 8 ? 8 : 0;
uint PLANES = SCALING == BASE_3 ? 1 : BITS;
uint GROUP = OWN_SCALES + HIGH_INDEXES + PLANES * TILE;

layout(buffer_reference, std430, buffer_reference_align = 4) restrict readonly buffer Words { uint at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) restrict readonly buffer Format {
    int table[16];
    float unit;
    uint codebook[]; // a byte for each code
};

// `gpu_job` in mailbox.h.
struct Job {
    Words weights;
    Format form;
    uint pipeline, tiles, tile_bytes, groups, span, rows, first_block, first_result, result_stride, unused[3];
};
// `block` in kernels.h.
struct Block {
    ivec4 codes[2];
    float scale;
    int minus_sum, minus_halves, minus_negatives;
};

layout(buffer_reference, std430, buffer_reference_align = 16) restrict readonly buffer Jobs { Job at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) restrict readonly buffer Blocks { Block at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) restrict writeonly buffer Floats { float at[]; };
layout(push_constant) uniform Call {
    Jobs jobs;
    Blocks blocks;
    Floats results;
};

shared uint table[16];
shared float terms[SLICES * DEPTH * ROWS * TERMS * TILE];

// All arithmetic on floats goes through these two, so that none of it can be fused or reordered.
float times(float a, float b) { precise float rounded = a * b; return rounded; }
float plus(float a, float b) { precise float rounded = a + b; return rounded; }

#ifdef INTEGER_DOT
// OpSDot on four packed bytes, with the capabilities DotProduct and DotProductInput4x8BitPacked.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6019, 6018], id = 4450)
int packed_dot(int a, int b, spirv_literal int format);
int dot_of_bytes(int a, int b) { return packed_dot(a, b, 0); }
#else
int dot_of_bytes(int a, int b) {
    int sum = 0;
    [[unroll]] for (int bit = 0; bit < 32; bit += 8) sum += bitfieldExtract(a, bit, 8) * bitfieldExtract(b, bit, 8);
    return sum;
}
#endif

Words weights;
Format form;
uint lane; // the row of the tile

// This row's value in an array that begins at word `start`.
uint byte_at(uint start) { return bitfieldExtract(weights.at[start + lane / 4], int(lane % 4 * 8), 8); }
int signed_byte_at(uint start) { return bitfieldExtract(int(byte_at(start)), 0, 8); }
float float_at(uint start) { return uintBitsToFloat(weights.at[start + lane]); }

// Made from the bits, since a device may flush a subnormal float16 as it converts it.
float half_at(uint start) {
    uint stored = bitfieldExtract(weights.at[start + lane / 2], int(lane % 2 * 16), 16), size = stored & 0x7FFF;
    uint widened = size < 0x400 ? floatBitsToUint(times(float(size), 1.0 / 16777216)) : (size << 13) + (112 << 23);
    return uintBitsToFloat(widened | (stored & 0x8000) << 16);
}

// One row's weights in one group.
struct Unpacked {
    int quads[8];
    float scales[2], offset;
    ivec2 factors, offset_factors; // of the two halves
};

uint planes[8];
uvec2 high; // the high bytes of a codebook's indexes

// From each byte of a plane.
uint field(uint plane, uint first_bit, uint mask) { return planes[plane] >> first_bit & mask * 0x01010101; }

uint plain_quad(uint quad) {
    if (BITS == 8) return planes[quad] ^ 0x80808080;
    if (BITS == 1) return field(0, quad, 1) << 1;
    if (BITS == 2) return field(quad / 4, quad % 4 * 2, 3);
    if (BITS == 3) return quad < 6 ? field(quad / 2, quad % 2 * 3, 7) : field(quad % 2, 6, 3) | field(2, quad, 1) << 2;
    uint low = field(quad / 2, quad % 2 * 4, 15);
    return BITS == 4 ? low : low | (BITS == 5 ? field(4, quad, 1) : field(4 + quad / 4, quad % 4 * 2, 3)) << 4;
}

// The planes after the first are the header's, shifted to this group's bits.
uint base_3_quad(uint quad) {
    if (quad >= 5) return field(quad - 4, 0, 3);
    const uint powers[5] = {1, 3, 9, 27, 81};
    uint codes = 0;
    [[unroll]] for (int bit = 0; bit < 32; bit += 8) {
        int rest = bitfieldExtract(int((planes[0] >> bit) * powers[quad]), 0, 8);
        codes |= (1 - uint(rest < -42) + uint(rest > 42)) << bit;
    }
    return codes;
}

uint codebook_quad(uint quad) {
    uint pair = quad / 2, later = quad % 2, number = BITS == 3 ? quad : pair, n = number / 2, odd = number % 2;
    uint index = planes[n / 2] >> 8 * (n % 2 + 2 * odd) & 255;
    uint rest = INDEX_BITS == 11 ? high[odd] >> 3 * n : high[0] >> 4 * odd + n * (BITS == 3 ? 1 : 2);
    index = (index | rest << 8) & (1u << INDEX_BITS) - 1;
    uint one_sign = (SCALING == ODD_IN_INDEXES ? high[1] >> 7 : high[odd] >> 6 + n) & 1;
    uint signs = BITS > 1 ? field(BITS - 1, pair + 4 * later, 1) : one_sign * 0x01010101;
    return form.codebook[BITS == 3 ? index : 2 * index + later] | signs << 3;
}

uint looked_up(uint codes) {
    return table[codes & 15] | table[codes >> 8 & 15] << 8 | table[codes >> 16 & 15] << 16 | table[codes >> 24] << 24;
}

void unpack_scales(uint header, uint own, inout Unpacked w) {
    float scale = SCALING == HALVES                       ? half_at(own)
                  : SCALING == POWERS                     ? times(uintBitsToFloat(byte_at(own) << 23), 0.5)
                  : SCALING == WIDE || SCALING == SIXTEENS ? float_at(header)
                                                          : half_at(header);
    if (INDEX_BITS > 0) scale = times(scale, form.unit);
    if (SCALING == SIXTEENS) w.scales[1] = times(scale, float(signed_byte_at(own + 8)));
    if (SCALING == OFFSETS || SCALING == SIXTEENS || SCALING == FACTORS) scale = times(scale, float(signed_byte_at(own)));
    if (SCALING == ODD_IN_INDEXES) scale = times(scale, float(2 * (high[0] >> 6 | (high[1] >> 6 & 1) << 2) + 1));
    w.scales[0] = scale;
    if (HAS_OFFSETS) w.offset = half_at(header + 16);
    if (SCALING == OFFSETS) w.offset = times(w.offset, float(signed_byte_at(own + 8)));
    w.factors = w.offset_factors = ivec2(1);
    if (SCALING == SPLIT_FACTORS) w.factors = ivec2(signed_byte_at(own), signed_byte_at(own + 8));
    if (SCALING == SPLIT_ODD) w.factors = 2 * (ivec2(byte_at(own)) >> ivec2(0, 4) & 15) + 1;
    if (SCALING == SPLIT_OFFSETS) {
        ivec2 stored = ivec2(byte_at(own), byte_at(own + 8));
        w.factors = stored & 15;
        w.offset_factors = stored >> 4;
    }
}

// `tile` is the word at which the tile begins.
Unpacked unpack(uint tile, uint group, uint span) {
    uint spans = HEADER == 0 ? 0 : group / span;
    uint header = tile + spans * (span * GROUP + HEADER), own = tile + (spans + 1) * HEADER + group * GROUP;
    [[unroll]] for (uint p = 0; p < 8; p++)
        if (p < PLANES) planes[p] = weights.at[own + OWN_SCALES + HIGH_INDEXES + p * TILE + lane];
    [[unroll]] for (uint p = 0; p < 3; p++)
        if (SCALING == BASE_3) planes[1 + p] = weights.at[header + 16 + p * TILE + lane] >> 6 - group % 4 * 2;
    high = uvec2(INDEX_BITS > 8 ? byte_at(own + OWN_SCALES) : 0, INDEX_BITS == 11 ? byte_at(own + OWN_SCALES + 8) : 0);
    Unpacked w;
    unpack_scales(header, own, w);
    [[unroll]] for (uint quad = 0; quad < 8; quad++) {
        uint codes = INDEX_BITS > 0 ? codebook_quad(quad) : SCALING == BASE_3 ? base_3_quad(quad) : plain_quad(quad);
        w.quads[quad] = int(HAS_TABLE ? looked_up(codes) : codes);
    }
    return w;
}

// The second is for SIXTEENS alone. No integer here reaches 2^24, so each becomes a float exactly.
vec2 terms_of(Unpacked w, Block x) {
    ivec2 minus = HAS_HALVES ? ivec2(bitfieldExtract(x.minus_halves, 0, 16), x.minus_halves >> 16) : ivec2(x.minus_sum, 0);
    ivec2 dots = ZERO_POINT * minus;
    [[unroll]] for (uint quad = 0; quad < 8; quad++) dots[quad / 4] += dot_of_bytes(w.quads[quad], x.codes[quad / 4][quad % 4]);
    float scale = times(w.scales[0], x.scale);
    if (SCALING == SIXTEENS) return vec2(times(float(dots[0]), scale), times(float(dots[1]), times(w.scales[1], x.scale)));
    dots *= w.factors;
    minus *= w.offset_factors;
    float term = times(float(dots[0] + dots[1]), scale);
    if (HAS_OFFSETS) term = plus(term, times(w.offset, times(float(minus[0] + minus[1]), x.scale)));
    return vec2(term, 0);
}

uint place_of(uint slot, uint row, uint term) { return ((slot * ROWS + row) * TERMS + term) * TILE + lane; }

void main() {
    Job job = jobs.at[gl_WorkGroupID.y];
    uint tile = gl_WorkGroupID.x, slice = gl_LocalInvocationID.y;
    if (tile >= job.tiles) return;
    weights = job.weights;
    form = job.form;
    lane = gl_LocalInvocationID.x;
    if (HAS_TABLE) {
        if (slice == 0 && lane < 16) table[lane] = form.table[lane] & 255;
        barrier();
    }
    float sum = 0;
    for (uint first = 0; first < job.groups; first += SLICES * DEPTH) {
        uint slots = min(SLICES * DEPTH, job.groups - first);
        [[unroll]] for (uint round = 0; round < DEPTH; round++) {
            uint slot = round * SLICES + slice;
            if (slot >= slots) break;
            Unpacked w = unpack(tile * (job.tile_bytes / 4), first + slot, job.span);
            for (uint row = 0; row < min(ROWS, job.rows); row++) {
                vec2 both = terms_of(w, blocks.at[job.first_block + row * job.groups + first + slot]);
                [[unroll]] for (uint term = 0; term < TERMS; term++) terms[place_of(slot, row, term)] = both[term];
            }
        }
        barrier();
        if (slice < job.rows)
            for (uint slot = 0; slot < slots; slot++)
                [[unroll]] for (uint term = 0; term < TERMS; term++) sum = plus(sum, terms[place_of(slot, slice, term)]);
        barrier();
    }
    if (slice < job.rows) results.at[job.first_result + tile * job.result_stride + slice * TILE + lane] = sum;
}
