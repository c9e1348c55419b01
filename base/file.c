#include "kbn/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kbn/base/text.h"

static void close_descriptor(const int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
}

bool kbn_file_read(const char *path, size_t limit, kbn_buffer *out, kbn_error *err) {
    enum { STEP = 65536 };
    KBN_AUTO(close_descriptor) int file = strcmp(path, "-") == 0 ? dup(0) : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return kbn_fail_errno(err, "cannot read %s", path);
    struct stat status;
    bool too_large = fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                     status.st_size - lseek(file, 0, SEEK_CUR) > (off_t)KBN_MIN(limit, INT64_MAX);
    for (size_t total = 0; total <= limit && !too_large;) {
        ssize_t got = read(file, kbn_buffer_reserve(out, STEP), STEP);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return kbn_fail_errno(err, "cannot read %s", path);
        kbn_buffer_commit(out, (size_t)got);
        if (got == 0)
            return true;
        total += (size_t)got;
    }
    return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "%s is larger than the limit of %zu bytes", path, limit);
}

bool kbn_file_has_more_lines(FILE *file, size_t most) {
    char block[16384];
    size_t ends = 0;
    for (size_t got; file && ends <= most && (got = fread(block, 1, sizeof block, file));)
        for (const char *at = block; (at = memchr(at, '\n', (size_t)(block + got - at))); at++)
            ends++;
    if (file)
        fclose(file);
    return ends > most;
}

bool kbn_file_read_text(const char *path, size_t limit, kbn_buffer *out, kbn_error *err) {
    KBN_AUTO_BUFFER bytes = {0};
    if (!kbn_file_read(path, limit, &bytes, err))
        return false;
    int line;
    if (!kbn_text_check(bytes.data, bytes.size, &line, err))
        return kbn_fail_within(err, "%s:%d", path, line);
    kbn_text_normalize(bytes.data, bytes.size, out);
    return true;
}

bool kbn_file_read_credentials(const char *path, size_t limit, kbn_buffer *out, kbn_error *err) {
    if (!kbn_file_read(path, limit, out, err))
        return false;
    const char *nul = memchr(out->data, '\0', out->size);
    if (nul)
        return kbn_fail(err,
                        "%s:%d: a secret cannot hold a NUL byte; if the file is UTF-16, convert it with "
                        "\"iconv -f UTF-16 -t UTF-8\"",
                        path, kbn_text_line_at(out->data, (size_t)(nul - out->data)));
    for (size_t mark; (mark = kbn_utf8_mark_length(out->data, out->size));)
        kbn_buffer_consume(out, mark);
    return true;
}

static bool has_ascii_control(const char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            return true;
    return false;
}

char *kbn_file_read_secret(const char *path, kbn_error *err) {
    enum { MAX_SECRET_BYTES = 4096 };
    KBN_AUTO_BUFFER bytes = {0};
    if (!kbn_file_read_credentials(path, MAX_SECRET_BYTES, &bytes, err))
        return NULL;
    const char *secret = kbn_text_trim(bytes.data);
    if (*secret && !has_ascii_control(secret))
        return kbn_strdup(secret);
    kbn_error_set(err, KBN_FAULT_INVALID, "%s must hold the secret alone, on one line", path);
    return NULL;
}

bool kbn_write_all(int descriptor, const void *bytes, size_t size) {
    for (const char *at = bytes; size;) {
        ssize_t written = write(descriptor, at, size);
        if (written < 0 && errno != EINTR)
            return false;
        at += KBN_MAX(written, 0);
        size -= (size_t)KBN_MAX(written, 0);
    }
    return true;
}

/* Some file systems cannot rename in this way, and others have no hard links. */
static int rename_unless_taken(const char *draft, const char *path) {
    int status = renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE);
    if (status == 0 || errno != EINVAL)
        return status;
    return link(draft, path) == 0 ? unlink(draft) : -1;
}

static bool write_by_draft(const char *path, const void *bytes, size_t size, mode_t mode,
                           int (*put_in_place)(const char *draft, const char *path), kbn_error *err) {
    KBN_AUTO_FREE char *draft = kbn_format("%s.XXXXXX", path);
    KBN_AUTO(close_descriptor) int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return kbn_fail_errno(err, "cannot write %s", path);
    if (fchmod(file, mode) != 0 || !kbn_write_all(file, bytes, size) || fsync(file) != 0 ||
        put_in_place(draft, path) != 0) {
        kbn_error_set_errno(err, "cannot write %s", path);
        unlink(draft);
        return false;
    }
    KBN_AUTO_FREE char *folder = kbn_path_beside(path, ".");
    return kbn_folder_sync(folder, err);
}

bool kbn_file_replace(const char *path, const void *bytes, size_t size, mode_t mode, kbn_error *err) {
    return write_by_draft(path, bytes, size, mode, rename, err);
}

bool kbn_file_create(const char *path, const void *bytes, size_t size, mode_t mode, kbn_error *err) {
    return write_by_draft(path, bytes, size, mode, rename_unless_taken, err);
}

bool kbn_folder_make(const char *path, kbn_error *err) {
    KBN_AUTO_FREE char *parent = kbn_strndup(path, strlen(path));
    int parent_failure = 0;
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = '\0';
        if (mkdir(parent, 0755) != 0 && errno != EEXIST && errno != ENOENT)
            parent_failure = errno;
        *slash = '/';
    }
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    /* That a parent is missing is not the cause. Why it could not be made is. */
    if (errno == ENOENT && parent_failure)
        errno = parent_failure;
    return kbn_fail_errno(err, "cannot make the folder %s", path);
}

bool kbn_folder_sync(const char *path, kbn_error *err) {
    KBN_AUTO(close_descriptor) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return (folder >= 0 && fsync(folder) == 0) || kbn_fail_errno(err, "cannot sync the folder %s", path);
}

/* It follows no link, since the owner could make one to any file. */
static bool hand_over(int folder, const char *name, const struct stat *owner) {
    KBN_AUTO(close_descriptor) int file = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    return file < 0 || fstat(file, &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1 ||
           status.st_uid != 0 || fchownat(file, "", owner->st_uid, owner->st_gid, AT_EMPTY_PATH) == 0;
}

bool kbn_folder_hand_over(const char *path, kbn_error *err) {
    DIR *folder = geteuid() == 0 ? opendir(path) : NULL;
    if (!folder)
        return true;
    struct stat owner;
    bool done = fstat(dirfd(folder), &owner) == 0;
    for (const struct dirent *entry; done && owner.st_uid != 0 && (entry = readdir(folder));)
        done = hand_over(dirfd(folder), entry->d_name, &owner);
    done = done || kbn_fail_errno(err, "cannot give the files in %s to its owner", path);
    closedir(folder);
    return done;
}

int kbn_folder_lock(const char *path, kbn_error *err) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
        return folder;
    if (errno == EWOULDBLOCK)
        kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "another process is using %s; give each its own --data",
                      path);
    else
        kbn_error_set_errno(err, "cannot use the folder %s", path);
    close_descriptor(&folder);
    return -1;
}

char *kbn_path_beside(const char *file, const char *path) {
    const char *slash = strrchr(file, '/');
    return kbn_format("%.*s%s", slash && path[0] != '/' ? (int)(slash + 1 - file) : 0, file, path);
}
