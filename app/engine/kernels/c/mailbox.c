#include "mailbox.h"

#include <sched.h>

#include "records.h"

#ifdef _WIN32
#include <windows.h>

static int write_byte(int64_t pipe) { return WriteFile((HANDLE)(intptr_t)pipe, "", 1, &(DWORD){0}, NULL); }
static int read_byte(const mailbox_end *end) {
    DWORD count;
    return ReadFile((HANDLE)(intptr_t)end->incoming, &(char){0}, 1, &count, NULL) && count;
}
#else
#include <errno.h>
#include <poll.h>
#include <unistd.h>

static int write_byte(int64_t pipe) {
    ssize_t count;
    while ((count = write((int)pipe, "", 1)) < 0 && errno == EINTR) {}
    return count > 0;
}

/* A child that hangs in the kernel keeps its pipe open even after it has been killed. */
static int read_byte(const mailbox_end *end) {
    struct pollfd pipe = {(int)end->incoming, POLLIN};
    while (poll(&pipe, 1, 1000) <= 0)
        if (atomic_load(&end->is_abandoned)) return 0;
    return read(pipe.fd, &(char){0}, 1) > 0;
}
#endif

/* If the other process has ended, the wait that follows says so. */
void mailbox_post(const mailbox_end *end, atomic_int *semaphore) {
    if (atomic_fetch_add(semaphore, 1) < 0) write_byte(end->outgoing);
}

int mailbox_wait(const mailbox_end *end, atomic_int *semaphore) {
    for (double started = potluck_now(); atomic_load(semaphore) <= 0 && potluck_now() - started < end->spin_s;)
        sched_yield();
    return atomic_fetch_sub(semaphore, 1) > 0 || read_byte(end);
}
