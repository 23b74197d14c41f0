/* open and its variants. */
#include "shim.h"

#include <stdarg.h>

int open_place(const struct place *place, int flags, mode_t mode)
{
    const struct entry *entry = place->item.entry;
    if (!place->item.mount)
        return REAL(open)(place->path, flags, mode);
    if (!entry)
        return fail(flags & O_CREAT && place->only_last_is_missing ? EROFS : place->error);
    if (flags & O_CREAT && flags & O_EXCL)
        return fail(EEXIST);
    if (flags & O_DIRECTORY && !entry->is_folder)
        return fail(ENOTDIR);
    if ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC)
        return fail(entry->is_folder && !(flags & O_DIRECTORY) ? EISDIR : EROFS);
    /* A file without holes needs no more of the shim. */
    if (!entry->is_folder && is_whole(place->item))
        return REAL(open)(place->path, flags & ~O_CREAT);
    return make_handle(place->item, flags);
}

static int open_anywhere(int folder, const char *path, int flags, mode_t mode)
{
    struct place place;
    if (locate(folder, path, !(flags & O_NOFOLLOW) && !(flags & O_CREAT && flags & O_EXCL), &place))
        return open_place(&place, flags, mode);
    return REAL(openat)(folder, path, flags, mode);
}

#define MODE_AFTER(flags)                                                                             \
    ({                                                                                                \
        va_list more;                                                                                 \
        va_start(more, flags);                                                                        \
        mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0; \
        va_end(more);                                                                                 \
        mode;                                                                                         \
    })

EXPORT int open(const char *path, int flags, ...)
{
    return open_anywhere(AT_FDCWD, path, flags, MODE_AFTER(flags));
}

EXPORT int openat(int folder, const char *path, int flags, ...)
{
    return open_anywhere(folder, path, flags, MODE_AFTER(flags));
}

EXPORT int creat(const char *path, mode_t mode)
{
    return open_anywhere(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

EXPORT int __openat_2(int folder, const char *path, int flags)
{
    struct place place;
    if (locate(folder, path, !(flags & O_NOFOLLOW), &place))
        return open_place(&place, flags, 0);
    return REAL(__openat_2)(folder, path, flags);
}

EXPORT int __open_2(const char *path, int flags)
{
    return __openat_2(AT_FDCWD, path, flags);
}

ALIAS(open64, open);
ALIAS(openat64, openat);
ALIAS(creat64, creat);
ALIAS(__open64_2, __open_2);
ALIAS(__openat64_2, __openat_2);
