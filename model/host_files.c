#include "kbn/model/host_files.h"

#include <assert.h>
#include <string.h>

#include "kbn/model/link.h"

/* A file's name has up to 255 bytes, and this leaves room for the longest suffix and a draft's. */
enum { MAX_STEM = 234, DIGEST_LENGTH = 18 };

char *kbn_name_encode(const char *name, size_t most) {
    assert(most >= 32);
    KBN_AUTO_BUFFER encoded = {0};
    kbn_buffer_add_url(&encoded, name);
    if (encoded.size <= most)
        return kbn_buffer_take(&encoded);
    /* No encoded name has a '=', so a short name cannot pass for a long one. */
    return kbn_format("%.*s=%.*s", (int)most - DIGEST_LENGTH - 1, encoded.data, DIGEST_LENGTH,
                      kbn_uuid_format(kbn_uuid_of(&name, 1)).text);
}

char *kbn_token_file_name(const char *name, const char *suffix) {
    KBN_AUTO_FREE char *stem = kbn_name_encode(name, MAX_STEM);
    return kbn_format("%s%s", stem, suffix);
}

char *kbn_site_stem(const char *site) {
    if (strcmp(site, KBN_AGGREGATOR_STEM) == 0)
        return kbn_format("kbn%%2Daggregator");
    return kbn_name_encode(site, MAX_STEM);
}
