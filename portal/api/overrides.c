/* The API of silences, drains and pins. */
#include "api.h"
#include "reader/rules.h"
#include "reader/status.h"

#define DEFAULT_DURATION_MS INT64_C(3600000)

bool kbn_get_overrides(kbn_request *request, kbn_error *err) {
    (void)err;
    KBN_AUTO_DOCUMENT *overrides = kbn_document_new("overrides");
    kbn_element_lists(overrides, "override");
    KBN_EACH_OVERRIDE (override, &request->reader)
        kbn_describe_override(override, kbn_element_add(overrides, "override"));
    return kbn_answer_document(request, overrides);
}

bool kbn_post_override(kbn_request *request, kbn_error *err) {
    const kbn_fields *form = &request->fields;
    size_t kind = 0;
    int64_t duration_ms = DEFAULT_DURATION_MS;
    if (!kbn_fields_require(form, "kind", err) ||
        !kbn_fields_get_word(form, "kind", kbn_override_kind_names, KBN_OVERRIDE_KIND_COUNT, &kind, err) ||
        !kbn_fields_get_duration(form, "for", &duration_ms, err))
        return false;
    if (duration_ms < 1 || duration_ms > KBN_MAX_INTERVAL_MS)
        return kbn_fail(err, "for: write a duration from 1ms to %s",
                        kbn_duration_format(KBN_MAX_INTERVAL_MS).text);
    const char *parent_url = kbn_reader_public_settings(&request->reader).parent_url;
    if (kind != KBN_SILENCE && parent_url)
        return kbn_fail(err, "routers follow the parent, so a %s here would move nothing; set it at %s",
                        kbn_override_kind_names[kind], parent_url);
    kbn_instant now = kbn_now();
    kbn_override override = {
        .kind = (kbn_override_kind)kind,
        .from = kbn_fields_get(form, "from"),
        .to = kbn_fields_get(form, "to"),
        .name = kbn_fields_get(form, "name"),
        .rule = kbn_fields_get(form, "rule"),
        .next = kbn_fields_get(form, "next"),
        .about = kbn_fields_get(form, "about"),
        .who = request->account->name,
        .comment = kbn_fields_get(form, "comment"),
        .since_wall_ms = now.wall_ms,
        .until_wall_ms = now.wall_ms + duration_ms,
    };
    if (override.rule && !kbn_reader_find_rule(&request->reader, override.rule, err))
        return false;
    if (!kbn_command_add_override(request, &override, now, err))
        return false;
    request->document = kbn_document_new("override");
    kbn_describe_override(&override, request->document);
    return kbn_answer_when_stored(request);
}

bool kbn_delete_override(kbn_request *request, kbn_error *err) {
    const char *text = kbn_fields_require(&request->fields, "id", err);
    kbn_uuid id;
    if (text && !kbn_uuid_parse(text, &id))
        return kbn_fail(err, "\"%.60s\" is not the id of a silence, drain or pin", text);
    return text && kbn_command_lift_override(request, id, err) && kbn_answer_when_stored(request);
}
