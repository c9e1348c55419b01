/* Preloaded into a program, gives it a resolver and a wall clock that a test controls through files in the
 * folder $STAND_INS. The file NAME lists the addresses of the host NAME, and its look-up hangs while the file
 * is empty. The file "clock" has the seconds by which the wall clock is ahead. */
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_TEXT = 256 };

static bool read_file(const char *name, char *text) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_INS"), name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, MOST_TEXT - 1);
    text[size < 0 ? 0 : size] = '\0';
    return file >= 0 && close(file) == 0;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    __typeof__(getaddrinfo) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    char text[MOST_TEXT];
    if (!name || !hints || hints->ai_flags & AI_NUMERICHOST || !read_file(name, text))
        return real(name, service, hints, found);
    while (!*text && usleep(50000) == 0)
        read_file(name, text);
    for (char *rest = text, *address; (address = strsep(&rest, " "));)
        if (real(address, service, hints, found) == 0)
            found = &(*found)->ai_next;
    return 0;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    char text[MOST_TEXT];
    bool moved = clock == CLOCK_REALTIME && getenv("STAND_INS") && read_file("clock", text);
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    time->tv_sec += moved ? strtol(text, NULL, 10) : 0;
    return result;
}
