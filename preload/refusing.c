/* Calls that would change a model. The kernel would refuse them too, but with a misleading error. */
#include "shim.h"

#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

enum intent { CHANGE, CHANGE_LINK, CREATE, REPLACE };

/* Sets errno if so. */
static bool is_refused(int folder, const char *path, enum intent intent)
{
    struct place place;
    if (!path || !*path)
        return folder >= 0 && is_handle(folder, &place.item) && fail(EROFS);
    if (!locate(folder, path, intent == CHANGE, &place) || !place.item.mount)
        return false;
    if (place.item.entry)
        return fail(intent == CREATE ? EEXIST : EROFS);
    return fail(intent >= CREATE && place.only_last_is_missing ? EROFS : place.error);
}

#define GUARD(name, parameters, arguments, refused) \
    EXPORT int name parameters                      \
    {                                               \
        return refused ? -1 : REAL(name) arguments; \
    }

#define AT(folder, path, intent) is_refused(folder, path, intent)
#define PATH(path, intent) is_refused(AT_FDCWD, path, intent)
#define FD(fd) is_refused(fd, NULL, CHANGE)
#define BY(flags) (flags & AT_SYMLINK_NOFOLLOW ? CHANGE_LINK : CHANGE)
typedef const char *Path;

GUARD(mkdir, (Path p, mode_t m), (p, m), PATH(p, CREATE))
GUARD(mkdirat, (int d, Path p, mode_t m), (d, p, m), AT(d, p, CREATE))
GUARD(mkfifo, (Path p, mode_t m), (p, m), PATH(p, CREATE))
GUARD(symlink, (Path target, Path p), (target, p), PATH(p, CREATE))
GUARD(symlinkat, (Path target, int d, Path p), (target, d, p), AT(d, p, CREATE))
GUARD(link, (Path p, Path q), (p, q), PATH(p, CHANGE_LINK) || PATH(q, CREATE))
GUARD(linkat, (int d, Path p, int e, Path q, int f), (d, p, e, q, f),
      AT(d, p, CHANGE_LINK) || AT(e, q, CREATE))
GUARD(rename, (Path p, Path q), (p, q), PATH(p, CHANGE_LINK) || PATH(q, REPLACE))
GUARD(renameat, (int d, Path p, int e, Path q), (d, p, e, q), AT(d, p, CHANGE_LINK) || AT(e, q, REPLACE))
GUARD(renameat2, (int d, Path p, int e, Path q, unsigned f), (d, p, e, q, f),
      AT(d, p, CHANGE_LINK) || AT(e, q, REPLACE))
GUARD(unlink, (Path p), (p), PATH(p, CHANGE_LINK))
GUARD(unlinkat, (int d, Path p, int f), (d, p, f), AT(d, p, CHANGE_LINK))
GUARD(remove, (Path p), (p), PATH(p, CHANGE_LINK))
GUARD(rmdir, (Path p), (p), PATH(p, CHANGE_LINK))
GUARD(truncate, (Path p, off_t size), (p, size), PATH(p, CHANGE))
GUARD(chmod, (Path p, mode_t m), (p, m), PATH(p, CHANGE))
GUARD(fchmod, (int fd, mode_t m), (fd, m), FD(fd))
GUARD(fchmodat, (int d, Path p, mode_t m, int f), (d, p, m, f), AT(d, p, BY(f)))
GUARD(chown, (Path p, uid_t u, gid_t g), (p, u, g), PATH(p, CHANGE))
GUARD(lchown, (Path p, uid_t u, gid_t g), (p, u, g), PATH(p, CHANGE_LINK))
GUARD(fchown, (int fd, uid_t u, gid_t g), (fd, u, g), FD(fd))
GUARD(fchownat, (int d, Path p, uid_t u, gid_t g, int f), (d, p, u, g, f), AT(d, p, BY(f)))
GUARD(utime, (Path p, const struct utimbuf *t), (p, t), PATH(p, CHANGE))
GUARD(utimes, (Path p, const struct timeval t[2]), (p, t), PATH(p, CHANGE))
GUARD(futimes, (int fd, const struct timeval t[2]), (fd, t), FD(fd))
GUARD(futimens, (int fd, const struct timespec t[2]), (fd, t), FD(fd))
GUARD(utimensat, (int d, Path p, const struct timespec t[2], int f), (d, p, t, f), AT(d, p, BY(f)))
GUARD(setxattr, (Path p, Path key, const void *v, size_t size, int f), (p, key, v, size, f), PATH(p, CHANGE))

ALIAS(truncate64, truncate);
