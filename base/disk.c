/* The operating system's disk. A handle is a descriptor. */
#include "kbn/base/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/random.h"

/* There is only one such disk, so its functions need no state. */
#define UNUSED __attribute__((unused))

/* A new folder survives a power cut only once each folder above it is synced. Some may be closed to us. */
static void sync_parents(const char *path) {
    KBN_AUTO_FREE char *parent = realpath(path, NULL);
    for (char *slash; parent && (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        kbn_folder_sync(*parent ? parent : "/", NULL);
    }
}

static int lock_folder(UNUSED kbn_disk *disk, const char *path, kbn_error *err) {
    if (access(path, F_OK) != 0) {
        if (!kbn_folder_make(path, err))
            return -1;
        sync_parents(path);
    }
    return kbn_folder_lock(path, err);
}

static bool remove_folder(UNUSED kbn_disk *disk, const char *path) {
    return rmdir(path) == 0;
}

static int open_name(UNUSED kbn_disk *disk, int folder, const char *name, kbn_disk_mode mode) {
    static const int flags[] = {[KBN_DISK_FILE] = O_RDWR,
                                [KBN_DISK_MAKE_FILE] = O_RDWR | O_CREAT,
                                [KBN_DISK_FOLDER] = O_RDONLY | O_DIRECTORY,
                                [KBN_DISK_MAKE_FOLDER] = O_RDONLY | O_DIRECTORY};
    if (mode == KBN_DISK_MAKE_FOLDER && mkdirat(folder, name, 0700) != 0 && errno != EEXIST)
        return -1;
    return openat(folder, name, flags[mode] | O_NOFOLLOW | O_CLOEXEC, 0600);
}

static int duplicate(UNUSED kbn_disk *disk, int file) {
    return fcntl(file, F_DUPFD_CLOEXEC, 0);
}

static void close_handle(UNUSED kbn_disk *disk, int handle) {
    close(handle);
}

static bool list(kbn_disk *disk, int folder, kbn_strings *names) {
    int own = open_name(disk, folder, ".", KBN_DISK_FOLDER);
    DIR *listing = own < 0 ? NULL : fdopendir(own);
    if (!listing) {
        if (own >= 0)
            close(own);
        return false;
    }
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(listing)))
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            kbn_strings_add(names, entry->d_name);
    int failure = errno;
    closedir(listing);
    errno = failure;
    return !failure;
}

static bool rename_file(UNUSED kbn_disk *disk, int folder, const char *name, int new_folder,
                        const char *new_name) {
    return renameat(folder, name, new_folder, new_name) == 0;
}

static bool remove_file(UNUSED kbn_disk *disk, int folder, const char *name) {
    return unlinkat(folder, name, 0) == 0;
}

static bool is_gone(UNUSED kbn_disk *disk, int handle, int folder, const char *name) {
    struct stat held, named;
    if (fstatat(folder < 0 ? AT_FDCWD : folder, name, &named, 0) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    return fstat(handle, &held) == 0 && (held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}

/* File times advance in ticks, so a second change within the tick of the first would leave no trace. */
static uint64_t change_stamp(UNUSED kbn_disk *disk, int folder) {
    enum { NS_PER_S = 1000000000, FINE_TICK_NS = 20000000, COARSE_TICK_NS = 2 * NS_PER_S };
    struct stat status;
    struct timespec now;
    if (clock_gettime(CLOCK_REALTIME, &now) != 0 || fstat(folder, &status) != 0)
        return 0;
    uint64_t changed_ns = (uint64_t)status.st_ctim.tv_sec * NS_PER_S + (uint64_t)status.st_ctim.tv_nsec;
    uint64_t age_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec - changed_ns;
    return age_ns < (status.st_ctim.tv_nsec ? FINE_TICK_NS : COARSE_TICK_NS) ? 0 : changed_ns;
}

static int64_t size_of(UNUSED kbn_disk *disk, int file) {
    return lseek(file, 0, SEEK_END);
}

static int64_t read_at(UNUSED kbn_disk *disk, int file, uint64_t offset, void *bytes, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(file, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += (size_t)KBN_MAX(got, 0);
    }
    return (int64_t)done;
}

static bool write_at(UNUSED kbn_disk *disk, int file, uint64_t offset, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(file, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)KBN_MAX(written, 0);
    }
    return true;
}

static bool truncate_file(UNUSED kbn_disk *disk, int file, uint64_t size) {
    return ftruncate(file, (off_t)size) == 0;
}

static bool allocate(UNUSED kbn_disk *disk, int file, uint64_t size) {
    errno = posix_fallocate(file, 0, (off_t)size);
    return errno == 0;
}

static bool discard(UNUSED kbn_disk *disk, int file, uint64_t offset, uint64_t size) {
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) == 0;
}

static bool sync_handle(UNUSED kbn_disk *disk, int handle) {
    struct stat status;
    bool is_folder = fstat(handle, &status) == 0 && S_ISDIR(status.st_mode);
    return (is_folder ? fsync(handle) : fdatasync(handle)) == 0;
}

static uint64_t free_bytes(UNUSED kbn_disk *disk, int folder) {
    struct statvfs status;
    return fstatvfs(folder, &status) == 0 ? (uint64_t)status.f_bavail * status.f_frsize : 0;
}

static uint64_t random_number(UNUSED kbn_disk *disk) {
    return kbn_random_from_system().state;
}

kbn_disk *kbn_system_disk(void) {
    static kbn_disk disk = {.lock_folder = lock_folder,
                            .remove_folder = remove_folder,
                            .open = open_name,
                            .duplicate = duplicate,
                            .close = close_handle,
                            .list = list,
                            .rename = rename_file,
                            .remove = remove_file,
                            .is_gone = is_gone,
                            .change_stamp = change_stamp,
                            .size = size_of,
                            .read = read_at,
                            .write = write_at,
                            .truncate = truncate_file,
                            .allocate = allocate,
                            .discard = discard,
                            .sync = sync_handle,
                            .free_bytes = free_bytes,
                            .random = random_number};
    return &disk;
}
