/* Prints the seconds that reading the first BYTES of a file takes: shim WAY FILE STEP BYTES */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **words)
{
    size_t step = atol(words[3]), total = atol(words[4]), done = 0;
    char *buffer = memset(aligned_alloc(4096, step), 1, step);
    double started = now();
    FILE *stream = fopen(words[2], "rb");
    int fd = fileno(stream);
    if (strcmp(words[1], "mmap") == 0) {
        volatile char *memory = mmap(NULL, total, PROT_READ, MAP_SHARED, fd, 0);
        for (; done < total; done += step)
            memory[done];
    } else if (strcmp(words[1], "fread") == 0) {
        while (done < total && fread(buffer, step, 1, stream))
            done += step;
    } else if (strcmp(words[1], "pread") == 0) {
        while (done < total && pread(fd, buffer, step, done) == (ssize_t)step)
            done += step;
    } else {
        while (done < total && read(fd, buffer, step) == (ssize_t)step)
            done += step;
    }
    printf("%.9f\n", now() - started);
    return done != total;
}
