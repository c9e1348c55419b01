/* [notify]: where alerts are sent. */
#include <string.h>

#include "kbn/base/text.h"
#include "schema.h"

/* Other people's services have queries and final slashes in their URLs, so these are kept as typed. */
static bool read_receiver(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    const char *text = value->text, *scheme_end = strstr(text, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : text, *path = start + strcspn(start, "/?#");
    const char *user_end = memrchr(start, '@', (size_t)(path - start)),
               *host = user_end ? user_end + 1 : start;
    if (user_end && value->location.file != value->reader->local_file)
        return kbn_fail(err, "a URL with a password belongs in the host's --local file");
    if (strchr(text, ' ') || !kbn_text_is_plain(text, strlen(text)))
        return kbn_fail(err, "this is not one URL; put commas between several");
    KBN_AUTO_FREE char *origin = kbn_format("%.*s%.*s", (int)(start - text), text, (int)(path - host), host);
    kbn_url url;
    if (!kbn_url_parse(origin, KBN_WEB_SCHEMES, value->arena, &url, err))
        return false;
    *(kbn_receiver *)slot = (kbn_receiver){.url = text, .origin = url.text};
    return true;
}

static const kbn_value_kind as_receiver = {
    .read = read_receiver, .size = sizeof(kbn_receiver), .allows_comment = true};

#define NOTIFY(field) offsetof(kbn_notify_settings, field)
static const kbn_setting_row rows[] = {
    {"alertmanager", &as_receiver, NOTIFY(alertmanagers), .list = true},
    {"webhook", &as_receiver, NOTIFY(webhooks), .list = true},
    {"watchdog", &as_receiver, NOTIFY(watchdogs), .list = true},
    {"resend_interval", &kbn_as_duration, NOTIFY(resend_interval_ms), "1m", .least = 100,
     .most = KBN_HOUR_MS},
    {"repeat_interval", &kbn_as_duration, NOTIFY(repeat_interval_ms), "4h", .least = 100,
     .most = 365 * KBN_DAY_MS},
    {"ca_file", &kbn_as_path, .offset = NOTIFY(ca_file)},
};

const kbn_section_kind kbn_notify_section = {
    .name = "notify", .offset = offsetof(kbn_mesh, notify), KBN_ROWS(rows)};
