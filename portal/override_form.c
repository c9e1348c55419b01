#include "override_form.h"

#include "commands.h"
#include "reader/alerts.h"
#include "reader/status.h"
#include "typed.h"

#define DEFAULT_DURATION_MS INT64_C(3600000)

static bool take_names(const kbn_reader *reader, kbn_fields *fields, size_t kind, kbn_error *err) {
    kbn_name_kind far_end = kind == KBN_SILENCE ? KBN_NAME_OF_FAR_END : KBN_NAME_OF_DESTINATION;
    return kbn_take_name(reader, fields, "rule", KBN_NAME_OF_RULE, err) &&
           kbn_take_name(reader, fields, "from", KBN_NAME_OF_BROKER, err) &&
           kbn_take_name(reader, fields, "to", far_end, err) &&
           kbn_take_name(reader, fields, "next", KBN_NAME_OF_DESTINATION, err) &&
           kbn_take_name(reader, fields, "name", KBN_NAME_OF_LINK, err);
}

static bool add_other_direction(const kbn_request *request, kbn_instant now, kbn_override_draft *draft,
                                kbn_error *err) {
    kbn_override back = draft->overrides[0];
    if (back.kind != KBN_DRAIN || !back.to)
        return kbn_fail(err, "both: only the drain of a link has two directions; name the link's far end");
    back.from = draft->overrides[0].to;
    back.to = draft->overrides[0].from;
    if (!kbn_reader_covers_broker(&request->reader, back.from))
        return kbn_fail_as(err, KBN_FAULT_DENIED,
                           "both: the way back belongs to %s, which this account may not steer", back.from);
    draft->overrides[draft->count++] = back;
    return kbn_command_check_override(request, &back, now, err) || kbn_fail_within(err, "both");
}

bool kbn_read_override_draft(const kbn_request *request, kbn_fields *fields, kbn_instant now,
                             kbn_override_draft *draft, kbn_error *err) {
    size_t kind = 0;
    int64_t duration_ms = DEFAULT_DURATION_MS;
    bool both = false;
    if (!kbn_fields_require(fields, "kind", err) ||
        !kbn_fields_get_word(fields, "kind", kbn_override_kind_names, KBN_OVERRIDE_KIND_COUNT, &kind, err) ||
        !kbn_fields_get_duration(fields, "for", &duration_ms, err) ||
        !kbn_fields_get_switch(fields, "both", &both, err))
        return false;
    if (duration_ms < 1 || duration_ms > KBN_MAX_INTERVAL_MS)
        return kbn_fail(err, "for: write a duration from 1ms to %s",
                        kbn_duration_format(KBN_MAX_INTERVAL_MS).text);
    const char *parent_url = kbn_reader_public_settings(&request->reader).parent_url;
    if (kind != KBN_SILENCE && parent_url)
        return kbn_fail(err, "routers follow the parent, so a %s here would move nothing; set it at %s",
                        kbn_override_kind_names[kind], parent_url);
    if (!take_names(&request->reader, fields, kind, err))
        return false;
    draft->count = 1;
    draft->overrides[0] = (kbn_override){
        .kind = (kbn_override_kind)kind,
        .from = kbn_fields_get(fields, "from"),
        .to = kbn_fields_get(fields, "to"),
        .name = kbn_fields_get(fields, "name"),
        .rule = kbn_fields_get(fields, "rule"),
        .next = kbn_fields_get(fields, "next"),
        .about = kbn_fields_get(fields, "about"),
        .who = request->account->name,
        .comment = kbn_fields_get(fields, "comment"),
        .since_wall_ms = now.wall_ms,
        .until_wall_ms = now.wall_ms + duration_ms,
    };
    return kbn_command_check_override(request, draft->overrides, now, err) &&
           (!both || add_other_direction(request, now, draft, err));
}

const kbn_override *kbn_override_draft_replaces(const kbn_reader *reader, const kbn_override_draft *draft) {
    const kbn_override *found = NULL;
    for (size_t i = 0; i < draft->count && !found; i++)
        found = kbn_reader_find_override(reader, kbn_override_id(&draft->overrides[i]));
    return found;
}
