#include "kbnctl.h"

#include <stdio.h>
#include <string.h>

#include "kbn/aggregator/archive.h"
#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "kbn/model/document.h"
#include "kbn/model/link.h"

#define DEFAULT_URL "http://127.0.0.1:8460"

static const char *given_or_inherited(const char *given, const char *variable) {
    if (given)
        return given;
    const char *inherited = getenv(variable);
    return inherited && *inherited ? inherited : NULL;
}

static bool find_aggregator(kbnctl *ctl, kbn_error *err) {
    const char *url = given_or_inherited(ctl->url, "KBN_URL");
    ctl->url_was_chosen = url;
    if (!kbn_api_set_urls(&ctl->api, url ? url : DEFAULT_URL, err))
        return kbn_fail_within(err, ctl->url ? "--url" : "KBN_URL");
    kbn_string_set(&ctl->api.ca_file, given_or_inherited(ctl->ca_file, "KBN_CA_FILE"));
    if (ctl->token_file)
        return (ctl->api.token = kbn_file_read_secret(ctl->token_file, err));
    KBN_AUTO_FREE char *token = kbn_strdup(given_or_inherited(NULL, "KBN_TOKEN"));
    kbn_string_set(&ctl->api.token, token ? kbn_text_trim(token) : NULL);
    return true;
}

static bool follow_profile(kbnctl *ctl, kbn_error *err) {
    ctl->has_given_token = ctl->api.token;
    KBN_AUTO(kbnctl_profile_free) kbnctl_profile profile = {0};
    if (!kbnctl_profile_find(&profile, err))
        return false;
    if (kbnctl_profile_apply(&profile, ctl->url_was_chosen, &ctl->api))
        ctl->data_folder = kbnctl_profile_data_folder(&profile);
    return true;
}

static bool choose_format(kbnctl *ctl, kbn_error *err) {
    static const char *const names[KBNCTL_FORMAT_COUNT] = {"table", "json", "csv", "xml"};
    if (ctl->format_name)
        ctl->format = (kbnctl_format)kbn_word_find(names, KBN_COUNT(names), ctl->format_name);
    return ctl->format != KBNCTL_FORMAT_COUNT ||
           kbn_fail(err, "there is no format \"%.40s\"; choose table, json, csv or xml", ctl->format_name);
}

static bool read_line(kbnctl *ctl, unsigned needs, kbn_command_line line, int argc, char **argv) {
    const struct {
        unsigned need;
        kbn_option option;
    } shared[] = {
        {KBNCTL_FORMATS,
         {"format", "FORMAT", "table (default), json, csv or xml", .value = &ctl->format_name}},
        {KBNCTL_AGGREGATOR,
         {"url", "URL", "the aggregator (default: $KBN_URL, " KBNCTL_PROFILE ", or " DEFAULT_URL ")",
          .value = &ctl->url}},
        {KBNCTL_AGGREGATOR,
         {"token-file", "FILE", "holds the token (default: the token in $KBN_TOKEN)",
          .value = &ctl->token_file}},
        {KBNCTL_AGGREGATOR,
         {"ca-file", "FILE", "whom to trust for HTTPS (default: $KBN_CA_FILE)", .value = &ctl->ca_file}},
    };
    KBN_AUTO_FREE kbn_option *options = kbn_alloc(line.option_count + KBN_COUNT(shared), sizeof *options);
    for (size_t i = 0; i < line.option_count; i++)
        options[i] = line.options[i];
    for (size_t i = 0; i < KBN_COUNT(shared); i++)
        if (needs & shared[i].need)
            options[line.option_count++] = shared[i].option;
    line.options = options;
    return kbn_options_parse(&line, argc, argv, &ctl->arguments, &ctl->exit_code);
}

bool kbnctl_parse(kbnctl *ctl, unsigned needs, kbn_command_line line, int argc, char **argv) {
    ctl->command = line.name;
    kbn_strings_free(&ctl->arguments);
    if (!read_line(ctl, needs, line, argc, argv))
        return false;
    if (line.stop_at_argument)
        return true; /* More options may follow the subcommand. */
    kbn_error err;
    bool good = choose_format(ctl, &err);
    if (good && needs & KBNCTL_AGGREGATOR)
        good = find_aggregator(ctl, &err) && (needs & KBNCTL_NO_PROFILE || follow_profile(ctl, &err));
    if (good)
        return true;
    ctl->exit_code = kbn_usage_error(line.name, "%s", err.text);
    return false;
}

const char *kbnctl_argument(const kbnctl *ctl, size_t index) {
    return index < ctl->arguments.count ? ctl->arguments.items[index] : NULL;
}

void kbnctl_free(kbnctl *ctl) {
    kbn_strings_free(&ctl->arguments);
    kbn_api_free(&ctl->api);
    free(ctl->data_folder);
}

int kbnctl_fail(const kbnctl *ctl, const kbn_error *err) {
    fprintf(stderr, "%s: %s\n", ctl->command, err->text);
    if (err->fault == KBN_FAULT_DENIED && ctl->api.urls.count && !ctl->api.token)
        fputs("Give --token-file, or set KBN_TOKEN. The first token is admin.token in the aggregator's data "
              "folder.\n",
              stderr);
    return KBN_EXIT_FAILURE;
}

int kbnctl_call(const kbnctl *ctl, const kbn_api_request *request) {
    kbn_error err;
    return kbn_api_call(&ctl->api, request, NULL, &err) ? KBN_EXIT_OK : kbnctl_fail(ctl, &err);
}

int kbnctl_delete(const kbnctl *ctl, const char *path, const char *key, const char *value) {
    KBN_AUTO_BUFFER query = {0};
    kbn_form_add(&query, key, value);
    return kbnctl_call(ctl, &(kbn_api_request){.method = "DELETE", .path = path, .query = query.data});
}

char *kbnctl_find_store(const kbnctl *ctl, const char *given, kbn_error *err) {
    if (given)
        return kbn_strdup(given);
    if (!ctl->has_given_token && !ctl->url_was_chosen)
        return kbn_strdup(ctl->data_folder ? ctl->data_folder : KBN_DEFAULT_DATA_FOLDER);
    KBN_AUTO_DOCUMENT *status =
        kbn_api_document(&ctl->api, &(kbn_api_request){.path = "/api/v1/status"}, err);
    const char *path = status ? kbn_element_get(status, "store") : NULL;
    const char *id = status ? kbn_element_get(status, "store_id") : NULL;
    if (path && id && kbn_archive_has_id(path, id, err))
        return kbn_strdup(path);
    if (status && !(path && id))
        kbn_error_set(err, KBN_FAULT_DENIED, "the aggregator tells only an administrator where its store is");
    kbn_error cause = *err;
    kbn_error_set(err, cause.fault, "%s; run this on the aggregator's host, or give --data", cause.text);
    return NULL;
}

bool kbnctl_read_time(const char *text, int64_t *wall_ms, kbn_error *err) {
    int64_t ago_ms, now_ms = kbn_wall_ms();
    if (strpbrk(text, ":-"))
        return kbn_time_parse(text, wall_ms, err);
    if (!kbn_parse_duration(text, &ago_ms, err))
        return false;
    *wall_ms = KBN_MAX(now_ms - ago_ms, 0);
    return true;
}
