/* kbnctl convert: each Mosquitto configuration is a site, and so is each address that none of them is at. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "commands.h"
#include "kbn/base/text.h"
#include "kbn/model/mosquitto.h"
#include "kbn/model/topic.h"

typedef struct {
    const char *name;
    const char *path; /* It is NULL for a site that is known only from bridges to it. */
    kbn_mosquitto_config config;
    kbn_urls listeners; /* A host of "" means any address. */
    kbn_urls urls;      /* They are borrowed from the first bridge to the site. */
    kbn_strings peers, topics;
} site;

typedef struct {
    KBN_ARRAY(site *) sites;
    kbn_buffer links;
    kbn_strings notes;
    kbn_arena arena;
} conversion;

static KBN_PRINTF(4, 5) void note(conversion *self, const site *at, const char *bridge, const char *format,
                                  ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    KBN_APPEND(self->notes, kbn_format("%s%s%s: %s", at->path, bridge ? ": connection " : "",
                                       bridge ? bridge : "", cause));
    kbn_text_make_plain(self->notes.items[self->notes.count - 1]);
}

static void add_list(kbn_buffer *out, const char *key, const kbn_strings *items) {
    for (size_t i = 0; i < items->count; i++) {
        kbn_buffer_printf(out, "%s%s", i ? "" : key, i ? ", " : " = ");
        kbn_name_write(out, items->items[i]);
    }
    kbn_buffer_add_text(out, items->count ? "\n" : "");
}

static void add_urls(kbn_buffer *out, const kbn_urls *urls) {
    for (size_t i = 0; i < urls->count; i++)
        kbn_buffer_printf(out, "%s%s", i ? ", " : "url = ", urls->items[i].text);
    kbn_buffer_add_char(out, '\n');
}

static site *find_site(const conversion *self, const char *name) {
    KBN_EACH (each, self->sites)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}

static site *add_site(conversion *self, const char *name) {
    site *added = kbn_arena_alloc(&self->arena, 1, sizeof *added);
    added->name = kbn_arena_strdup(&self->arena, name);
    KBN_APPEND(self->sites, added);
    return added;
}

/* Takes the next word off `*rest`, without its quotes. It returns "" when there is none. */
static const char *next_word(char **rest) {
    if (!*rest)
        return "";
    *rest += strspn(*rest, " \t");
    bool quoted = **rest == '"';
    *rest += quoted;
    return strsep(rest, quoted ? "\"" : " \t");
}

static void read_listeners(conversion *self, site *at) {
    KBN_EACH (option, at->config.options) {
        char *rest = kbn_arena_strdup(&self->arena, option->value);
        kbn_url *last = at->listeners.count ? &at->listeners.items[at->listeners.count - 1] : NULL;
        if (strcmp(option->key, "listener") == 0 || strcmp(option->key, "port") == 0) {
            uint16_t port = (uint16_t)strtol(next_word(&rest), NULL, 10);
            const char *host = next_word(&rest);
            bool any = *host == '#' || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
            KBN_APPEND(at->listeners, (kbn_url){.scheme = port ? KBN_MQTT : KBN_TCP,
                                                .endpoint = {.host = any ? "" : host, .port = port}});
        } else if (last && last->scheme == KBN_MQTT && strcmp(option->key, "certfile") == 0) {
            last->scheme = KBN_MQTTS;
        } else if (last && strcmp(option->key, "protocol") == 0 && strcmp(next_word(&rest), "mqtt") != 0) {
            last->scheme = KBN_TCP;
        }
    }
    KBN_APPEND(at->listeners, (kbn_url){.scheme = KBN_MQTT,
                                        .endpoint = {.host = "", .port = at->listeners.count ? 0 : 1883}});
}

/* dublin.conf and dublin/mosquitto.conf are both dublin's. */
static const char *name_from_path(conversion *self, const char *path) {
    static const char *const usual[] = {"mosquitto", "etc", "config", ".", "..", "-"};
    const char *name = "local";
    for (char *rest = kbn_arena_strdup(&self->arena, path), *part; (part = strsep(&rest, "/"));) {
        char *extension = rest ? NULL : strrchr(part, '.');
        if (extension)
            *extension = '\0';
        if (*part && kbn_word_find(usual, KBN_COUNT(usual), part) == KBN_COUNT(usual))
            name = part;
    }
    return name;
}

static bool read_site(conversion *self, char *argument, kbn_error *err) {
    char *path = argument;
    const char *name =
        argument[strcspn(argument, "=/")] == '=' ? strsep(&path, "=") : name_from_path(self, path);
    if (!*name || strlen(name) > KBN_MAX_NAME || !kbn_text_is_plain(name, strlen(name)) ||
        find_site(self, name))
        return kbn_fail(err, "%s cannot be the site \"%s\"; give each a name of its own, as in dublin=%s",
                        path, name, path);
    site *added = add_site(self, name);
    added->path = path;
    if (!kbn_mosquitto_read(path, &added->config, err))
        return false;
    read_listeners(self, added);
    return true;
}

static bool is_loopback(const char *host) {
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "::1") == 0 ||
           kbn_text_starts_with(host, "127.");
}

static bool is_named(const site *at, const char *host) {
    size_t length = strlen(at->name);
    return strncasecmp(at->name, host, length) == 0 && (!host[length] || host[length] == '.');
}

/* Scores how likely it is that a bridge leads to a site. 0 means that it does not. */
static int likeness(const site *at, const kbn_mosquitto_bridge *bridge) {
    kbn_endpoint far = bridge->urls.items[0].endpoint;
    KBN_EACH (url, at->urls)
        if (url->endpoint.port == far.port && strcasecmp(url->endpoint.host, far.host) == 0)
            return 4;
    KBN_EACH (listener, at->listeners) {
        const char *host = listener->endpoint.host;
        if (listener->endpoint.port == far.port &&
            (strcasecmp(host, far.host) == 0 || (is_loopback(far.host) && (!*host || is_loopback(host)))))
            return 3;
    }
    return !at->path ? 0 : is_named(at, far.host) ? 2 : strcmp(at->name, bridge->name) == 0;
}

static site *far_end(conversion *self, const site *near, const kbn_mosquitto_bridge *bridge) {
    site *best = NULL;
    KBN_EACH (each, self->sites)
        if (*each != near && likeness(*each, bridge) > (best ? likeness(best, bridge) : 0))
            best = *each;
    if (best)
        return best;
    kbn_endpoint far = bridge->urls.items[0].endpoint;
    KBN_AUTO_FREE char *name = kbn_format("%.100s", far.host);
    for (size_t i = 2; find_site(self, name); i++) {
        free(name);
        name = kbn_format("%.100s-%zu", far.host, i);
    }
    note(self, near, bridge->name,
         "no file given is that of %s, so it is a site of its own; if one is, name it %s=FILE",
         bridge->urls.items[0].text, far.host);
    return add_site(self, name);
}

static void want(conversion *self, const site *near, const char *bridge, site *receiver, const char *prefix,
                 const char *pattern) {
    KBN_AUTO_FREE char *filter = kbn_format("%s%s", prefix, pattern);
    kbn_error err;
    if (*filter == '$' || kbn_text_starts_with(filter, "kbn/"))
        note(self, near, bridge, "%s is left out: topics under $ and kbn/ stay at their site", filter);
    else if (!kbn_topic_filter_check(filter, &err))
        note(self, near, bridge, "%s is left out: %s", filter, err.text);
    else if (!kbn_strings_has(&receiver->topics, filter))
        kbn_strings_add(&receiver->topics, filter);
}

/* Reads the option: topic PATTERN [out|in|both [QOS [LOCAL_PREFIX REMOTE_PREFIX]]] */
static bool read_topic(conversion *self, site *near, site *far, const char *bridge, const char *value,
                       kbn_error *err) {
    char *rest = kbn_arena_strdup(&self->arena, value);
    const char *words[5];
    for (size_t i = 0; i < KBN_COUNT(words); i++)
        if (*(words[i] = next_word(&rest)) == '#' && i > 0)
            words[i] = "", rest = NULL;
    const char *pattern = words[0], *direction = words[1], *local = words[3], *remote = words[4];
    bool both = strcasecmp(direction, "both") == 0, in = both || strcasecmp(direction, "in") == 0;
    bool out = both || !*direction || strcasecmp(direction, "out") == 0;
    if (!in && !out)
        return kbn_fail(err, "%s: connection %s: topic %s: the direction is in, out or both", near->path,
                        bridge, value);
    if (out)
        want(self, near, bridge, far, local, pattern);
    if (in)
        want(self, near, bridge, near, remote, pattern);
    if (strcmp(local, remote) != 0)
        note(self, near, bridge,
             "topic %s: remapping is not carried over; messages keep the topic that they were published on",
             value);
    return true;
}

/* The values may be secrets, and are never printed. */
static void note_option(conversion *self, const site *near, const site *far, const char *bridge,
                        const char *key) {
    static const struct {
        const char *option, *setting;
        bool near;
    } logins[] = {
        {"remote_username", "username", false}, {"username", "username", false},
        {"remote_password", "password", false}, {"password", "password", false},
        {"local_username", "username", true},   {"local_password", "password", true},
        {"bridge_cafile", "ca_file", false},    {"bridge_capath", "ca_file", false},
        {"bridge_keyfile", "tls_key", false},   {"bridge_certfile", "tls_certificate", false},
    };
    for (size_t i = 0; i < KBN_COUNT(logins); i++)
        if (strcmp(key, logins[i].option) == 0) {
            note(self, near, bridge,
                 "%s is not carried over; in the --local file of %s, set %s in [broker %s]", key, near->name,
                 logins[i].setting, (logins[i].near ? near : far)->name);
            return;
        }
    if (strcmp(key, "bridge_protocol_version") == 0)
        return;
    if (kbn_text_starts_with(key, "bridge_") || kbn_text_starts_with(key, "notification") ||
        strcmp(key, "round_robin") == 0 || strcmp(key, "start_type") == 0)
        note(self, near, bridge, "%s is not carried over; routers have no such setting", key);
}

static void add_link(conversion *self, site *near, site *far, const kbn_mosquitto_bridge *bridge) {
    KBN_AUTO_BUFFER known = {0};
    KBN_AUTO_BUFFER own = {0};
    if (!far->urls.count)
        far->urls = bridge->urls;
    add_urls(&known, &far->urls);
    add_urls(&own, &bridge->urls);
    bool again = kbn_strings_has(&near->peers, far->name);
    if (!again)
        kbn_strings_add(&near->peers, far->name);
    if (bridge->urls.count > 1)
        note(self, near, bridge->name,
             "its addresses are taken to lead to one broker; give any other a [broker] of its own");
    if (strcmp(known.data, own.data) == 0)
        return;
    kbn_buffer_add_text(&self->links, "\n[link ");
    kbn_name_write(&self->links, near->name);
    kbn_buffer_add_text(&self->links, " -> ");
    kbn_name_write(&self->links, far->name);
    if (again) {
        kbn_buffer_add_char(&self->links, ' ');
        kbn_name_write(&self->links, bridge->name);
    }
    kbn_buffer_printf(&self->links, "]\nhost = %s\n%s", bridge->urls.items[0].endpoint.host, own.data);
}

static bool read_bridge(conversion *self, site *near, const kbn_mosquitto_bridge *bridge, kbn_error *err) {
    site *far = far_end(self, near, bridge);
    add_link(self, near, far, bridge);
    for (const kbn_mosquitto_option *option = bridge->options;
         option < bridge->options + bridge->option_count; option++) {
        if (strcmp(option->key, "topic") != 0)
            note_option(self, near, far, bridge->name, option->key);
        else if (!read_topic(self, near, far, bridge->name, option->value, err))
            return false;
    }
    return true;
}

/* A site that no bridge leads to has no known address, so one is guessed. */
static void guess_url(conversion *self, site *at) {
    kbn_url *url = at->listeners.items;
    while (url->scheme == KBN_TCP)
        url++;
    const char *hosts[] = {url->endpoint.host, strchr(at->name, '.') ? at->name : "", "localhost"};
    for (size_t i = 0; i < KBN_COUNT(hosts) && !at->urls.count; i++) {
        bool ipv6 = strchr(hosts[i], ':');
        KBN_AUTO_FREE char *text =
            kbn_format("%s://%s%s%s:%u", kbn_scheme_names[url->scheme], ipv6 ? "[" : "", hosts[i],
                       ipv6 ? "]" : "", url->endpoint.port ? url->endpoint.port : 1883U);
        kbn_url *made = kbn_arena_alloc(&self->arena, 1, sizeof *made);
        if (kbn_url_parse(text, KBN_BROKER_SCHEMES, &self->arena, made, NULL))
            at->urls = (kbn_urls){.items = made, .count = 1, .capacity = 1};
    }
    note(self, at, NULL,
         "no bridge leads to %s, so its host and url are a guess; correct them, and if it cannot be reached, "
         "set dial_only = on",
         at->name);
}

static void print_mesh(conversion *self) {
    KBN_AUTO_BUFFER out = {0};
    kbn_buffer_add_text(
        &out,
        "# Converted from Mosquitto bridges. Remove them as the routers start, or messages come twice.\n"
        "# A site gets its topics from all other sites, not only from its peers.\n\n"
        "[aggregator]\n# url = http://ops.example.org:8460\n");
    KBN_EACH (each, self->sites) {
        if (!(*each)->urls.count)
            guess_url(self, *each);
        const char *host = (*each)->urls.items[0].endpoint.host;
        int neighbours = 0;
        for (site **other = self->sites.items; other < each; other++) {
            const char *theirs = (*other)->urls.items[0].endpoint.host;
            neighbours += strcasecmp(host, theirs) == 0 || (is_loopback(host) && is_loopback(theirs));
        }
        kbn_buffer_add_text(&out, "\n[broker ");
        kbn_name_write(&out, (*each)->name);
        kbn_buffer_printf(&out, "]\nhost = %s\n", host);
        if (neighbours)
            kbn_buffer_printf(&out, "probe_port = %d\n", KBN_DEFAULT_PROBE_PORT + neighbours);
        add_urls(&out, &(*each)->urls);
        add_list(&out, "peers", &(*each)->peers);
        add_list(&out, "topics", &(*each)->topics);
    }
    printf("%s%s", out.data, kbn_buffer_text(&self->links));
}

static bool convert(conversion *self, const kbn_strings *arguments, kbn_error *err) {
    KBN_EACH (argument, *arguments)
        if (!read_site(self, *argument, err))
            return false;
    size_t bridges = 0;
    KBN_EACH (each, self->sites)
        bridges += (*each)->config.bridges.count;
    if (self->sites.count + bridges > KBN_MAX_MESH_BROKERS)
        return kbn_fail(err, "there are more files and bridges than the limit of %d", KBN_MAX_MESH_BROKERS);
    for (size_t i = 0, given = self->sites.count; i < given; i++) {
        site *near = self->sites.items[i];
        KBN_EACH (bridge, near->config.bridges)
            if (!read_bridge(self, near, bridge, err))
                return false;
    }
    return bridges || kbn_fail(err, "there is no bridge to convert: no file has a \"connection\" line");
}

static void conversion_free(conversion *self) {
    KBN_EACH (each, self->sites) {
        kbn_mosquitto_free(&(*each)->config);
        free((*each)->listeners.items);
        kbn_strings_free(&(*each)->peers);
        kbn_strings_free(&(*each)->topics);
    }
    free(self->sites.items);
    kbn_buffer_free(&self->links);
    kbn_strings_free(&self->notes);
    kbn_arena_free(&self->arena);
}

int kbnctl_convert(kbnctl *ctl, int argc, char **argv) {
    kbn_command_line line = {
        .name = "kbnctl convert",
        .synopsis = "[NAME=]MOSQUITTO_CONF...",
        .about = "Prints a mesh file for the bridges in Mosquitto configurations, one for each site.\n"
                 "What cannot be carried over is listed on standard error.",
        .least_arguments = 1,
        .most_arguments = KBN_MAX_MOSQUITTO_FILES};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO(conversion_free) conversion self = {0};
    kbn_error err;
    if (!convert(&self, &ctl->arguments, &err))
        return kbnctl_fail(ctl, &err);
    print_mesh(&self);
    KBN_EACH (each, self.notes)
        fprintf(stderr, "%s\n", *each);
    return KBN_EXIT_OK;
}
