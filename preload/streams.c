/* glibc's stdio calls the kernel directly, so a handle needs a stream with our own functions. */
#include "shim.h"

#include <sys/param.h>

#define BUFFER_BYTES (1 << 16)
#define SMALL_FILE (1 << 20) /* is fetched whole, since only a true stream can read wide characters */

struct cookie {
    int fd;
    char buffer[BUFFER_BYTES];
};

static ssize_t read_cookie(void *cookie, char *buffer, size_t length)
{
    return read(((struct cookie *)cookie)->fd, buffer, length);
}

static int seek_cookie(void *cookie, off64_t *offset, int whence)
{
    return (*offset = lseek(((struct cookie *)cookie)->fd, *offset, whence)) < 0 ? -1 : 0;
}

static int close_cookie(void *cookie)
{
    int fd = ((struct cookie *)cookie)->fd;
    free(cookie);
    return close(fd);
}

static FILE *stream_on_handle(int fd)
{
    struct cookie *cookie = malloc(sizeof *cookie);
    cookie_io_functions_t functions = {.read = read_cookie, .seek = seek_cookie, .close = close_cookie};
    FILE *stream = cookie ? fopencookie(cookie, "r", functions) : NULL;
    if (!stream) {
        free(cookie);
        return NULL;
    }
    cookie->fd = fd;
#ifdef __GLIBC__
    stream->_fileno = fd;      /* programs map and read what fileno gives */
    stream->_wide_data = NULL; /* or freopen would follow a poisoned pointer */
#endif
    setvbuf(stream, cookie->buffer, _IOFBF, sizeof cookie->buffer);
    return stream;
}

static int flags_of(const char *mode)
{
    size_t letters = strcspn(mode, ",");
    int flags = *mode != 'r' ? O_WRONLY | O_CREAT : memchr(mode, '+', letters) ? O_RDWR : O_RDONLY;
    return flags | (memchr(mode, 'e', letters) ? O_CLOEXEC : 0);
}

EXPORT FILE *fdopen(int fd, const char *mode)
{
    struct item item;
    if ((flags_of(mode) & O_ACCMODE) == O_RDONLY && is_file_handle(fd, &item))
        return stream_on_handle(fd);
    return REAL(fdopen)(fd, mode);
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
    struct place place;
    if (!locate(AT_FDCWD, path, true, &place))
        return REAL(fopen)(path, mode);
    if (!place.item.mount)
        return REAL(fopen)(place.path, mode);
    int flags = flags_of(mode);
    if (place.item.entry && place.item.entry->size <= SMALL_FILE && (flags & O_ACCMODE) == O_RDONLY &&
        fetch(place.item, 0, SMALL_FILE) < 0)
        return NULL;
    int fd = open_place(&place, flags, 0);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (fd >= 0 && !stream)
        close_quietly(fd);
    return stream;
}

/* The stream must stay the same object, so its file is fetched whole. */
EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    struct place place;
    struct item item;
    char own_path[PATH_MAX];
    if (!path && is_file_handle(fileno(stream), &item) && shown_path(item, own_path))
        path = own_path;
    if (!locate(AT_FDCWD, path, true, &place))
        return REAL(freopen)(path, mode, stream);
    if (place.item.mount) {
        int fd = open_place(&place, flags_of(mode), 0);
        if (fd < 0)
            return NULL;
        close_quietly(fd);
        if (place.item.entry->is_folder)
            return errno = EISDIR, NULL;
        if (fetch(place.item, 0, SIZE_MAX) < 0)
            return NULL;
    }
    return REAL(freopen)(place.path, mode, stream);
}

#ifdef __GLIBC__
/* glibc would copy a large read through the stream's buffer. The real call does the ends, and the errors. */
EXPORT size_t fread(void *buffer, size_t size, size_t count, FILE *stream)
{
    struct item item;
    size_t total;
    if (__builtin_mul_overflow(size, count, &total) || total <= BUFFER_BYTES || stream->_wide_data ||
        !is_file_handle(stream->_fileno, &item))
        return REAL(fread)(buffer, size, count, stream);
    flockfile(stream);
    size_t done = 0;
    if (!stream->_IO_save_base) { /* which ungetc would have set */
        size_t buffered = stream->_IO_read_end - stream->_IO_read_ptr;
        ssize_t got;
        done = REAL(fread)(buffer, 1, MIN(total, buffered), stream);
        while (done < total && (got = read(stream->_fileno, (char *)buffer + done, total - done)) > 0)
            done += got;
    }
    done += REAL(fread)((char *)buffer + done, 1, total - done, stream);
    funlockfile(stream);
    return done / size;
}

/* As after `program < file`. */
__attribute__((constructor)) static void adopt_standard_input(void)
{
    struct item item;
    if (is_file_handle(STDIN_FILENO, &item))
        stdin = stream_on_handle(STDIN_FILENO) ?: stdin;
}
#endif

ALIAS(fopen64, fopen);
ALIAS(freopen64, freopen);
