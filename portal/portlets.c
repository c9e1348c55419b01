#include "portlets.h"

#include <jansson.h>
#include <string.h>

#include "state.h"

enum { HOME_VERSION = 1, PORTLET_VERSION = 1 };
static const char home_setting[] = "home", portlet_setting[] = "portlet";

static const kbn_settings *settings_of(const kbn_request *request) {
    return &request->portal->engine->settings;
}

/* A NULL value removes the setting. */
static bool store(const kbn_request *request, const char *kind, const char *key, const json_t *value,
                  kbn_error *err) {
    KBN_AUTO_FREE char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    return kbn_engine_set(request->portal->engine, kind, key, text, kbn_now(), err);
}

bool kbn_home_load(const kbn_request *request, kbn_strings *portlets) {
    const char *text = kbn_settings_get(settings_of(request), home_setting, request->account->key);
    json_auto_t *saved = text ? json_loads(text, 0, NULL) : NULL;
    if (json_integer_value(json_object_get(saved, "version")) != HOME_VERSION)
        return false;
    const json_t *list = json_object_get(saved, "portlets");
    for (size_t i = 0; i < json_array_size(list) && i < KBN_MAX_PORTLETS; i++)
        if (json_is_string(json_array_get(list, i)))
            kbn_strings_add(portlets, json_string_value(json_array_get(list, i)));
    return true;
}

bool kbn_home_save(const kbn_request *request, const kbn_strings *portlets, kbn_error *err) {
    json_t *list = json_array();
    KBN_EACH (portlet, *portlets)
        json_array_append_new(list, json_string(*portlet));
    json_auto_t *saved = json_pack("{si so}", "version", HOME_VERSION, "portlets", list);
    return store(request, home_setting, request->account->key, saved, err);
}

kbn_setting_version kbn_home_version(const kbn_request *request) {
    kbn_setting_version version = kbn_version_of_setting(request, home_setting, request->account->key);
    /* An account that has saved none still has a home page, which is its role's. */
    if (strcmp(version.text, KBN_NO_VERSION) == 0)
        return kbn_uuid_format(kbn_uuid_of(&kbn_role_names[request->account->grant.role], 1));
    return version;
}

bool kbn_home_reset(const kbn_request *request, const kbn_account *account, kbn_error *err) {
    return !kbn_settings_get(settings_of(request), home_setting, account->key) ||
           store(request, home_setting, account->key, NULL, err);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

kbn_strings kbn_custom_portlet_names(const kbn_request *request) {
    kbn_strings names = {0};
    KBN_TABLE_EACH (kbn_setting, setting, settings_of(request)->all)
        if (setting->value && strcmp(setting->kind, portlet_setting) == 0)
            kbn_strings_add(&names, setting->key);
    KBN_SORT(names, compare_names);
    return names;
}

kbn_setting_version kbn_custom_portlet_version(const kbn_request *request, const char *name) {
    return kbn_version_of_setting(request, portlet_setting, name);
}

bool kbn_custom_portlet_load(const kbn_request *request, const char *name, kbn_fields *portlet,
                             kbn_error *err) {
    const char *text = kbn_settings_get(settings_of(request), portlet_setting, name), *xpath, *stylesheet;
    json_auto_t *saved = text ? json_loads(text, 0, NULL) : NULL;
    int version;
    if (!saved ||
        json_unpack(saved, "{si ss ss}", "version", &version, "xpath", &xpath, "stylesheet", &stylesheet) ||
        version != PORTLET_VERSION)
        return kbn_fail_as(err, KBN_FAULT_MISSING, "there is no portlet \"%.130s\"", name);
    kbn_fields_set(portlet, "xpath", xpath);
    kbn_fields_set(portlet, "stylesheet", stylesheet);
    return true;
}

bool kbn_custom_portlet_save(const kbn_request *request, const char *name, const kbn_fields *portlet,
                             kbn_error *err) {
    KBN_AUTO(kbn_strings_free) kbn_strings names = kbn_custom_portlet_names(request);
    if (names.count >= KBN_MAX_CUSTOM_PORTLETS && !kbn_strings_has(&names, name))
        return kbn_fail(err, "there are %d custom portlets already", KBN_MAX_CUSTOM_PORTLETS);
    json_auto_t *saved =
        json_pack("{si ss ss}", "version", PORTLET_VERSION, "xpath", kbn_fields_get(portlet, "xpath"),
                  "stylesheet", kbn_fields_get(portlet, "stylesheet"));
    return store(request, portlet_setting, name, saved, err);
}

bool kbn_custom_portlet_remove(const kbn_request *request, const char *name, kbn_error *err) {
    KBN_AUTO(kbn_fields_free) kbn_fields portlet = {0};
    return kbn_custom_portlet_load(request, name, &portlet, err) &&
           store(request, portlet_setting, name, NULL, err);
}
