/* Preloaded into a program, gives it a resolver, a wall clock and a disk that a test controls through files
 * in the folder $STAND_INS. The file NAME lists the addresses of the host NAME, and its look-up hangs while
 * the file is empty. The file "clock" has the seconds by which the wall clock is ahead. The file "lose" has a
 * text: the next sync of a file that holds it fails, the file is zeroed from there on, and "lose" is removed.
 * The file "boot" has the id of the host's boot.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MOST_TEXT = 256 };

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    char boot[4096];
    snprintf(boot, sizeof boot, "%s/boot", getenv("STAND_INS"));
    bool is_replaced = strcmp(path, "/proc/sys/kernel/random/boot_id") == 0 && access(boot, R_OK) == 0;
    return (int)syscall(SYS_openat, AT_FDCWD, is_replaced ? boot : path, flags, mode);
}

/* ThreadSanitizer does not see the file being opened. If it saw the rest, it would take the descriptor for
 * the one that last had this number. */
static bool read_file(const char *name, char *text) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_INS"), name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : syscall(SYS_read, file, text, MOST_TEXT - 1);
    text[size < 0 ? 0 : size] = '\0';
    return file >= 0 && syscall(SYS_close, file) == 0;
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

/* After a failed sync the kernel calls the pages clean, so their bytes never reach the disk. */
static bool zero_from(int descriptor, const char *text) {
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    size_t size = (size_t)status.st_size;
    int file = open(path, O_RDWR | O_CLOEXEC);
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (bytes == MAP_FAILED)
        return false;
    char *found = memmem(bytes, size, text, strlen(text));
    if (found)
        memset(found, 0, size - (size_t)(found - bytes));
    munmap(bytes, size);
    return found != NULL;
}

static int sync_or_lose(long call, int descriptor) {
    char text[MOST_TEXT], path[4096];
    if (!read_file("lose", text) || !zero_from(descriptor, text))
        return (int)syscall(call, descriptor);
    snprintf(path, sizeof path, "%s/lose", getenv("STAND_INS"));
    unlink(path);
    errno = EIO;
    return -1;
}

int fdatasync(int descriptor) {
    return sync_or_lose(SYS_fdatasync, descriptor);
}

int fsync(int descriptor) {
    return sync_or_lose(SYS_fsync, descriptor);
}
