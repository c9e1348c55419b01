#include "kbn/model/mosquitto.h"

#include <dirent.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"

static bool read_file(const char *path, kbn_mosquitto_config *config, kbn_error *err) {
    KBN_AUTO_BUFFER text = {0};
    if (!kbn_file_read_text(path, KBN_MAX_MESH_BYTES, &text, err))
        return false;
    const char *file = kbn_arena_strdup(&config->arena, path);
    char *rest = kbn_arena_strndup(&config->arena, kbn_buffer_text(&text), text.size);
    for (int line = 1; rest; line++) {
        char *value = kbn_text_trim(strsep(&rest, "\n"));
        const char *key = strsep(&value, " \t");
        if (value && *key != '#')
            KBN_APPEND(config->options,
                       (kbn_mosquitto_option){
                           .key = key, .value = kbn_text_trim(value), .file = file, .line = line});
    }
    return true;
}

/* For /etc/mosquitto/conf.d, this tries etc/mosquitto/conf.d, mosquitto/conf.d and conf.d beside the file.
 * The caller frees the result. */
static char *find_copied_folder(const kbn_mosquitto_option *include, kbn_error *err) {
    char *folder = NULL;
    for (const char *tail = include->value; *(tail += strspn(tail, "/")); tail += strcspn(tail, "/")) {
        free(folder);
        folder = kbn_path_beside(include->file, tail);
        struct stat status;
        if (stat(folder, &status) == 0 && S_ISDIR(status.st_mode))
            return folder;
    }
    kbn_error_set(err, KBN_FAULT_INVALID,
                  "include_dir %.200s is a folder of the site's own host; copy that folder to %s, or make a "
                  "link to it there",
                  include->value, folder ? folder : "the file's folder");
    free(folder);
    return NULL;
}

static int by_name(const void *a, const void *b) {
    return strcasecmp(*(char *const *)a, *(char *const *)b);
}

static bool list_folder(const char *folder, kbn_strings *files, kbn_error *err) {
    DIR *listing = opendir(folder);
    if (!listing)
        return kbn_fail_errno(err, "cannot read %s", folder);
    size_t first = files->count;
    for (const struct dirent *entry; files->count <= KBN_MAX_MOSQUITTO_FILES && (entry = readdir(listing));)
        if (kbn_text_equal(strrchr(entry->d_name, '.'), ".conf"))
            KBN_APPEND(*files, kbn_format("%s/%s", folder, entry->d_name));
    closedir(listing);
    if (files->count > first)
        kbn_sort(files->items + first, files->count - first, sizeof(char *), by_name);
    return files->count <= KBN_MAX_MOSQUITTO_FILES ||
           kbn_fail(err, "%s has more than %d files", folder, KBN_MAX_MOSQUITTO_FILES);
}

static bool follow_include(const kbn_mosquitto_option *option, bool copied, kbn_mosquitto_config *config,
                           kbn_strings *files, kbn_error *err) {
    KBN_AUTO_FREE char *folder = copied && *option->value == '/'
                                     ? find_copied_folder(option, err)
                                     : kbn_path_beside(option->file, option->value);
    if (!folder || !list_folder(folder, files, err))
        return kbn_fail_within(err, "%s:%d", option->file, option->line);
    KBN_AUTO_FREE char *real_path = realpath(folder, NULL);
    KBN_APPEND(config->includes,
               (kbn_mosquitto_include){.option = *option,
                                       .folder = kbn_arena_strdup(&config->arena, folder),
                                       .real_path =
                                           kbn_arena_strdup(&config->arena, real_path ? real_path : folder)});
    return true;
}

/* The port follows the last colon, even in an IPv6 address without brackets. */
static bool read_address(const char *address, kbn_scheme scheme, kbn_arena *arena, kbn_url *url,
                         kbn_error *err) {
    const char *colon = strrchr(address, ':');
    int host_length = (int)(colon ? (size_t)(colon - address) : strlen(address));
    bool bare_ipv6 = *address != '[' && colon != strchr(address, ':');
    KBN_AUTO_FREE char *text =
        kbn_format("%s://%s%.*s%s%s", kbn_scheme_names[scheme], bare_ipv6 ? "[" : "", host_length, address,
                   bare_ipv6 ? "]" : "", colon ? colon : ":1883");
    return kbn_url_parse(text, KBN_BROKER_SCHEMES, arena, url, err);
}

static bool read_urls(kbn_mosquitto_bridge *bridge, kbn_arena *arena, kbn_error *err) {
    static const char *const tls_options[] = {"bridge_cafile", "bridge_capath", "bridge_psk",
                                              "bridge_tls_use_os_certs"};
    kbn_scheme scheme = KBN_MQTT;
    const char *addresses = "";
    for (const kbn_mosquitto_option *option = bridge->options;
         option < bridge->options + bridge->option_count; option++) {
        if (kbn_word_find(tls_options, KBN_COUNT(tls_options), option->key) < KBN_COUNT(tls_options) &&
            kbn_mosquitto_is_on(option, true))
            scheme = KBN_MQTTS;
        if (strcmp(option->key, "address") == 0 || strcmp(option->key, "addresses") == 0)
            addresses = option->value;
    }
    char *rest = kbn_arena_strdup(arena, addresses);
    for (const char *address; (address = strsep(&rest, " \t")) && *address != '#';) {
        kbn_url url;
        if (*address && !read_address(address, scheme, arena, &url, err))
            return false;
        if (*address)
            KBN_APPEND(bridge->urls, url);
    }
    return bridge->urls.count || kbn_fail(err, "it has no address");
}

static const char *without_comment(const char *value, kbn_arena *arena) {
    const char *comment = strstr(value, " #");
    return comment ? kbn_text_trim(kbn_arena_strndup(arena, value, (size_t)(comment - value))) : value;
}

static bool read_config(const char *path, bool copied, kbn_mosquitto_config *config, kbn_error *err) {
    KBN_AUTO(kbn_strings_free) kbn_strings files = {0};
    if (!read_file(path, config, err))
        return false;
    /* Mosquitto follows includes only from the main file. */
    KBN_EACH (option, config->options)
        if (strcmp(option->key, "include_dir") == 0 && !follow_include(option, copied, config, &files, err))
            return false;
    KBN_EACH (file, files)
        if (!read_file(*file, config, err))
            return false;
    KBN_EACH (option, config->options) {
        if (strcmp(option->key, "connection") == 0)
            KBN_APPEND(config->bridges,
                       (kbn_mosquitto_bridge){.name = without_comment(option->value, &config->arena),
                                              .options = option});
        kbn_mosquitto_bridge *last =
            config->bridges.count ? &config->bridges.items[config->bridges.count - 1] : NULL;
        if (last && last->options->file == option->file)
            last->option_count++;
    }
    KBN_EACH (bridge, config->bridges)
        if (!read_urls(bridge, &config->arena, err))
            return kbn_fail_within(err, "%s:%d: connection %.128s", bridge->options->file,
                                   bridge->options->line, bridge->name);
    return true;
}

bool kbn_mosquitto_read(const char *path, kbn_mosquitto_config *config, kbn_error *err) {
    return read_config(path, false, config, err);
}

bool kbn_mosquitto_read_copy(const char *path, kbn_mosquitto_config *config, kbn_error *err) {
    return read_config(path, true, config, err);
}

void kbn_mosquitto_free(kbn_mosquitto_config *config) {
    KBN_EACH (bridge, config->bridges)
        free(bridge->urls.items);
    free(config->bridges.items);
    free(config->includes.items);
    free(config->options.items);
    kbn_arena_free(&config->arena);
}

const kbn_mosquitto_option *kbn_mosquitto_find(const kbn_mosquitto_bridge *bridge, const char *key) {
    for (size_t i = bridge->option_count; i--;)
        if (strcmp(bridge->options[i].key, key) == 0)
            return &bridge->options[i];
    return NULL;
}

bool kbn_mosquitto_says(const kbn_mosquitto_option *option, const char *word) {
    return option && strcspn(option->value, " \t") == strlen(word) &&
           kbn_text_starts_with(option->value, word);
}

bool kbn_mosquitto_is_on(const kbn_mosquitto_option *option, bool otherwise) {
    if (kbn_mosquitto_says(option, "true") || kbn_mosquitto_says(option, "1"))
        return true;
    return otherwise && !kbn_mosquitto_says(option, "false") && !kbn_mosquitto_says(option, "0");
}

const char *kbn_mosquitto_take_word(char **rest) {
    if (!*rest)
        return "";
    *rest += strspn(*rest, " \t");
    const char *word = strsep(rest, " \t");
    return word ? word : "";
}
