#include "data_folder.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/hash.h"
#include "kbn/base/log.h"

enum { ID_DIGITS = 8 };

#define CURE "name a folder with --data DIR, or accept with --memory that what waits is lost at a stop"

static const char *absolute_from_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value == '/' ? value : NULL;
}

static char *find_base(void) {
    const char *services = absolute_from_environment("STATE_DIRECTORY");
    if (services) /* systemd may list several. */
        return kbn_strndup(services, strcspn(services, ":"));
    const char *states = absolute_from_environment("XDG_STATE_HOME");
    if (states)
        return kbn_strdup(states);
    if (geteuid() == 0)
        return kbn_strdup("/var/lib");
    const char *home = absolute_from_environment("HOME");
    const struct passwd *user = home ? NULL : getpwuid(geteuid());
    if (user && user->pw_dir && *user->pw_dir == '/')
        home = user->pw_dir;
    return home ? kbn_format("%s/.local/state", home) : NULL;
}

/* Symbolic links stay as they are, because deployments point one at each new version of the file. */
static char *absolute_path(const char *path) {
    KBN_AUTO_FREE char *here = *path == '/' ? NULL : get_current_dir_name();
    KBN_AUTO_FREE char *whole = kbn_format("%s/%s", here ? here : "", path);
    kbn_buffer plain = {0};
    char *rest;
    for (const char *part = strtok_r(whole, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        const char *last_slash = strrchr(kbn_buffer_text(&plain), '/');
        if (strcmp(part, "..") == 0)
            kbn_buffer_truncate(&plain, last_slash ? (size_t)(last_slash - plain.data) : 0);
        else if (strcmp(part, ".") != 0)
            kbn_buffer_printf(&plain, "/%s", part);
    }
    return kbn_buffer_take(&plain);
}

char *kbn_data_folder_default(const char *program, const char *mesh_file, const char *site, kbn_error *err) {
    KBN_AUTO_FREE char *base = find_base();
    if (!base) {
        kbn_error_set(err, KBN_FAULT_INVALID, "this user has no home to keep state in; " CURE);
        return NULL;
    }
    KBN_AUTO_FREE char *mesh_path = absolute_path(mesh_file), *name = kbn_strndup(site, strlen(site));
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '_';
    uint32_t id = (uint32_t)kbn_hash_text(kbn_hash_text(0, mesh_path), site);
    return kbn_format("%s/%s/%s-%0*" PRIx32, base, program, name, ID_DIGITS, id);
}

/* If the mesh file has moved, what waits in the site's earlier folder would be left behind in silence. */
static void warn_of_namesakes(const char *path) {
    const char *name = strrchr(path, '/') + 1;
    KBN_AUTO_FREE char *parent = kbn_strndup(path, (size_t)(name - path));
    DIR *listing = opendir(parent);
    if (!listing)
        return;
    size_t length = strlen(name);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strlen(entry->d_name) == length && strncmp(entry->d_name, name, length - ID_DIGITS) == 0)
            kbn_log_warning(
                "%s%s was made for a site of this name with a mesh file at another path; if the file "
                "has only moved, give that folder as --data to deliver what waits there",
                parent, entry->d_name);
    closedir(listing);
}

bool kbn_data_folder_prepare(const char *path, kbn_error *err) {
    if (access(path, F_OK) != 0)
        warn_of_namesakes(path);
    /* A full disk is a trouble that the daemon reports and outlasts. */
    bool usable = (kbn_folder_make(path, NULL) && access(path, W_OK | X_OK) == 0) || errno == ENOSPC;
    if (!usable)
        return kbn_fail_as(err, KBN_FAULT_SYSTEM, "cannot keep state in %s: %s; " CURE, path,
                           strerror(errno));
    kbn_log_info("keeping state in %s", path);
    return true;
}
