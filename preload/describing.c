/* What a program may ask about a path, short of reading it. */
#include "shim.h"

#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

/* Points `folder` and `path` at the mirror. False if the model has no such name. */
static bool redirect(int *folder, const char **path, int flags, struct place *place)
{
    if (flags & AT_EMPTY_PATH && (!*path || !**path)) {
        if (!is_handle(*folder, &place->item) || !mirror_path(place->item, place->path))
            return place->item.entry = NULL, true;
    } else if (!locate(*folder, *path, !(flags & AT_SYMLINK_NOFOLLOW), place)) {
        return place->item.entry = NULL, true;
    } else if (place->error) {
        return !fail(place->error);
    }
    *folder = AT_FDCWD, *path = place->path;
    return true;
}

/* Filling the mirror must not look like a change, and its holes must not look like a sparse file. */
static void disguise(struct item item, struct stat *status)
{
    status->st_atim = status->st_mtim = status->st_ctim = (struct timespec){item.mount->header->time};
    if (!item.entry->is_folder)
        status->st_blocks = (item.entry->size + 4095) / 4096 * 8;
}

EXPORT int fstatat(int folder, const char *path, struct stat *status, int flags)
{
    struct place place;
    int result = redirect(&folder, &path, flags, &place) ? REAL(fstatat)(folder, path, status, flags) : -1;
    if (result == 0 && place.item.entry)
        disguise(place.item, status);
    return result;
}

EXPORT int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status)
{
    struct place place;
    if (!redirect(&folder, &path, flags, &place))
        return -1;
    int result = REAL(statx)(folder, path, flags, mask, status);
    if (result == 0 && place.item.entry) {
        struct stat plain = {.st_blocks = status->stx_blocks};
        disguise(place.item, &plain);
        status->stx_atime = status->stx_mtime = status->stx_ctime = (struct statx_timestamp){plain.st_mtime};
        status->stx_blocks = plain.st_blocks;
    }
    return result;
}

EXPORT int fstat(int fd, struct stat *status)
{
    struct item item;
    int result = REAL(fstat)(fd, status);
    return result == 0 && recognize(status, &item) ? fstatat(fd, "", status, AT_EMPTY_PATH) : result;
}

EXPORT int stat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, 0);
}

EXPORT int lstat(const char *path, struct stat *status)
{
    return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

/* Programs that were built for glibc before 2.33 call these, as most Python wheels do. */
EXPORT int __xstat(int version, const char *path, struct stat *status)
{
    return stat(path, status);
}

EXPORT int __lxstat(int version, const char *path, struct stat *status)
{
    return lstat(path, status);
}

EXPORT int __fxstat(int version, int fd, struct stat *status)
{
    return fstat(fd, status);
}

EXPORT int __fxstatat(int version, int folder, const char *path, struct stat *status, int flags)
{
    return fstatat(folder, path, status, flags);
}

/* The body of a call that only asks. `call` uses `path`, and `from` if it takes a folder. */
#define ASK(start, flags, call)                 \
    struct place place;                         \
    int from = start;                           \
    if (!redirect(&from, &path, flags, &place)) \
        return -1;                              \
    return call

#define UNLESS_WRITING(mode, call) (place.item.entry && mode & W_OK ? fail(EROFS) : call)

EXPORT int faccessat(int folder, const char *path, int mode, int flags)
{
    ASK(folder, flags, UNLESS_WRITING(mode, REAL(faccessat)(from, path, mode, flags)));
}

EXPORT int access(const char *path, int mode)
{
    ASK(AT_FDCWD, 0, UNLESS_WRITING(mode, REAL(access)(path, mode)));
}

EXPORT int euidaccess(const char *path, int mode)
{
    ASK(AT_FDCWD, 0, UNLESS_WRITING(mode, REAL(euidaccess)(path, mode)));
}

EXPORT ssize_t readlinkat(int folder, const char *path, char *target, size_t size)
{
    ASK(folder, AT_SYMLINK_NOFOLLOW, REAL(readlinkat)(from, path, target, size));
}

EXPORT ssize_t readlink(const char *path, char *target, size_t size)
{
    return readlinkat(AT_FDCWD, path, target, size);
}

EXPORT ssize_t __readlinkat_chk(int folder, const char *path, char *target, size_t size, size_t room)
{
    if (size > room)
        __chk_fail();
    return readlinkat(folder, path, target, size);
}

EXPORT ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room)
{
    return __readlinkat_chk(AT_FDCWD, path, target, size, room);
}

EXPORT int statfs(const char *path, struct statfs *status)
{
    ASK(AT_FDCWD, 0, REAL(statfs)(path, status));
}

EXPORT int statvfs(const char *path, struct statvfs *status)
{
    ASK(AT_FDCWD, 0, REAL(statvfs)(path, status));
}

EXPORT long pathconf(const char *path, int name)
{
    ASK(AT_FDCWD, 0, REAL(pathconf)(path, name));
}

EXPORT ssize_t getxattr(const char *path, const char *name, void *value, size_t size)
{
    ASK(AT_FDCWD, 0, REAL(getxattr)(path, name, value, size));
}

EXPORT ssize_t lgetxattr(const char *path, const char *name, void *value, size_t size)
{
    ASK(AT_FDCWD, AT_SYMLINK_NOFOLLOW, REAL(lgetxattr)(path, name, value, size));
}

EXPORT ssize_t listxattr(const char *path, char *names, size_t size)
{
    ASK(AT_FDCWD, 0, REAL(listxattr)(path, names, size));
}

EXPORT ssize_t llistxattr(const char *path, char *names, size_t size)
{
    ASK(AT_FDCWD, AT_SYMLINK_NOFOLLOW, REAL(llistxattr)(path, names, size));
}

/* The mirror's own path is never given out. */
EXPORT char *realpath(const char *path, char *resolved)
{
    struct place place;
    char own[PATH_MAX], *buffer = resolved ?: own; /* dlsym may find the old version, which needs one */
    bool found;
    if (!locate(AT_FDCWD, path, true, &place))
        found = REAL(realpath)(path, buffer);
    else if (place.error)
        found = !fail(place.error);
    else if (place.item.mount)
        found = shown_path(place.item, buffer);
    else
        found = REAL(realpath)(place.path, buffer);
    return found ? resolved ?: strdup(own) : NULL;
}

EXPORT char *__realpath_chk(const char *path, char *resolved, size_t room)
{
    if (room < PATH_MAX)
        __chk_fail();
    return realpath(path, resolved);
}

EXPORT char *canonicalize_file_name(const char *path)
{
    return realpath(path, NULL);
}

ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(fstat64, fstat);
ALIAS(fstatat64, fstatat);
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);
ALIAS(__fxstat64, __fxstat);
ALIAS(__fxstatat64, __fxstatat);
ALIAS(eaccess, euidaccess);
ALIAS(statfs64, statfs);
ALIAS(statvfs64, statvfs);
