/* Makes a model look like a folder, at a path that cannot exist. docs/shim.md has the design.
 *
 * A program never holds a descriptor of a file with holes. It holds a "handle": a removed directory,
 * whose modification time names the file and whose offset is the file's. The kernel carries that through
 * dup, fork and exec, so there is no table of descriptors, and whatever bypasses the shim gets an error.
 */
#pragma once

#undef _FORTIFY_SOURCE /* its inline wrappers have the names that are defined here */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

_Static_assert(sizeof(off_t) == 8, "the 64-bit variants are aliases");

#define EXPORT __attribute__((visibility("default")))
/* In assembly, since the 64-bit variants are declared with other names for the same types. */
#define ALIAS(name, target) __asm__(".globl " #name "\n.type " #name ", %function\n.set " #name ", " #target)

struct hidden {
    const char *name;
    void *_Atomic function;
};

static inline void *look_up(struct hidden *hidden)
{
    void *function = hidden->function;
    if (!function)
        hidden->function = function = dlsym(RTLD_NEXT, hidden->name);
    return function;
}

/* The function that this library hides. The section lets start-up look them all up. */
#define REAL(name)                                                                        \
    ({                                                                                    \
        static struct hidden next __attribute__((section("hidden_functions"))) = {#name}; \
        (__typeof__(&name))look_up(&next);                                                \
    })

#define SHIM_FORMAT 1
#define MAX_MOUNTS 8
#define ID_DIGITS 12
#define SHOWN_PREFIX "/proc/potluck-" /* not even root can create anything there */

/* A mirror's index: this header, the entries by name, where each chunk ends in its file, and the names. */
struct header {
    uint32_t format, entries, chunks, unused;
    int64_t time; /* that every file shows */
};

struct entry {
    uint32_t name, is_folder, first_chunk, chunks;
    int64_t size;
};

/* What this process has of one file. */
struct use {
    _Atomic int held;                  /* a descriptor of the sparse file, or 0 */
    _Atomic uint64_t device, inode;    /* by which to notice that the program has closed it */
    void *_Atomic view;                /* the shim's own mapping of it */
    _Atomic uintptr_t lowest, highest; /* around the program's mappings */
};

struct mount {
    char shown[sizeof SHOWN_PREFIX + ID_DIGITS], mirror[PATH_MAX], socket[PATH_MAX];
    long tag; /* the nanoseconds of its handles' time */
    const struct header *header;
    const struct entry *entries;
    const int64_t *ends;
    const char *names;
    const char *present; /* a byte for each chunk, which the node sets after writing the chunk */
    struct use *uses;
};

/* A file or a folder of a model. */
struct item {
    const struct mount *mount;
    const struct entry *entry;
};

/* Where a path leads. Without an entry, `error` says why there is none. */
struct place {
    struct item item;
    int error;
    bool only_last_is_missing;
    char path[PATH_MAX]; /* in the mirror; or without a mount, where the path comes out of the model again */
};

static inline int fail(int error)
{
    errno = error;
    return -1;
}

static inline void close_quietly(int fd)
{
    int error = errno;
    close(fd);
    errno = error;
}

/* glibc's fstat has the kernel parse an empty path, which doubles its cost. */
static inline int quick_fstat(int fd, struct stat *status)
{
#if defined __x86_64__ || defined __aarch64__
    if (fd != AT_FDCWD)
        return syscall(SYS_fstat, fd, status);
#endif
    return REAL(fstatat)(fd, "", status, AT_EMPTY_PATH);
}

extern void __chk_fail(void) __attribute__((noreturn));

/* mounts.c */
int all_mounts(const struct mount **first);
const struct entry *find_entry(const struct mount *mount, const char *name);
bool mirror_path(struct item item, char path[PATH_MAX]);
bool shown_path(struct item item, char path[PATH_MAX]);

/* handles.c */
int make_handle(struct item item, int flags);
bool recognize(const struct stat *status, struct item *item);
bool is_handle(int fd, struct item *item);
bool is_file_handle(int fd, struct item *item);

/* blocks.c */
bool is_whole(struct item item);
int fetch(struct item item, off_t offset, size_t length);

/* paths.c. False for a path that has nothing to do with a model. */
bool locate(int folder, const char *path, bool follow, struct place *place);

/* opening.c */
int open_place(const struct place *place, int flags, mode_t mode);
