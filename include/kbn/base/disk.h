/* disk.h: the file system as a spool uses it, so that tests can put a failing disk in its place.
 *
 * A handle stands for an open file or folder. A function that fails returns false or -1, and sets errno.
 * Any thread may call sync(), on a handle that stays open meanwhile. */
#pragma once

#include "kbn/base/error.h"

typedef enum {
    KBN_DISK_FILE,      /* a file that exists */
    KBN_DISK_MAKE_FILE, /* a file, which is made if it is missing */
    KBN_DISK_FOLDER,    /* a folder that exists, or "." */
    KBN_DISK_MAKE_FOLDER,
} kbn_disk_mode;

typedef struct kbn_disk kbn_disk;
struct kbn_disk {
    /* Makes a folder and its parents, and locks it until the handle is closed. It also fills `err`. */
    int (*lock_folder)(kbn_disk *disk, const char *path, kbn_error *err);
    /* Removes an empty folder. */
    bool (*remove_folder)(kbn_disk *disk, const char *path);

    /* Opens a name in a folder. It follows no symbolic link. */
    int (*open)(kbn_disk *disk, int folder, const char *name, kbn_disk_mode mode);
    /* Returns a second handle, whose sync() tells of the failures of writes through the first. */
    int (*duplicate)(kbn_disk *disk, int file);
    void (*close)(kbn_disk *disk, int handle);
    bool (*list)(kbn_disk *disk, int folder, kbn_strings *names);
    bool (*rename)(kbn_disk *disk, int folder, const char *name, int new_folder, const char *new_name);
    bool (*remove)(kbn_disk *disk, int folder, const char *name);
    /* Returns whether `name` is known to lead elsewhere than to `handle`, or nowhere. With a `folder` of -1,
     * the name is a path. */
    bool (*is_gone)(kbn_disk *disk, int handle, int folder, const char *name);
    /* Returns a number that changes with the folder's list of names, or 0 if a change could go unseen. */
    uint64_t (*change_stamp)(kbn_disk *disk, int folder);

    int64_t (*size)(kbn_disk *disk, int file);
    /* Returns how many bytes it read, which are fewer than `size` only at the file's end. */
    int64_t (*read)(kbn_disk *disk, int file, uint64_t offset, void *bytes, size_t size);
    /* After a failure, a part may have been written. */
    bool (*write)(kbn_disk *disk, int file, uint64_t offset, const void *bytes, size_t size);
    bool (*truncate)(kbn_disk *disk, int file, uint64_t size);
    /* Makes the file at least `size` bytes long, with disk space for all of them. */
    bool (*allocate)(kbn_disk *disk, int file, uint64_t size);
    /* Gives the space of a range back, which then reads as zeros. Not every file system can. */
    bool (*discard)(kbn_disk *disk, int file, uint64_t offset, uint64_t size);
    /* Makes a file's bytes, or a folder's list of names, survive a power cut. What a failed call has lost
     * stays lost, even if the next call succeeds. */
    bool (*sync)(kbn_disk *disk, int handle);

    uint64_t (*free_bytes)(kbn_disk *disk, int folder);
    /* Returns a number that the authors of records cannot guess. A simulated disk takes it from its seed. */
    uint64_t (*random)(kbn_disk *disk);
};

/* Returns the operating system's disk, which is never freed. */
KBN_NONNULL kbn_disk *kbn_system_disk(void);
