#include "privilege.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/capability.h>

static bool chown_spools(const char *folder, const struct passwd *user) {
    DIR *listing = folder ? opendir(folder) : NULL;
    bool ok = true;
    for (const struct dirent *entry; ok && listing && (entry = readdir(listing));)
        ok = *entry->d_name == '.' ||
             fchownat(dirfd(listing), entry->d_name, user->pw_uid, user->pw_gid, AT_SYMLINK_NOFOLLOW) == 0;
    if (listing)
        closedir(listing);
    return ok;
}

bool kbn_privilege_drop(const char *name, const char *spool_folder, kbn_error *err) {
    if (geteuid() == 0) {
        const struct passwd *user = getpwnam(name);
        if (!user)
            return kbn_fail(err, "capture_user: there is no user \"%s\"", name);
        if (!chown_spools(spool_folder, user) || setgroups(0, NULL) != 0 || setgid(user->pw_gid) != 0 ||
            setuid(user->pw_uid) != 0)
            return kbn_fail_errno(err, "cannot become the user \"%s\"", name);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return (syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           kbn_fail_errno(err, "cannot give up the privilege to capture");
}
