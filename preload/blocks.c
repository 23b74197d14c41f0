/* Which chunks the mirror has, and asking the node for the others. */
#include "shim.h"

#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

struct request {
    uint32_t format, first_chunk, chunks;
};

static bool are_present(const struct mount *mount, uint32_t first, uint32_t count)
{
    bool all = !memchr(mount->present + first, 0, count);
    atomic_thread_fence(memory_order_acquire);
    return all;
}

bool is_whole(struct item item)
{
    return are_present(item.mount, item.entry->first_chunk, item.entry->chunks);
}

static uint32_t chunk_at(struct item item, off_t offset)
{
    uint32_t low = item.entry->first_chunk, high = low + item.entry->chunks - 1;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (item.mount->ends[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A connection for each request, so that threads and children share nothing. The node ends it when done. */
static void ask_node(const struct mount *mount, struct request request)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int name = REAL(open)(mount->socket, O_PATH | O_CLOEXEC); /* the path may be too long for an address */
    int line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), result;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", name);
    while ((result = connect(line, (struct sockaddr *)&address, sizeof address)) < 0 && errno == EINTR)
        continue;
    if (result == 0 && send(line, &request, sizeof request, MSG_NOSIGNAL) == sizeof request)
        while (recv(line, &result, 1, 0) < 0 && errno == EINTR)
            continue;
    close_quietly(line);
    close_quietly(name);
}

/* Only the mirror's own record counts as an answer. */
int fetch(struct item item, off_t offset, size_t length)
{
    if (offset < 0)
        return fail(EINVAL);
    if (offset >= item.entry->size || !length)
        return 0;
    off_t end = length < (size_t)(item.entry->size - offset) ? offset + (off_t)length : item.entry->size;
    uint32_t first = chunk_at(item, offset), count = chunk_at(item, end - 1) - first + 1;
    if (are_present(item.mount, first, count))
        return 0;
    int error = errno;
    ask_node(item.mount, (struct request){SHIM_FORMAT, first, count});
    errno = error;
    return are_present(item.mount, first, count) ? 0 : fail(EIO);
}
