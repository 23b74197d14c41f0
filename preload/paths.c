/* Decides whether a path leads into a model. The kernel is asked first, and most paths end there. */
#include "shim.h"

#define MAX_LINKS 40 /* as in Linux */

/* The mount that an absolute path without links or dots is in, and its name there. */
static const struct mount *mount_of(const char *path, const char **name)
{
    const struct mount *mount;
    size_t length = sizeof mount->shown - 1;
    for (int left = all_mounts(&mount); left; left--, mount++)
        if (strncmp(path, mount->shown, length) == 0 && (!path[length] || path[length] == '/')) {
            *name = path + length + (path[length] == '/');
            return mount;
        }
    return NULL;
}

static bool starting_point(int folder, char here[PATH_MAX], struct place *place)
{
    if (is_handle(folder, &place->item))
        return shown_path(place->item, here);
    char link[32] = "/proc/self/cwd";
    if (folder != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    ssize_t length = REAL(readlink)(link, here, PATH_MAX - 1);
    if (length <= 0 || *here != '/')
        return false;
    here[length == 1 ? 0 : length] = 0;
    return true;
}

/* Walks as the kernel would if the models were mounted. `here` is empty at the root. */
static bool walk(int folder, const char *path, bool follow, struct place *place)
{
    char *here = place->path, ahead[PATH_MAX];
    size_t length = strlen(path);
    *here = 0;
    if (length >= sizeof ahead || (*path != '/' && !starting_point(folder, here, place)))
        return false;
    /* What is still to be walked lies at the end, so that a link's target can be put before it. */
    char *rest = strcpy(ahead + sizeof ahead - length - 1, path);
    bool entered = place->item.mount;
    for (int links = 0; *rest;) {
        if (place->item.entry && !place->item.entry->is_folder)
            return place->item.entry = NULL, place->error = ENOTDIR, true;
        rest += strspn(rest, "/");
        char *part = rest, *parent_end = here + strlen(here);
        rest += length = strcspn(rest, "/");
        if (length == 0 || (length == 1 && *part == '.'))
            continue;
        if (parent_end + length + 2 > here + PATH_MAX)
            return false;
        if (length == 2 && part[0] == '.' && part[1] == '.')
            *(strrchr(here, '/') ?: here) = 0;
        else
            *(char *)mempcpy(stpcpy(parent_end, "/"), part, length) = 0;

        const char *name;
        bool is_last = !rest[strspn(rest, "/")];
        place->item.mount = mount_of(here, &name);
        place->item.entry = place->item.mount ? find_entry(place->item.mount, name) : NULL;
        entered |= place->item.mount != NULL;
        if (place->item.mount && !place->item.entry)
            return place->only_last_is_missing = is_last, place->error = ENOENT, true;
        if (place->item.mount || !*here || (!*rest && !follow))
            continue;

        ssize_t target = REAL(readlink)(here, ahead, rest - ahead);
        struct stat status;
        if (target < 0 && errno != EINVAL && !is_last)
            return false;
        if (target < 0)
            continue;
        if (target == rest - ahead || ++links > MAX_LINKS)
            return false;
        if (REAL(stat)(here, &status) == 0 && recognize(&status, &place->item)) { /* such as /dev/stdin */
            entered = shown_path(place->item, here);
        } else {
            rest = memmove(rest - target, ahead, target);
            *(*rest == '/' ? here : parent_end) = 0;
        }
    }
    if (place->item.entry)
        return mirror_path(place->item, place->path);
    if (!*here)
        strcpy(here, "/");
    return entered;
}

bool locate(int folder, const char *path, bool follow, struct place *place)
{
    const struct mount *first;
    struct stat status;
    struct item item;
    if (!path || !*path || !all_mounts(&first))
        return false;
    int error = errno;
    /* From a handle, ".." leads to where handles are made. */
    bool doubtful = REAL(fstatat)(folder, path, &status, follow ? 0 : AT_SYMLINK_NOFOLLOW) == 0
                        ? recognize(&status, &item) || strstr(path, "..")
                        : errno == ENOENT;
    place->item = (struct item){0};
    place->error = place->only_last_is_missing = 0;
    bool found = doubtful && walk(folder, path, follow, place);
    errno = error;
    return found;
}
