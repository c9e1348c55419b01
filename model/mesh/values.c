/* The kinds of value that any section can use. */
#include <string.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/topic.h"
#include "schema.h"

static bool read_text(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    char *text = kbn_arena_strndup(value->arena, value->text, strlen(value->text));
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    if (!kbn_text_is_plain(text, strlen(text)))
        return kbn_fail(err, "\"%.60s\" holds a control character; remove it", text);
    *(const char **)slot = text;
    return true;
}

static bool read_path(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    (void)err;
    KBN_AUTO_FREE char *path = kbn_path_beside(value->location.file, value->text);
    *(const char **)slot = kbn_arena_strdup(value->arena, path);
    return true;
}

static bool read_topic_filter(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    /* Such a filter is valid, but would silently match nothing that its author meant. */
    if (strstr(value->text, " ; ") || strstr(value->text, ", "))
        return kbn_fail(err, "\"%.60s\" is not one topic filter; put commas between filters", value->text);
    *(const char **)slot = value->text;
    return kbn_topic_filter_check(value->text, err);
}

static bool read_endpoint(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_endpoint_parse(value->text, value->row->default_port, value->arena, slot, err);
}

static bool read_address(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    kbn_endpoint endpoint;
    if (!kbn_endpoint_parse(value->text, 0, value->arena, &endpoint, err))
        return false;
    if (endpoint.port || !kbn_host_is_address(endpoint.host))
        return kbn_fail(err, "\"%.60s\" is not an address alone; write one such as 127.0.0.1 or ::1",
                        value->text);
    *(const char **)slot = endpoint.host;
    return true;
}

static bool read_switch(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_parse_switch(value->text, slot, err);
}

static bool read_port(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    int64_t port;
    if (!kbn_parse_integer(value->text, 1, UINT16_MAX, &port, err))
        return false;
    *(uint16_t *)slot = (uint16_t)port;
    return true;
}

static bool read_duration(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    int64_t duration_ms;
    if (!kbn_parse_duration(value->text, &duration_ms, err))
        return false;
    if (duration_ms < value->row->least || duration_ms > value->row->most)
        return kbn_fail(err, "%.60s is out of range; write a duration from %s to %s", value->text,
                        kbn_duration_format(value->row->least).text,
                        kbn_duration_format(value->row->most).text);
    *(int64_t *)slot = duration_ms;
    return true;
}

static bool read_duration_or_off(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    bool on;
    if (!kbn_parse_switch(value->text, &on, NULL) || on)
        return read_duration(value, slot, err) || kbn_fail(err, "%s, or \"off\"", err->text);
    *(int64_t *)slot = 0;
    return true;
}

static bool read_size(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    int64_t bytes;
    if (!kbn_parse_size(value->text, &bytes, err))
        return false;
    if (bytes < value->row->least || bytes > value->row->most)
        return kbn_fail(err, "%.60s is out of range; write a size from %gkB to %gMB", value->text,
                        (double)value->row->least / 1e3, (double)value->row->most / 1e6);
    *(int64_t *)slot = bytes;
    return true;
}

static bool read_integer(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_parse_integer(value->text, value->row->least, value->row->most, slot, err);
}

static bool read_percent(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_parse_percent(value->text, slot, err);
}

static bool read_url(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_url_parse(value->text, value->row->schemes, value->arena, slot, err);
}

static bool read_subnet(const kbn_mesh_value *value, void *slot, kbn_error *err) {
    return kbn_subnet_parse(value->text, slot, err);
}

const kbn_value_kind kbn_as_text = {.read = read_text, .size = sizeof(char *), .allows_comment = false};
const kbn_value_kind kbn_as_path = {.read = read_path, .size = sizeof(char *), .allows_comment = false};
const kbn_value_kind kbn_as_topic_filter = {
    .read = read_topic_filter, .size = sizeof(char *), .allows_comment = false};
const kbn_value_kind kbn_as_address = {.read = read_address, .size = sizeof(char *), .allows_comment = true};
const kbn_value_kind kbn_as_switch = {.read = read_switch, .size = sizeof(bool), .allows_comment = true};
const kbn_value_kind kbn_as_port = {.read = read_port, .size = sizeof(uint16_t), .allows_comment = true};
const kbn_value_kind kbn_as_duration = {
    .read = read_duration, .size = sizeof(int64_t), .allows_comment = true};
const kbn_value_kind kbn_as_duration_or_off = {
    .read = read_duration_or_off, .size = sizeof(int64_t), .allows_comment = true};
const kbn_value_kind kbn_as_size = {.read = read_size, .size = sizeof(int64_t), .allows_comment = true};
const kbn_value_kind kbn_as_integer = {.read = read_integer, .size = sizeof(int64_t), .allows_comment = true};
const kbn_value_kind kbn_as_percent = {
    .read = read_percent, .size = sizeof(kbn_milli), .allows_comment = true};
const kbn_value_kind kbn_as_endpoint = {
    .read = read_endpoint, .size = sizeof(kbn_endpoint), .allows_comment = true};
const kbn_value_kind kbn_as_url = {.read = read_url, .size = sizeof(kbn_url), .allows_comment = true};
const kbn_value_kind kbn_as_subnet = {
    .read = read_subnet, .size = sizeof(kbn_subnet), .allows_comment = true};
