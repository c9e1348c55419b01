#include "format.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static int decimals_for(double size) {
    if (size == 0 || size >= 99.95)
        return 0;
    if (size >= 0.995)
        return 1;
    return size >= 0.0095 ? 2 : 3;
}

kbn_number_text kbn_number_for_people(double number) {
    double size = fabs(number);
    int decimals = decimals_for(size);
    char digits[24];
    snprintf(digits, sizeof digits, "%.*f", decimals, size);
    kbn_number_text grouped = {.text = ""};
    char *at = grouped.text;
    if (number < 0)
        *at++ = '-';
    for (size_t i = 0, whole = strcspn(digits, "."); digits[i]; i++) {
        if (i && i < whole && (whole - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return grouped;
}

void kbn_describe_subject(const kbn_link_key *subject, xmlNode *element) {
    kbn_set_text(element, subject->to ? "from" : "broker", subject->from);
    kbn_set_text(element, "to", subject->to);
    kbn_set_text(element, "name", subject->name);
    if (subject->kind != KBN_KIND_BROKER)
        kbn_set_text(element, "kind", kbn_link_kind_names[subject->kind]);
}
