#include "gpu.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    void *scratch;
    size_t scratch_bytes;
    gpu *asked;  /* the device whose answer is due, or NULL */
    gpu *lender; /* one that has fetched weights for this operation, or NULL */
} held;

void *gpu_lock(size_t scratch_bytes) {
    pthread_mutex_lock(&lock);
    if (scratch_bytes > held.scratch_bytes || !held.scratch) {
        free(held.scratch);
        held.scratch = malloc(held.scratch_bytes = scratch_bytes + 1);
    }
    void *scratch = held.scratch;
    if (!scratch) pthread_mutex_unlock(&lock);
    return scratch;
}

void gpu_unlock(void) {
    if (held.lender) held.lender->fetch(0);
    held.lender = NULL;
    pthread_mutex_unlock(&lock);
}

static int is_running(gpu *g) { return !atomic_load(&g->end.is_abandoned); }

static void post_request(gpu *g) {
    g->requests++;
    atomic_store(&g->is_awaited, 1);
    mailbox_post(&g->end, &g->end.box->requests);
}

static int await_answer(gpu *g) {
    if (!mailbox_wait(&g->end, &g->end.box->answers)) atomic_store(&g->end.is_abandoned, 1);
    atomic_store(&g->is_awaited, 0);
    return is_running(g);
}

int potluck_ask_gpu(gpu *g, uint8_t *message, int message_bytes, const uint8_t *data, int data_bytes) {
    mailbox *box = g->end.box;
    pthread_mutex_lock(&lock);
    int is_answered = is_running(g);
    if (is_answered) {
        box->job_count = 0;
        memcpy(box->results, message, message_bytes);
        if (data_bytes) memcpy(box->blocks, data, data_bytes);
        post_request(g);
        if ((is_answered = await_answer(g))) memcpy(message, box->results, message_bytes);
    }
    pthread_mutex_unlock(&lock);
    return is_answered;
}

/* The ranges in which docs/gpu.md proves a product exact. Each compares the bits of a float's magnitude. */
static int is_zero_or_within(uint32_t pattern, int lowest_power, int highest_power) {
    pattern &= 0x7FFFFFFF;
    return !pattern || (pattern >= (uint32_t)(127 + lowest_power) << 23 && pattern <= (uint32_t)(127 + highest_power) << 23);
}
static int suits_as_weight_scale(uint32_t pattern) { return is_zero_or_within(pattern, -36, 40); }
static int suits_as_input_scale(uint32_t pattern) { return is_zero_or_within(pattern, -67, 34); }

static uint32_t pattern_at(const void *place) {
    uint32_t pattern;
    return memcpy(&pattern, place, sizeof pattern), pattern;
}

/* Those of a header, or of a group in a form without headers. */
static int scales_suit(int scaling, const uint8_t *scales) {
    int suit = 1, halves = scaling == OFFSETS || scaling == SHARED_OFFSETS || scaling == SPLIT_OFFSETS ? 2 * TILE : TILE;
    if (scaling == POWERS)
        for (int i = 0; i < TILE; i++) suit &= !scales[i] || (scales[i] > 1 && suits_as_weight_scale((uint32_t)(scales[i] - 1) << 23));
    else if (scaling == WIDE || scaling == SIXTEENS)
        for (int i = 0; i < TILE; i++) suit &= suits_as_weight_scale(pattern_at(scales + 4 * i));
    else
        for (int i = 0; i < halves; i++) suit &= (scales[2 * i + 1] & 0x7C) != 0x7C;
    return suit;
}

int potluck_suits_gpu(const matrix *m) {
    int groups = m->columns / GROUP, span = m->scaling >= WIDE ? m->span : 1;
    size_t step = header_bytes(m->scaling) + span * group_bytes(m->bits, m->scaling, m->index_bits), size = tile_bytes(m);
    if (groups > MAX_GPU_GROUPS || (m->index_bits && m->unit < 0x1p-12f)) return 0;
    for (int tile = 0; tile < m->rows / TILE; tile++)
        for (size_t at = 0; at < size; at += step)
            if (!scales_suit(m->scaling, m->data + tile * size + at)) return 0;
    return 1;
}

static const block *row_of(const gpu_product *p, int row) { return p->listed ? p->listed[row] : p->x + row * p->x_stride; }
static int groups_of(const gpu_product *p) { return p->m->columns / GROUP; }

/* How many of the product's tiles are on a device. */
static int placed_tiles(const gpu_product *p) {
    int tiles = p->m->placed ? smaller(p->last, p->m->placed->tiles) - p->first : 0;
    return tiles > 0 ? tiles : 0;
}

static int is_for_a_running_device(const gpu_product *p) {
    return placed_tiles(p) && is_running(p->m->placed->gpu);
}

int gpu_fits(const gpu_product *products, int count) {
    int64_t jobs = 0, blocks = 0, results = 0;
    for (const gpu_product *p = products; p < products + count; p++) {
        if (!is_for_a_running_device(p)) continue;
        jobs += (int64_t)parts_of(p->rows, ROWS_PER_JOB) * (parts_of(placed_tiles(p), p->m->placed->piece_tiles) + 1);
        blocks += (int64_t)p->rows * groups_of(p);
        results += (int64_t)p->rows * placed_tiles(p) * TILE;
    }
    return jobs <= MAX_JOBS && blocks <= MAILBOX_BLOCKS && results <= MAILBOX_RESULTS;
}

static int have_the_same_inputs(const gpu_product *a, const gpu_product *b) {
    int same = a->rows == b->rows && groups_of(a) == groups_of(b);
    for (int row = 0; same && row < a->rows; row++) same = row_of(a, row) == row_of(b, row);
    return same;
}

/* A peer may send any bytes as a scale. */
static int add_inputs(mailbox *box, const gpu_product *p) {
    int suit = 1;
    for (int row = 0; row < p->rows; row++) {
        const block *x = memcpy(box->blocks + box->block_count, row_of(p, row), groups_of(p) * sizeof(block));
        for (int group = 0; group < groups_of(p); group++) suit &= suits_as_input_scale(pattern_at(&x[group].scale));
        box->block_count += groups_of(p);
    }
    return suit;
}

/* The jobs of one piece follow each other, so that its weights may still be in the device's cache. */
static void add_jobs(mailbox *box, const gpu_product *p, int first_block, int is_batch) {
    const struct placed *where = p->m->placed;
    uint32_t size = (uint32_t)tile_bytes(p->m), stride = p->rows * TILE, groups = groups_of(p);
    for (int tile = p->first, end = tile + placed_tiles(p), tiles; tile < end; tile += tiles) {
        int skipped = tile % where->piece_tiles;
        tiles = smaller(where->piece_tiles - skipped, end - tile);
        for (int row = 0; row < p->rows; row += ROWS_PER_JOB)
            box->jobs[box->job_count++] = (gpu_job){
                where->pieces[tile / where->piece_tiles] + (uint64_t)skipped * size, where->format,
                where->pipelines[is_batch], tiles, size, groups, p->m->span, smaller(ROWS_PER_JOB, p->rows - row),
                first_block + row * groups, box->result_count + row * TILE, stride};
        box->result_count += tiles * stride;
    }
}

/* So that tile t of a matrix is at index t, although `start` holds only those from `first` on. */
static const void *counted_from(const void *start, int first, size_t bytes_each) {
    return (const void *)((uintptr_t)start - first * bytes_each);
}

void gpu_send(gpu_product *products, int count) {
    int is_batch = 0, first_block = 0, may_send = gpu_fits(products, count), inputs_suit = 0;
    const gpu_product *previous = NULL;
    for (gpu_product *p = products; p < products + count; p++) {
        is_batch |= p->rows > 1;
        if (!p->m->placed) continue;
        p->m->placed_tiles = p->m->placed->tiles;
        p->m->data = counted_from(p->m->placed->rest, p->m->placed_tiles, tile_bytes(p->m));
    }
    gpu *g = NULL;
    for (gpu_product *p = products; may_send && p < products + count; p++) {
        if (!is_for_a_running_device(p) || (g && g != p->m->placed->gpu)) continue;
        mailbox *box = p->m->placed->gpu->end.box;
        if (!g) box->job_count = box->block_count = box->result_count = 0;
        g = p->m->placed->gpu;
        if (!previous || !have_the_same_inputs(previous, p)) {
            first_block = box->block_count;
            inputs_suit = add_inputs(box, previous = p);
        }
        if (!inputs_suit) continue;
        p->m->sums = counted_from(box->results + box->result_count, p->first, p->rows * TILE * sizeof(float));
        p->m->sum_rows = p->rows;
        add_jobs(box, p, first_block, is_batch);
    }
    if ((held.asked = g && g->end.box->job_count ? g : NULL)) post_request(g);
}

/* xorshift64* */
static int random_below(gpu *g, int bound) {
    g->random ^= g->random >> 12;
    g->random ^= g->random << 25;
    g->random ^= g->random >> 27;
    return (int)((g->random * 0x2545F4914F6CDD1D >> 33) % bound);
}

/* Around a result that is drawn evenly from all of the request's. A sample is dropped while Python is behind. */
static void take_sample(gpu *g, const gpu_product *p) {
    int made = atomic_load(&g->samples_made), drawn = random_below(g, g->end.box->result_count / TILE);
    g->until_sample = 1 + random_below(g, 2 * g->sample_every - 1);
    if (abs(made - atomic_load(&g->samples_taken)) == KEPT_SAMPLES) return;
    for (; !p->m->sums || drawn >= placed_tiles(p) * p->rows; p++) drawn -= p->m->sums ? placed_tiles(p) * p->rows : 0;
    gpu_sample *s = &g->samples[made % KEPT_SAMPLES];
    int row = drawn % p->rows, skipped = drawn / p->rows / SAMPLE_TILES * SAMPLE_TILES;
    s->tensor = p->m->placed->tensor;
    s->first_tile = p->first + skipped;
    s->tiles = smaller(SAMPLE_TILES, placed_tiles(p) - skipped);
    for (int i = 0; i < s->tiles; i++) memcpy(s->results[i], sums_at(p->m, s->first_tile + i, row), sizeof s->results[i]);
    memcpy(s->inputs, row_of(p, row), groups_of(p) * sizeof(block));
    atomic_store(&g->samples_made, (made + 1) % (2 * KEPT_SAMPLES));
}

int potluck_take_gpu_sample(gpu *g, gpu_sample *out) {
    int taken = atomic_load(&g->samples_taken);
    if (taken == atomic_load(&g->samples_made)) return 0;
    *out = g->samples[taken % KEPT_SAMPLES];
    atomic_store(&g->samples_taken, (taken + 1) % (2 * KEPT_SAMPLES));
    return 1;
}

int gpu_receive(gpu_product *products, int count) {
    gpu *g = held.asked;
    int is_answered = g && await_answer(g);
    if (is_answered) {
        const mailbox *box = g->end.box;
        g->bytes_sent += box->job_count * sizeof(gpu_job) + box->block_count * sizeof(block);
        g->bytes_received += box->result_count * sizeof(float);
        if (g->sample_every && --g->until_sample <= 0) take_sample(g, products);
    }
    for (gpu_product *p = products; p < products + count; p++) {
        const struct placed *where = p->m->placed;
        if (!is_answered) p->m->sums = NULL;
        if (p->m->sums || p->m->placed_tiles <= p->first) continue;
        if (!(p->m->data = (held.lender = where->gpu)->fetch(where->tensor))) return 0;
    }
    return 1;
}

enum { TILES_PER_TASK = 16 };

typedef struct {
    const kernel_set *kernels;
    const gpu_product *products;
    int parts, is_placed, add;
    float factor;
    size_t stride;
} placed_job;

static void multiply_part(const void *job, int index, int thread) {
    const placed_job *j = job;
    const gpu_product *p = &j->products[index / j->parts];
    tile_range all = tiles_of_turn(p->first, p->last, p->m->placed_tiles, j->is_placed);
    int part = index % j->parts, count = all.last - all.first;
    j->kernels->multiply(p->m, all.first + part_start(count, j->parts, part), all.first + part_start(count, j->parts, part + 1),
                         p->x, p->x_stride, p->rows, j->factor, j->add, p->out, j->stride);
}

/* Copying the sums of one row is done sooner than another thread wakes. */
static void multiply_turn(engine *e, placed_job *job, int count, int is_placed) {
    int most = 0, is_copying = is_placed && job->products->rows == 1;
    for (const gpu_product *p = job->products; p < job->products + count; p++) {
        tile_range all = tiles_of_turn(p->first, p->last, p->m->placed_tiles, is_placed);
        if (all.last - all.first > most) most = all.last - all.first;
        is_copying &= p->m->sums || all.last == all.first;
    }
    job->is_placed = is_placed;
    job->parts = is_copying ? 1 : smaller(most, round_up(parts_of(most, TILES_PER_TASK), e->threads));
    if (is_copying) {
        uint64_t former = enter_float_state();
        for (int i = 0; i < count; i++) multiply_part(job, i, 0);
        leave_float_state(former);
    } else {
        pool_run(e->pool, multiply_part, job, count * job->parts);
    }
}

int multiply_placed(engine *e, const matrix *matrices, int count, int heads, const block *x, const block *const *inputs,
                    int rows, float factor, int add, float *out) {
    placed_job job = {e->kernels, .add = add, .factor = factor};
    for (int i = 0; i < count; i++) job.stride += matrices[i].rows;
    int total = count * heads, is_done = 1;
    gpu_product *products = gpu_lock(total * (sizeof(gpu_product) + sizeof(matrix)));
    if (!(job.products = products)) return 0;
    matrix *copies = (matrix *)(products + total);
    for (int row = 0, step = rows; is_done && row < rows;) {
        step = smaller(step, rows - row);
        for (int i = 0, column = 0; i < total; i++) {
            const matrix *m = &matrices[i / heads];
            int head = i % heads, tiles = m->rows / TILE / heads;
            size_t groups = m->columns / GROUP;
            const block *first = (inputs ? inputs[i] : x) + ((size_t)row * heads + head) * groups;
            copies[i] = *m;
            products[i] = (gpu_product){copies + i, head * tiles, (head + 1) * tiles, step, first, heads * groups,
                                        .out = out + row * job.stride + column};
            if (head + 1 == heads) column += m->rows;
        }
        if (step > 1 && !gpu_fits(products, total)) {
            step = (step + 1) / 2;
            continue;
        }
        gpu_send(products, total);
        multiply_turn(e, &job, total, 0);
        if ((is_done = gpu_receive(products, total))) multiply_turn(e, &job, total, 1);
        row += step;
    }
    gpu_unlock();
    return is_done;
}
