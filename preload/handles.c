/* The descriptors that stand for a model's folders, and for its files while they have holes. */
#include "shim.h"

int make_handle(struct item item, int flags)
{
    static _Atomic unsigned made;
    char path[PATH_MAX + 32];
    for (;;) {
        snprintf(path, sizeof path, "%s-%d-%u", item.mount->socket, getpid(), made++);
        if (REAL(mkdir)(path, 0700) == 0)
            break;
        if (errno != EEXIST)
            return fail(EIO);
    }
    int fd = REAL(open)(path, O_RDONLY | (flags & (O_CLOEXEC | O_NONBLOCK))), error = errno;
    struct timespec mark = {item.entry - item.mount->entries, item.mount->tag};
    bool removed = REAL(rmdir)(path) == 0;
    if (fd < 0)
        return fail(error);
    if (removed && REAL(futimens)(fd, (struct timespec[]){mark, mark}) == 0)
        return fd;
    close_quietly(fd);
    return fail(EIO);
}

bool recognize(const struct stat *status, struct item *item)
{
    const struct mount *mount;
    if (S_ISDIR(status->st_mode) && status->st_nlink == 0)
        for (int left = all_mounts(&mount); left; left--, mount++)
            if (status->st_mtim.tv_nsec == mount->tag &&
                (uint64_t)status->st_mtime < mount->header->entries) {
                *item = (struct item){mount, &mount->entries[status->st_mtime]};
                return true;
            }
    return false;
}

/* `fd` may be AT_FDCWD. */
bool is_handle(int fd, struct item *item)
{
    struct stat status;
    int error = errno;
    bool known = quick_fstat(fd, &status) == 0 && recognize(&status, item);
    errno = error;
    return known;
}

bool is_file_handle(int fd, struct item *item)
{
    return fd >= 0 && is_handle(fd, item) && !item->entry->is_folder;
}
