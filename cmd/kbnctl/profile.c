#include "profile.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/mesh.h"

bool kbnctl_profile_read(const char *path, kbnctl_profile *profile, kbn_error *err) {
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    if (status.st_uid != geteuid() && status.st_uid != 0) {
        fprintf(stderr, "kbnctl: %s belongs to another user, and is not read\n", path);
        return true;
    }
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *read = kbn_mesh_load(NULL, path, &problems);
    KBN_EACH (url, read->aggregator.urls)
        if (profile->urls.count < KBN_MAX_API_URLS)
            kbn_strings_add(&profile->urls, url->text);
    kbn_string_set(&profile->ca_file, read->aggregator.ca_file);
    kbn_string_set(&profile->token_file, read->aggregator.token_file);
    kbn_mesh_free(read);
    return !problems.count || kbn_fail(err, "%s", problems.lines.items[0]);
}

bool kbnctl_profile_find(kbnctl_profile *profile, kbn_error *err) {
    return kbnctl_profile_read(KBNCTL_PROFILE, profile, err) &&
           (profile->urls.count || kbnctl_profile_read("/etc/kbn/" KBNCTL_PROFILE, profile, err));
}

void kbnctl_profile_free(kbnctl_profile *profile) {
    kbn_strings_free(&profile->urls);
    free(profile->ca_file);
    free(profile->token_file);
    *profile = (kbnctl_profile){0};
}

bool kbnctl_profile_apply(const kbnctl_profile *profile, bool urls_were_chosen, kbn_api *api) {
    if (!profile->urls.count)
        return false;
    if (!urls_were_chosen)
        kbn_strings_set(&api->urls, &profile->urls);
    KBN_EACH (url, api->urls)
        if (!kbn_strings_has(&profile->urls, *url))
            return false;
    if (!api->ca_file)
        api->ca_file = kbn_strdup(profile->ca_file);
    /* A user who may not read the token gets the aggregator's refusal, and the advice that goes with it. */
    if (!api->token && profile->token_file)
        api->token = kbn_file_read_secret(profile->token_file, NULL);
    return true;
}

char *kbnctl_profile_data_folder(const kbnctl_profile *profile) {
    const char *name = profile->token_file ? strrchr(profile->token_file, '/') : NULL;
    if (!kbn_text_equal(name, "/admin.token"))
        return NULL;
    KBN_AUTO_FREE char *store = kbn_path_beside(profile->token_file, "store.db");
    return access(store, F_OK) == 0 ? kbn_strndup(profile->token_file, (size_t)(name - profile->token_file))
                                    : NULL;
}
