/* Listing a model's folders, and standing in one. */
#include "shim.h"

#include <dirent.h>
#include <glob.h>
#include <stdatomic.h>

#define MAX_LISTINGS 1024

/* A listing reads the mirror's own folder, whose descriptor would lead to holes. dirfd gives a handle. */
static struct listing {
    DIR *_Atomic stream;
    int handle;
} listings[MAX_LISTINGS];
static _Atomic int listing_count;

static struct listing *listing_of(DIR *stream)
{
    for (int i = 0; stream && listing_count && i < MAX_LISTINGS; i++)
        if (listings[i].stream == stream)
            return &listings[i];
    return NULL;
}

EXPORT DIR *fdopendir(int fd)
{
    struct item item;
    char path[PATH_MAX];
    if (fd < 0 || !is_handle(fd, &item))
        return REAL(fdopendir)(fd);
    DIR *stream = mirror_path(item, path) ? REAL(opendir)(path) : NULL;
    if (!stream)
        return NULL;
    for (int i = 0; i < MAX_LISTINGS; i++)
        if (atomic_compare_exchange_strong(&listings[i].stream, &(DIR *){NULL}, stream)) {
            listings[i].handle = fd;
            listing_count++;
            return stream;
        }
    REAL(closedir)(stream);
    return errno = EMFILE, NULL;
}

EXPORT DIR *opendir(const char *path)
{
    struct place place;
    if (!locate(AT_FDCWD, path, true, &place))
        return REAL(opendir)(path);
    int fd = open_place(&place, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (fd >= 0 && !stream)
        close_quietly(fd);
    return stream;
}

EXPORT int dirfd(DIR *stream)
{
    struct listing *listing = listing_of(stream);
    return listing ? listing->handle : REAL(dirfd)(stream);
}

EXPORT int closedir(DIR *stream)
{
    struct listing *listing = listing_of(stream);
    if (listing) {
        close_quietly(listing->handle);
        listing->stream = NULL;
        listing_count--;
    }
    return REAL(closedir)(stream);
}

typedef int Filter(const struct dirent *);
typedef int Order(const struct dirent **, const struct dirent **);

EXPORT int scandirat(int folder, const char *path, struct dirent ***found, Filter *filter, Order *order)
{
    struct place place;
    if (!locate(folder, path, true, &place))
        return REAL(scandirat)(folder, path, found, filter, order);
    return place.error ? fail(place.error) : REAL(scandirat)(AT_FDCWD, place.path, found, filter, order);
}

EXPORT int scandir(const char *path, struct dirent ***found, Filter *filter, Order *order)
{
    return scandirat(AT_FDCWD, path, found, filter, order);
}

/* glibc's own calls bypass the shim, but glob can be given functions to call. */
EXPORT int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
#ifdef GLOB_ALTDIRFUNC
    if (!(flags & GLOB_ALTDIRFUNC)) {
        found->gl_opendir = (void *)opendir, found->gl_closedir = (void *)closedir;
        found->gl_readdir = (void *)readdir, found->gl_stat = stat, found->gl_lstat = lstat;
        int result = REAL(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
        found->gl_flags &= ~GLOB_ALTDIRFUNC;
        return result;
    }
#endif
    return REAL(glob)(pattern, flags, on_error, found);
}

EXPORT int fchdir(int fd)
{
    struct item item;
    return is_file_handle(fd, &item) ? fail(ENOTDIR) : REAL(fchdir)(fd);
}

EXPORT int chdir(const char *path)
{
    struct place place;
    if (!locate(AT_FDCWD, path, true, &place))
        return REAL(chdir)(path);
    if (!place.item.mount)
        return REAL(chdir)(place.path);
    int fd = open_place(&place, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    int result = REAL(fchdir)(fd);
    close_quietly(fd);
    return result;
}

EXPORT char *getcwd(char *buffer, size_t size)
{
    struct item item;
    char path[PATH_MAX];
    if (!is_handle(AT_FDCWD, &item) || !shown_path(item, path))
        return REAL(getcwd)(buffer, size);
    if ((buffer || size) && strlen(path) >= size)
        return errno = ERANGE, NULL;
    buffer = buffer ?: malloc(size ?: strlen(path) + 1);
    return buffer ? strcpy(buffer, path) : NULL;
}

EXPORT char *__getcwd_chk(char *buffer, size_t size, size_t room)
{
    if (size > room)
        __chk_fail();
    return getcwd(buffer, size);
}

EXPORT char *get_current_dir_name(void)
{
    struct item item;
    return is_handle(AT_FDCWD, &item) ? getcwd(NULL, 0) : REAL(get_current_dir_name)();
}

ALIAS(scandir64, scandir);
ALIAS(scandirat64, scandirat);
ALIAS(glob64, glob);
