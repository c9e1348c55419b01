/* profile.h: kbnctl.conf, which tells kbnctl where the aggregator is and how to prove itself there. */
#pragma once

#include "kbn/client/api.h"

#define KBNCTL_PROFILE "kbnctl.conf"

/* The struct owns its strings. A zeroed one stands for no file. */
typedef struct {
    kbn_strings urls;
    char *ca_file, *token_file; /* Each may be NULL. */
} kbnctl_profile;

/* Reads the file, if there is one. One of another user than this and root is passed over with a warning,
 * because it could send a token anywhere. */
bool kbnctl_profile_read(const char *path, kbnctl_profile *profile, kbn_error *err);
/* Reads the one in the working folder, or else the one in /etc/kbn. */
bool kbnctl_profile_find(kbnctl_profile *profile, kbn_error *err);
void kbnctl_profile_free(kbnctl_profile *profile);

/* Fills in what `api` lacks. If its URLs were chosen, it does so only if the profile lists them all. Returns
 * whether the profile applies. */
bool kbnctl_profile_apply(const kbnctl_profile *profile, bool urls_were_chosen, kbn_api *api);
/* Returns the data folder whose admin.token the profile names, or NULL. The caller frees it. */
char *kbnctl_profile_data_folder(const kbnctl_profile *profile);
