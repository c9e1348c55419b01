#include "attributes.h"

#include <assert.h>

#include "chance.h"

static bool is_text(size_t attribute) {
    return attribute % 2;
}

/* Returns an attribute that is not taken yet, and takes it. */
static size_t take_attribute(const kbn_attribute_workload *workload, kbn_random *random, bool *taken) {
    size_t attribute;
    do
        attribute = kbn_chance_zipf(random, (size_t)workload->attributes, 1);
    while (taken[attribute]);
    taken[attribute] = true;
    return attribute;
}

static int draw_value(const kbn_attribute_workload *workload, kbn_random *random) {
    if (workload->skewed)
        return (int)kbn_chance_zipf(random, (size_t)workload->values, 1);
    return (int)kbn_random_below(random, (uint64_t)workload->values);
}

size_t kbn_attributes_filter(const kbn_attribute_workload *workload, kbn_random *random, kbn_buffer *out) {
    bool taken[KBN_MAX_ATTRIBUTES] = {0};
    size_t tests = (size_t)workload->tests - 1 + kbn_random_below(random, 3);
    tests = KBN_MIN(tests, (size_t)workload->attributes);
    for (size_t i = 0; i < tests; i++) {
        size_t attribute = take_attribute(workload, random, taken);
        int value = draw_value(workload, random);
        kbn_buffer_printf(out, "%sa%zu ", i ? " AND " : "", attribute);
        if (is_text(attribute))
            kbn_buffer_printf(out, "= 'value-%d'", value);
        else if (kbn_random_chance(random, (double)workload->ranges_pct / 100))
            kbn_buffer_printf(out, "%c %d", kbn_random_chance(random, 0.5) ? '<' : '>', value);
        else
            kbn_buffer_printf(out, "= %d", value);
    }
    return tests;
}

void kbn_attributes_message(const kbn_attribute_workload *workload, kbn_random *random, kbn_buffer *out) {
    assert(workload->carried > 0 && workload->carried <= workload->attributes);
    bool taken[KBN_MAX_ATTRIBUTES] = {0};
    for (int64_t i = 0; i < workload->carried; i++) {
        size_t attribute = take_attribute(workload, random, taken);
        kbn_buffer_printf(out, is_text(attribute) ? "%c\"a%zu\":\"value-%d\"" : "%c\"a%zu\":%d",
                          i ? ',' : '{', attribute, draw_value(workload, random));
    }
    kbn_buffer_add_char(out, '}');
}
