#include "privilege.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/capability.h>

/* These are the levels below a data folder: the spools' folder, a spool, its damaged bytes, and their files.
 */
enum { MOST_DEPTH = 4 };

/* NOLINTBEGIN(misc-no-recursion): MOST_DEPTH bounds it. */
static bool give_entries(int parent, const char *name, const struct passwd *user, int depth);

/* It follows no link and takes no file with a second name, since the user could have made either. */
static bool give(int parent, const char *name, const struct passwd *user, int depth) {
    int file = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0)
        return true;
    struct stat status;
    bool given = fstat(file, &status) == 0;
    if (given && S_ISDIR(status.st_mode) && depth < MOST_DEPTH)
        given = give_entries(file, ".", user, depth + 1);
    if (given && (S_ISDIR(status.st_mode) || (S_ISREG(status.st_mode) && status.st_nlink == 1)))
        given = fchownat(file, "", user->pw_uid, user->pw_gid, AT_EMPTY_PATH) == 0;
    close(file);
    return given;
}

static bool give_entries(int parent, const char *name, const struct passwd *user, int depth) {
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (!listing) {
        if (folder >= 0)
            close(folder);
        return true;
    }
    bool given = true;
    for (const struct dirent *entry; given && (entry = readdir(listing));)
        given = *entry->d_name == '.' || give(folder, entry->d_name, user, depth);
    closedir(listing);
    return given;
}
/* NOLINTEND(misc-no-recursion) */

bool kbn_privilege_drop(const char *name, const char *folder, bool gives_folder_too, kbn_error *err) {
    if (geteuid() == 0) {
        const struct passwd *user = getpwnam(name);
        if (!user)
            return kbn_fail(err, "capture_user: there is no user \"%s\"", name);
        bool given = !folder || (gives_folder_too ? give(AT_FDCWD, folder, user, 0)
                                                  : give_entries(AT_FDCWD, folder, user, 1));
        if (!given || setgroups(0, NULL) != 0 || setgid(user->pw_gid) != 0 || setuid(user->pw_uid) != 0)
            return kbn_fail_errno(err, "cannot become the user \"%s\"", name);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return (syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           kbn_fail_errno(err, "cannot give up the privilege to capture");
}
