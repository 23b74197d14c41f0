/* The models that `potluck run` has named in the environment. */
#include "shim.h"

#include <pthread.h>
#include <sys/mman.h>

#define MIRROR_VARIABLE "POTLUCK_MIRROR_"

static struct mount mounts[MAX_MOUNTS];
static int mount_count;

static bool join(char path[PATH_MAX], const char *folder, const char *middle, const char *name)
{
    if (strlen(folder) + strlen(middle) + strlen(name) + 2 > PATH_MAX)
        return !fail(ENAMETOOLONG);
    char *end = stpcpy(stpcpy(path, folder), middle);
    if (*name)
        stpcpy(stpcpy(end, "/"), name);
    return true;
}

static const void *map_file(const char *folder, const char *name, size_t *size)
{
    char path[PATH_MAX];
    struct stat status;
    void *memory = MAP_FAILED;
    int fd = join(path, folder, "", name) ? REAL(open)(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    if (REAL(fstat)(fd, &status) == 0)
        memory = REAL(mmap)(NULL, *size = status.st_size, PROT_READ, MAP_SHARED, fd, 0);
    close_quietly(fd);
    return memory == MAP_FAILED ? NULL : memory;
}

/* `setting` is the model's id, "=", and its mirror. */
static bool load_mount(struct mount *mount, const char *setting)
{
    char variable[sizeof "POTLUCK_SOCKET_" + ID_DIGITS] = "POTLUCK_SOCKET_";
    if (strspn(setting, "0123456789abcdef") != ID_DIGITS || setting[ID_DIGITS] != '=')
        return false;
    memcpy(stpcpy(mount->shown, SHOWN_PREFIX), setting, ID_DIGITS);
    const char *id = mount->shown + strlen(SHOWN_PREFIX), *socket = getenv(strcat(variable, id));
    if (!socket || *socket != '/' || !join(mount->socket, socket, "", "") ||
        !join(mount->mirror, setting + ID_DIGITS + 1, "", ""))
        return false;

    size_t index_size, present_size;
    const struct header *header = mount->header = map_file(mount->mirror, "index", &index_size);
    mount->present = map_file(mount->mirror, "present", &present_size);
    if (!header || !mount->present || index_size < sizeof *header || header->format != SHIM_FORMAT ||
        present_size < header->chunks)
        return false;
    mount->entries = (const struct entry *)(header + 1);
    mount->ends = (const int64_t *)(mount->entries + header->entries);
    mount->names = (const char *)(mount->ends + header->chunks);
    mount->tag = 1 + strtoull(id, NULL, 16) % 999999999;
    mount->uses = REAL(mmap)(NULL, header->entries * sizeof *mount->uses, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mount->uses != MAP_FAILED && mount->names < (const char *)header + index_size;
}

static void load_mounts(void)
{
    int error = errno;
    for (char **variable = environ; variable && *variable && mount_count < MAX_MOUNTS; variable++)
        if (strncmp(*variable, MIRROR_VARIABLE, strlen(MIRROR_VARIABLE)) == 0)
            mount_count += load_mount(&mounts[mount_count], *variable + strlen(MIRROR_VARIABLE));
    errno = error;
}

/* Other libraries' constructors may call the shim before its own has run. */
int all_mounts(const struct mount **first)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (environ) /* it is not yet set for an allocator that the loader starts */
        pthread_once(&once, load_mounts);
    *first = mounts;
    return mount_count;
}

/* Later the program may have changed its environment, and dlsym is not safe in a signal handler. */
__attribute__((constructor)) static void start_up(void)
{
    extern struct hidden __start_hidden_functions[], __stop_hidden_functions[];
    const struct mount *first;
    for (struct hidden *hidden = __start_hidden_functions; hidden < __stop_hidden_functions; hidden++)
        look_up(hidden);
    all_mounts(&first);
}

const struct entry *find_entry(const struct mount *mount, const char *name)
{
    for (uint32_t low = 0, high = mount->header->entries; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        int order = strcmp(name, mount->names + mount->entries[middle].name);
        if (order == 0)
            return &mount->entries[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

bool mirror_path(struct item item, char path[PATH_MAX])
{
    return join(path, item.mount->mirror, "/files", item.mount->names + item.entry->name);
}

bool shown_path(struct item item, char path[PATH_MAX])
{
    return join(path, item.mount->shown, "", item.mount->names + item.entry->name);
}
