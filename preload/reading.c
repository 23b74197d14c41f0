/* Every way of getting bytes out of a handle. */
#include "shim.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#define MAX_HELD 64        /* files that stay open between reads */
#define FIRST_HELD 256     /* above the descriptors that programs and shells choose by number */
#define MAX_COPY (1 << 20) /* callers ask for "everything", and a pipe takes only a little */
#define SMALL_READ (256 << 10)

static struct use *use_of(struct item item)
{
    return &item.mount->uses[item.entry - item.mount->entries];
}

/* A descriptor of the sparse file, for one call. */
struct loan {
    int fd;
    bool is_held;
};

static void give_back(struct loan *loan)
{
    if (!loan->is_held && loan->fd >= 0)
        close_quietly(loan->fd);
}

#define LOAN __attribute__((cleanup(give_back))) struct loan

/* Fetches the range first. */
static struct loan borrow(struct item item, off_t offset, size_t length)
{
    static _Atomic int held_count;
    struct use *use = use_of(item);
    struct stat status;
    char path[PATH_MAX];
    if (fetch(item, offset, length) < 0)
        return (struct loan){-1};
    int held = use->held;
    if (held && quick_fstat(held, &status) == 0 && status.st_ino == use->inode &&
        status.st_dev == use->device)
        return (struct loan){held, true};

    int fd = mirror_path(item, path) ? REAL(open)(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return (struct loan){fail(EIO)};
    if ((held || held_count < MAX_HELD) && REAL(fstat)(fd, &status) == 0) {
        int high = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_HELD);
        use->inode = status.st_ino;
        use->device = status.st_dev;
        if (high > 0 && atomic_compare_exchange_strong(&use->held, &held, high))
            held_count += !held;
        else if (high > 0)
            close_quietly(high);
    }
    return (struct loan){fd};
}

/* The sparse file in memory, or null. System calls would double the cost of a small read. */
static const char *view_of(struct item item)
{
    static _Atomic int view_count;
    struct use *use = use_of(item);
    if (!use->view && view_count < MAX_HELD) {
        int error = errno;
        LOAN file = borrow(item, 0, 0);
        void *view = REAL(mmap)(NULL, item.entry->size, PROT_READ, MAP_SHARED, file.fd, 0);
        view_count++;
        if (view != MAP_FAILED && !atomic_compare_exchange_strong(&use->view, &(void *){NULL}, view))
            munmap(view, item.entry->size);
        errno = error;
    }
    return use->view;
}

/* The part of a file that one call reads. */
struct span {
    int fd;
    off_t *given, start; /* without a given offset, the descriptor's own is used */
    size_t length;
};

/* The offset moves on in one step, so that two readers of a descriptor never get the same bytes. */
static struct span claim(int fd, struct item item, off_t *given, size_t length)
{
    if (length > (size_t)item.entry->size)
        length = item.entry->size;
    if (given)
        return (struct span){fd, given, *given, length};
    off_t end = REAL(lseek)(fd, length, SEEK_CUR);
    return end < 0 ? (struct span){fd, NULL, -1, 0} : (struct span){fd, NULL, end - length, length};
}

static ssize_t settle(struct span span, ssize_t result)
{
    size_t done = result < 0 ? 0 : result;
    if (span.given)
        *span.given = span.start + done;
    else if (done < span.length)
        REAL(lseek)(span.fd, -(off_t)(span.length - done), SEEK_CUR);
    return result;
}

static ssize_t read_handle(int fd, struct item item, const struct iovec *parts, int count, off_t *offset)
{
    size_t length = 0;
    if (count < 0 || count > IOV_MAX)
        return fail(EINVAL);
    for (int i = 0; i < count; i++)
        length += parts[i].iov_len;
    struct span span = claim(fd, item, offset, length);
    const char *view = count == 1 && length <= SMALL_READ ? view_of(item) : NULL;
    if (view && span.start >= 0 && span.start < item.entry->size && parts->iov_base) {
        length = MIN(length, (size_t)(item.entry->size - span.start));
        if (fetch(item, span.start, length) < 0)
            return settle(span, -1);
        memcpy(parts->iov_base, view + span.start, length);
        return settle(span, length);
    }
    LOAN file = borrow(item, span.start, span.length);
    if (file.fd < 0)
        return settle(span, -1);
    return settle(span, count == 1 ? REAL(pread)(file.fd, parts->iov_base, length, span.start)
                                   : REAL(preadv)(file.fd, parts, count, span.start));
}

/* Only a hint, which saves a failing call. */
static _Atomic bool was_handle[1024];

/* The body of a read. The real call comes first, so that other descriptors cost nothing. */
#define READ(call, parts, count, offset)                                         \
    struct item item;                                                            \
    _Atomic bool *hint = &was_handle[(unsigned)fd % sizeof was_handle];          \
    if (!*hint || !is_file_handle(fd, &item)) {                                  \
        ssize_t result = call;                                                   \
        bool found = result < 0 && errno == EISDIR && is_file_handle(fd, &item); \
        if (*hint != found)                                                      \
            *hint = found;                                                       \
        if (!found)                                                              \
            return result;                                                       \
    }                                                                            \
    return read_handle(fd, item, parts, count, offset)

EXPORT ssize_t read(int fd, void *buffer, size_t length)
{
    READ(REAL(read)(fd, buffer, length), (&(struct iovec){buffer, length}), 1, NULL);
}

EXPORT ssize_t pread(int fd, void *buffer, size_t length, off_t offset)
{
    READ(REAL(pread)(fd, buffer, length, offset), (&(struct iovec){buffer, length}), 1, &offset);
}

EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
    READ(REAL(readv)(fd, parts, count), parts, count, NULL);
}

EXPORT ssize_t preadv(int fd, const struct iovec *parts, int count, off_t offset)
{
    READ(REAL(preadv)(fd, parts, count, offset), parts, count, &offset);
}

EXPORT ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    struct item item;
    if (!is_file_handle(fd, &item))
        return REAL(preadv2)(fd, parts, count, offset, flags);
    if (flags & RWF_NOWAIT)
        return fail(EAGAIN);
    return read_handle(fd, item, parts, count, offset == -1 ? NULL : &offset);
}

EXPORT ssize_t __read_chk(int fd, void *buffer, size_t length, size_t room)
{
    if (length > room)
        __chk_fail();
    return read(fd, buffer, length);
}

EXPORT ssize_t __pread_chk(int fd, void *buffer, size_t length, off_t offset, size_t room)
{
    if (length > room)
        __chk_fail();
    return pread(fd, buffer, length, offset);
}

/* The body of a call that copies between descriptors. `call` uses `from`, `offset` and `length`. */
#define COPY(call)                                                       \
    struct item item;                                                    \
    if (!is_file_handle(from, &item))                                    \
        return call;                                                     \
    struct span span = claim(from, item, offset, MIN(length, MAX_COPY)); \
    LOAN file = borrow(item, span.start, span.length);                   \
    off_t start = span.start;                                            \
    from = file.fd, offset = &start, length = span.length;               \
    return settle(span, from < 0 ? -1 : call)

EXPORT ssize_t sendfile(int to, int from, off_t *offset, size_t length)
{
    COPY(REAL(sendfile)(to, from, offset, length));
}

EXPORT ssize_t copy_file_range(int from, off_t *offset, int to, off_t *to_offset, size_t length,
                               unsigned flags)
{
    COPY(REAL(copy_file_range)(from, offset, to, to_offset, length, flags));
}

EXPORT ssize_t splice(int from, off_t *offset, int to, off_t *to_offset, size_t length, unsigned flags)
{
    COPY(REAL(splice)(from, offset, to, to_offset, length, flags));
}

/* A model's file has no holes, whatever its mirror has. */
EXPORT off_t lseek(int fd, off_t offset, int whence)
{
    struct item item;
    if (whence == SEEK_SET || whence == SEEK_CUR || !is_file_handle(fd, &item))
        return REAL(lseek)(fd, offset, whence);
    off_t size = item.entry->size;
    if (whence == SEEK_END)
        return offset > INT64_MAX - size ? fail(EINVAL) : REAL(lseek)(fd, size + offset, SEEK_SET);
    if (whence != SEEK_DATA && whence != SEEK_HOLE)
        return fail(EINVAL);
    if (offset < 0 || offset >= size)
        return fail(ENXIO);
    return REAL(lseek)(fd, whence == SEEK_DATA ? offset : size, SEEK_SET);
}

static void note_mapping(struct use *use, uintptr_t start, uintptr_t end)
{
    uintptr_t seen = use->lowest;
    while ((!seen || start < seen) && !atomic_compare_exchange_weak(&use->lowest, &seen, start))
        continue;
    seen = use->highest;
    while (end > seen && !atomic_compare_exchange_weak(&use->highest, &seen, end))
        continue;
}

EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    struct item item;
    if (flags & MAP_ANONYMOUS || !is_file_handle(fd, &item))
        return REAL(mmap)(address, length, protection, flags, fd, offset);
    size_t page = getpagesize(), visible = (length + page - 1) / page * page;
    LOAN file = borrow(item, offset, visible);
    void *memory = file.fd < 0 ? MAP_FAILED : REAL(mmap)(address, length, protection, flags, file.fd, offset);
    if (memory != MAP_FAILED)
        note_mapping(use_of(item), (uintptr_t)memory, (uintptr_t)memory + visible);
    return memory;
}

/* A mapping that grows would show holes, so its file is fetched whole. */
EXPORT void *mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    void *new_address = flags & ~MREMAP_MAYMOVE ? va_arg(more, void *) : NULL;
    va_end(more);
    const struct mount *mount;
    for (int left = all_mounts(&mount); left; left--, mount++)
        for (uint32_t i = 0; i < mount->header->entries; i++)
            if ((uintptr_t)address >= mount->uses[i].lowest && (uintptr_t)address < mount->uses[i].highest &&
                fetch((struct item){mount, &mount->entries[i]}, 0, SIZE_MAX) < 0)
                return MAP_FAILED;
    return REAL(mremap)(address, length, new_length, flags, new_address);
}

ALIAS(pread64, pread);
ALIAS(preadv64, preadv);
ALIAS(preadv64v2, preadv2);
ALIAS(__pread64_chk, __pread_chk);
ALIAS(sendfile64, sendfile);
ALIAS(lseek64, lseek);
ALIAS(mmap64, mmap);
