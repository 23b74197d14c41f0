/* Reads a file in one of the ways that C programs do, and writes what it got: shim_calls WAY FOLDER NAME */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define WAY(name) (strcmp(way, name) == 0)
#define THREADS 8

static char buffer[300007], path[PATH_MAX], *all;
static volatile size_t step = sizeof buffer;  /* unknown to the compiler, so that it calls the */
static volatile int read_only = O_RDONLY;     /* fortified variants */
static int fd;
static off_t size;

static ssize_t put(const char *data, ssize_t length)
{
    CHECK(length >= 0);
    CHECK(write(1, data, length) == length);
    return length;
}

static void put_stream(FILE *stream)
{
    CHECK(stream);
    long at = ftell(stream);
    for (size_t got, turn = 0; (got = fread(buffer, 1, turn % 3 ? step : 100, stream)); turn++) {
        CHECK(ftell(stream) == (at += put(buffer, got)));
        if (turn == 2) /* the buffer must not be taken for what lies before the offset */
            CHECK(fseek(stream, -1, SEEK_CUR) == 0 && getc(stream) == (unsigned char)buffer[got - 1]);
        if (turn == 4)
            CHECK(ungetc(getc(stream), stream) != EOF);
    }
    CHECK(!ferror(stream));
}

static void put_rest(int from)
{
    while (put(buffer, read(from, buffer, step)))
        continue;
}

static void *read_stripes(void *number)
{
    for (off_t at = (long)number * 70001; at < size; at += THREADS * 70001)
        CHECK(pread(fd, all + at, 70001, at) > 0);
    return NULL;
}

static void by_descriptor(const char *way)
{
    struct iovec parts[] = {{buffer, 7}, {buffer + 7, step - 7}};
    ssize_t got;
    off_t at = 0;
    if (WAY("read")) {
        put_rest(fd);
    } else if (WAY("pread")) {
        while ((got = put(buffer, pread(fd, buffer, at % 2 ? step : step / 3 | 1, at))))
            at += got;
        CHECK(lseek(fd, 0, SEEK_CUR) == 0);
    } else if (WAY("readv")) {
        while (put(buffer, readv(fd, parts, 2)))
            continue;
        CHECK(lseek(fd, 0, SEEK_CUR) == size);
    } else if (WAY("preadv")) {
        at = lseek(fd, put(buffer, preadv(fd, parts, 2, 0)), SEEK_SET);
        while (put(buffer, preadv2(fd, parts, 2, -1, 0)))
            continue;
    } else if (WAY("sendfile") || WAY("copy_file_range")) {
        while ((got = WAY("sendfile") ? sendfile(1, fd, &at, size)
                                      : copy_file_range(fd, NULL, 1, NULL, size, 0)))
            CHECK(got > 0);
    } else if (WAY("splice")) {
        int ends[2];
        CHECK(pipe(ends) == 0);
        while ((got = splice(fd, NULL, ends[1], NULL, size, 0)))
            CHECK(got > 0), put(buffer, read(ends[0], buffer, got));
    } else if (WAY("seek_data")) {
        CHECK(lseek(fd, size / 2, SEEK_DATA) == size / 2 && lseek(fd, 0, SEEK_HOLE) == size);
        CHECK(lseek(fd, size, SEEK_DATA) < 0 && errno == ENXIO && lseek(fd, -size, SEEK_END) == 0);
        put_rest(fd);
    } else if (WAY("mmap")) {
        for (; at < size; at += 1 << 16) { /* a page shows more than was asked for */
            char *memory = mmap(NULL, (1 << 16) - 4095, PROT_READ, MAP_SHARED, fd, at);
            CHECK(memory != MAP_FAILED);
            put(memory, size - at < 1 << 16 ? size - at : 1 << 16);
        }
    } else if (WAY("mremap")) {
        char *memory = mremap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0), 4096, size, MREMAP_MAYMOVE);
        CHECK(memory != MAP_FAILED);
        put(memory, size);
    } else if (WAY("dup")) {
        int copies[] = {fd, dup(fd), fcntl(fd, F_DUPFD, 100), dup2(fd, 200)};
        while (put(buffer, read(copies[at++ % 4], buffer, step)))
            continue;
    } else if (WAY("closefrom")) { /* closes the shim's own, and gives its number to another file */
        put(buffer, read(fd, buffer, step));
        closefrom(fd + 1);
        CHECK(dup2(open("/dev/zero", read_only), 256) == 256);
        put_rest(fd);
    } else if (WAY("fork")) {
        int status;
        if (!fork())
            _exit(!put(buffer, read(fd, buffer, step)));
        CHECK(wait(&status) > 0 && status == 0);
        put(buffer, read(fd, buffer, step));
        CHECK(dup2(fd, 0) == 0 && execlp("cat", "cat", NULL) == 0);
    } else if (WAY("threads")) {
        pthread_t threads[THREADS];
        all = malloc(size + 70001);
        for (long i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, read_stripes, (void *)i);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        put(all, size);
    } else if (WAY("fdopen")) {
        put_stream(fdopen(fd, "rb"));
    } else if (WAY("raw")) {
        while (put(buffer, syscall(SYS_read, fd, buffer, step)))
            continue;
    } else {
        CHECK(!"a known way");
    }
}

int main(int count, char **words)
{
    const char *way = words[1], *folder = words[2], *name = words[3];
    char resolved[PATH_MAX];
    struct stat named, opened;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (WAY("stdin"))
        return put_stream(stdin), 0;
    CHECK(stat(path, &named) == 0);
    size = named.st_size;
    if (WAY("fopen")) {
        FILE *stream = fopen(path, "rb");
        CHECK(stream && fseek(stream, 0, SEEK_END) == 0 && ftell(stream) == size);
        CHECK(fstat(fileno(stream), &opened) == 0 && opened.st_size == size);
        rewind(stream);
        put_stream(stream);
        CHECK(fclose(stream) == 0);
    } else if (WAY("freopen")) {
        put_stream(freopen(path, "r", fopen(path, "r")));
    } else if (WAY("openat")) {
        DIR *listing = opendir(folder);
        CHECK(listing);
        put_rest(openat(dirfd(listing), name, read_only));
        CHECK(closedir(listing) == 0);
    } else if (WAY("glob")) {
        glob_t found;
        struct dirent **entries;
        CHECK(scandir(folder, &entries, NULL, alphasort) > 2);
        path[strlen(path) - 1] = '*';
        CHECK(glob(path, 0, NULL, &found) == 0 && realpath(found.gl_pathv[0], resolved));
        CHECK(strncmp(resolved, folder, strlen(folder)) == 0);
        put_rest(open(resolved, read_only));
    } else {
        CHECK((fd = open(path, read_only)) >= 0 && fstat(fd, &opened) == 0 && S_ISREG(opened.st_mode));
        CHECK(opened.st_ino == named.st_ino && opened.st_size == size && opened.st_blocks * 512 >= size);
        by_descriptor(way);
    }
    return 0;
}
