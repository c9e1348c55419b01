#include "kbn/model/override.h"

const char *const kbn_override_kind_names[KBN_OVERRIDE_KIND_COUNT] = {"silence", "drain", "pin"};

kbn_uuid kbn_override_id(const kbn_override *override) {
    const char *parts[] = {"override",     kbn_override_kind_names[override->kind],
                           override->from, override->to,
                           override->name, override->rule,
                           override->about};
    return kbn_uuid_of(parts, override->about ? KBN_COUNT(parts) : KBN_COUNT(parts) - 1);
}

void kbn_override_describe(const kbn_override *override, xmlNode *element) {
    kbn_set_text(element, "id", kbn_uuid_format(kbn_override_id(override)).text);
    kbn_set_text(element, "kind", kbn_override_kind_names[override->kind]);
    kbn_set_text(element, "from", override->from);
    kbn_set_text(element, "to", override->to);
    kbn_set_text(element, "name", override->name);
    kbn_set_text(element, "rule", override->rule);
    kbn_set_text(element, "next", override->next);
    kbn_set_text(element, "about", override->about);
    kbn_set_time(element, "since", override->since_wall_ms);
    kbn_set_time(element, "until", override->until_wall_ms);
}
