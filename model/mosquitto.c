#include "kbn/model/mosquitto.h"

#include <dirent.h>
#include <string.h>
#include <strings.h>

#include "kbn/base/file.h"
#include "kbn/base/text.h"

/* `folders`, unless NULL, gets those to include. Mosquitto follows them only from the main file. */
static bool read_file(const char *path, kbn_mosquitto_config *config, kbn_strings *folders, kbn_error *err) {
    KBN_AUTO_BUFFER text = {0};
    if (!kbn_file_read_text(path, KBN_MAX_MESH_BYTES, &text, err))
        return false;
    char *rest = kbn_arena_strndup(&config->arena, kbn_buffer_text(&text), text.size);
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *value = kbn_text_trim(line);
        const char *key = strsep(&value, " \t");
        if (!value || *key == '#')
            continue;
        KBN_APPEND(config->options,
                   (kbn_mosquitto_option){.key = key, .value = value = kbn_text_trim(value)});
        if (folders && strcmp(key, "include_dir") == 0) {
            KBN_AUTO_FREE char *folder = kbn_path_beside(path, value);
            kbn_strings_add(folders, folder);
        }
    }
    return true;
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
            strcmp(option->value, "false") != 0)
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

bool kbn_mosquitto_read(const char *path, kbn_mosquitto_config *config, kbn_error *err) {
    KBN_AUTO(kbn_strings_free) kbn_strings folders = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings files = {0};
    if (!read_file(path, config, &folders, err))
        return false;
    KBN_EACH (folder, folders)
        if (!list_folder(*folder, &files, err))
            return false;
    KBN_EACH (file, files)
        if (!read_file(*file, config, NULL, err))
            return false;
    KBN_EACH (option, config->options) {
        if (strcmp(option->key, "connection") == 0)
            KBN_APPEND(config->bridges, (kbn_mosquitto_bridge){.name = option->value, .options = option});
        if (config->bridges.count)
            config->bridges.items[config->bridges.count - 1].option_count++;
    }
    KBN_EACH (bridge, config->bridges)
        if (!read_urls(bridge, &config->arena, err))
            return kbn_fail_within(err, "%s: connection %.128s", path, bridge->name);
    return true;
}

void kbn_mosquitto_free(kbn_mosquitto_config *config) {
    KBN_EACH (bridge, config->bridges)
        free(bridge->urls.items);
    free(config->bridges.items);
    free(config->options.items);
    kbn_arena_free(&config->arena);
}
