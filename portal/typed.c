#include "typed.h"

#include <string.h>

#include "kbn/base/text.h"
#include "reader/network.h"

const char *kbn_take_trimmed(kbn_fields *fields, const char *field) {
    KBN_AUTO_FREE char *copy = kbn_strdup(kbn_fields_get(fields, field));
    if (copy)
        kbn_fields_set(fields, field, kbn_text_trim(copy));
    return kbn_fields_get(fields, field);
}

bool kbn_take_name(const kbn_reader *reader, kbn_fields *fields, const char *field, kbn_name_kind kind,
                   kbn_error *err) {
    const char *typed = kbn_fields_get(fields, field);
    if (!typed)
        return true;
    const char *meant = kbn_reader_match_name(reader, kind, typed, err);
    if (!meant)
        return kbn_fail_within(err, "%s", field);
    if (strcmp(meant, typed) != 0)
        kbn_fields_set(fields, field, meant);
    return true;
}

bool kbn_take_xpath(const kbn_reader *reader, kbn_fields *fields, const char *field, kbn_error *err) {
    const char *xpath = kbn_take_trimmed(fields, field);
    return !xpath || kbn_reader_check_query(reader, xpath, err) || kbn_fail_within(err, "%s", field);
}

void kbn_split_typed_list(const char *line, kbn_strings *items) {
    for (const char *at = line; *(at += strspn(at, ",")); at += strcspn(at, ",")) {
        KBN_AUTO_FREE char *piece = kbn_strndup(at, strcspn(at, ","));
        const char *item = kbn_text_trim(piece);
        if (*item && !kbn_strings_has(items, item))
            kbn_strings_add(items, item);
    }
}
