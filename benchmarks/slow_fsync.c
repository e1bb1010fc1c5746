/* Preloaded into the daemon, this adds FSYNC_US microseconds to each flush. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

static int slowly(const char *name, int fd) {
    int (*flush)(int) = dlsym(RTLD_NEXT, name);
    usleep(atoi(getenv("FSYNC_US")));
    return flush(fd);
}

int fsync(int fd) { return slowly("fsync", fd); }

int fdatasync(int fd) { return slowly("fdatasync", fd); }
