#include "versions.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "answer.h"
#include "state.h"

static kbn_setting_version version_of_values(const char *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i])
            return kbn_uuid_format(kbn_uuid_of(values, count));
    return (kbn_setting_version){.text = KBN_NO_VERSION};
}

kbn_setting_version kbn_version_of_setting(const kbn_request *request, const char *kind, const char *key) {
    const char *value = kbn_settings_get(&request->portal->engine->settings, kind, key);
    return version_of_values(&value, 1);
}

kbn_setting_version kbn_version_of_overrides(const kbn_request *request, const kbn_override *overrides,
                                             size_t count) {
    const char *values[2] = {0};
    assert(count <= KBN_COUNT(values));
    for (size_t i = 0; i < count; i++)
        values[i] = kbn_settings_get(&request->portal->engine->settings, KBN_OVERRIDE_SETTING,
                                     kbn_uuid_format(kbn_override_id(&overrides[i])).text);
    return version_of_values(values, count);
}

static const char *what_happened(const char *sent, const char *current) {
    if (strcmp(sent, KBN_NO_VERSION) == 0)
        return "exists already";
    if (strcmp(current, KBN_NO_VERSION) == 0)
        return "has been removed since the page was loaded";
    return "has been changed since the page was loaded";
}

bool kbn_refuse_if_stale(kbn_request *request, kbn_setting_version current, const char *format, ...) {
    const char *sent = kbn_fields_get(&request->fields, "version");
    if (!sent || strcmp(sent, current.text) == 0)
        return false;
    char subject[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject, sizeof subject, format, arguments);
    va_end(arguments);
    KBN_AUTO_FREE char *message =
        kbn_format("%s %s, so nothing was done", subject, what_happened(sent, current.text));
    kbn_answer_conflict(request, message, current.text);
    return true;
}
