/* The API of silences, drains and pins. */
#include "api.h"
#include "override_form.h"
#include "reader/effects.h"
#include "versions.h"

static void describe(const kbn_request *request, const kbn_override *override, xmlNode *element) {
    kbn_describe_override(override, element);
    kbn_set_text(element, "version", kbn_version_of_overrides(request, override, 1).text);
}

bool kbn_get_overrides(kbn_request *request, kbn_error *err) {
    (void)err;
    KBN_AUTO_DOCUMENT *overrides = kbn_document_new("overrides");
    kbn_element_lists(overrides, "override");
    KBN_EACH_OVERRIDE (override, &request->reader) {
        xmlNode *element = kbn_element_add(overrides, "override");
        describe(request, override, element);
        if (override->kind == KBN_PIN)
            kbn_set_flag(element, "holds", kbn_reader_pin_holds(&request->reader, override));
    }
    return kbn_answer_document(request, overrides);
}

/* `active` is the override that the request would replace or lift, or NULL. */
static bool refuse_if_stale(kbn_request *request, kbn_setting_version current, const kbn_override *active) {
    if (!active)
        return kbn_refuse_if_stale(request, current, "what this was to replace");
    return kbn_refuse_if_stale(request, current, "a %s of this by %s (%s%sending in %s)",
                               kbn_override_kind_names[active->kind], active->who,
                               active->comment ? active->comment : "", active->comment ? ", " : "",
                               kbn_age_format(KBN_MAX(0, active->until_wall_ms - kbn_wall_ms())).text);
}

bool kbn_post_override(kbn_request *request, kbn_error *err) {
    kbn_instant now = kbn_now();
    kbn_override_draft draft;
    if (!kbn_read_override_draft(request, &request->fields, now, &draft, err))
        return false;
    if (refuse_if_stale(request, kbn_version_of_overrides(request, draft.overrides, draft.count),
                        kbn_override_draft_replaces(&request->reader, &draft)))
        return true;
    if (!kbn_command_add_override(request, &draft.overrides[0], now, err))
        return false;
    if (draft.count > 1 && !kbn_command_add_override(request, &draft.overrides[1], now, err))
        return kbn_fail_within(err, "both: only the first direction was drained");
    request->document = kbn_document_new("override");
    describe(request, draft.overrides, request->document);
    return kbn_answer_when_stored(request);
}

bool kbn_delete_override(kbn_request *request, kbn_error *err) {
    const char *text = kbn_fields_require(&request->fields, "id", err);
    kbn_uuid id;
    if (!text)
        return false;
    if (!kbn_uuid_parse(text, &id))
        return kbn_fail(err, "\"%.60s\" is not the id of a silence, drain or pin", text);
    const kbn_override *active = kbn_reader_find_override(&request->reader, id);
    if (active && refuse_if_stale(request, kbn_version_of_overrides(request, active, 1), active))
        return true;
    return kbn_command_lift_override(request, id, err) && kbn_answer_when_stored(request);
}
