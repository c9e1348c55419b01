/* names.h: finds what a person meant by a name, among the names that the reader may know. */
#pragma once

#include "reader.h"

typedef enum {
    KBN_NAME_OF_BROKER,      /* A broker that the reader sees. */
    KBN_NAME_OF_DESTINATION, /* That, or a broker that one of the reader's links or routes leads to. */
    KBN_NAME_OF_FAR_END,     /* That, or a client. */
    KBN_NAME_OF_LINK,        /* The name that tells parallel links apart. */
    KBN_NAME_OF_RULE,
} kbn_name_kind;

/* Returns the known name that is `typed`, or else the only one that differs from it just in letter case and
 * in blanks at the ends. Otherwise it returns NULL, with an error that suggests the nearest name. */
const char *kbn_reader_match_name(const kbn_reader *reader, kbn_name_kind kind, const char *typed,
                                  kbn_error *err);
