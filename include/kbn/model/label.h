/* label.h: a name and a value that the user gives a broker, a link or a rule. It borrows both. */
#pragma once

#include "kbn/base/memory.h"

enum { KBN_MAX_LABEL_NAME = 64 };

typedef struct {
    const char *name, *value;
} kbn_label;
typedef KBN_ARRAY(kbn_label) kbn_labels;
