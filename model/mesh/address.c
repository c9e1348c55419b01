/* Hosts, URLs and address blocks. Nothing here asks a resolver. */
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/model/mesh.h"

const char *const kbn_scheme_names[KBN_SCHEME_COUNT] = {"http", "https", "mqtt", "mqtts",
                                                        "nats", "tcp",   "kbns"};
static const uint16_t scheme_ports[KBN_SCHEME_COUNT] = {
    80, 443, 1883, 8883, 4222, 0, KBN_DEFAULT_ROUTER_PORT};

enum { MAX_HOST = 253, MAX_URL = 2048, IPV4_OFFSET_BITS = 96 };

static bool is_plain_word(const char *text, const char *also_allowed) {
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr(also_allowed, *text))
            return false;
    return true;
}

bool kbn_host_is_address(const char *host) {
    KBN_AUTO_FREE char *without_zone = kbn_strndup(host, strcspn(host, "%"));
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 ||
           (inet_pton(AF_INET6, without_zone, &address) == 1 && is_plain_word(host, ":.%-_"));
}

static bool check_host(const char *host, kbn_error *err) {
    if (kbn_host_is_address(host))
        return true;
    if (!*host)
        return kbn_fail(err, "the host is missing; write a name or an address, such as 127.0.0.1");
    if (!host[strspn(host, "0123456789.")] || strchr(host, ':'))
        return kbn_fail(err, "\"%.60s\" is not an address; write one such as 192.0.2.7 or 2001:db8::7", host);
    if (strlen(host) > MAX_HOST)
        return kbn_fail(err, "the host name is longer than the limit of %d bytes", MAX_HOST);
    if (!is_plain_word(host, ".-_") || strstr(host, "..") || strchr(".-", *host))
        return kbn_fail(err, "\"%.60s\" is not a host name; use ASCII letters, digits, '-' and '.'", host);
    return true;
}

bool kbn_endpoint_parse(const char *text, uint16_t default_port, kbn_arena *arena, kbn_endpoint *endpoint,
                        kbn_error *err) {
    if (strstr(text, "://"))
        return kbn_fail(err, "this takes a host, not a URL; write HOST or HOST:PORT");
    bool bracketed = *text == '[', bare_ipv6 = strchr(text, ':') != strrchr(text, ':');
    const char *host_end = bare_ipv6 ? "" : ":";
    size_t length = strcspn(text + bracketed, bracketed ? "]" : host_end);
    const char *host = kbn_arena_strndup(arena, text + bracketed, length), *rest = text + bracketed + length;
    if (bracketed && (*rest++ != ']' || (*rest && *rest != ':')))
        return kbn_fail(err, "\"%.60s\" is not an address; write one such as [2001:db8::7]:8620", text);
    int64_t port = default_port;
    if (*rest && !kbn_parse_integer(rest + 1, 1, UINT16_MAX, &port, err))
        return kbn_fail_within(err, "the port of \"%.60s\"", text);
    if (!check_host(host, err))
        return false;
    *endpoint = (kbn_endpoint){.host = host, .port = (uint16_t)port};
    return true;
}

static bool refuse_scheme(const char *text, kbn_scheme_set schemes, kbn_error *err) {
    KBN_AUTO_BUFFER allowed = {0};
    for (kbn_scheme scheme = 0; scheme < KBN_SCHEME_COUNT; scheme++)
        if (schemes & KBN_SCHEME_BIT(scheme))
            kbn_buffer_printf(&allowed, "%s%s://", allowed.size ? " or " : "", kbn_scheme_names[scheme]);
    return kbn_fail(err, "\"%.60s\" must start with %s", text, kbn_buffer_text(&allowed));
}

bool kbn_url_parse(const char *text, kbn_scheme_set schemes, kbn_arena *arena, kbn_url *url, kbn_error *err) {
    if (strchr(text, '@'))
        return kbn_fail(err, "a URL must not hold a user name or a password; remove all up to the \"@\"");
    if (strlen(text) > MAX_URL)
        return kbn_fail(err, "the URL is longer than the limit of %d bytes", MAX_URL);
    size_t scheme_length = strcspn(text, ":");
    KBN_AUTO_FREE char *scheme_name = kbn_strndup(text, scheme_length);
    kbn_scheme scheme = (kbn_scheme)kbn_word_find(kbn_scheme_names, KBN_SCHEME_COUNT, scheme_name);
    if (!(schemes & KBN_SCHEME_BIT(scheme)) || !kbn_text_starts_with(text + scheme_length, "://"))
        return refuse_scheme(text, schemes, err);
    if (strpbrk(text, " \t;"))
        return kbn_fail(err, "\"%.60s\" is not one URL; put commas between several", text);

    const char *start = text + scheme_length + strlen("://"), *path = start + strcspn(start, "/?#");
    KBN_AUTO_FREE char *authority = kbn_strndup(start, (size_t)(path - start));
    kbn_endpoint endpoint;
    if (!kbn_endpoint_parse(authority, scheme_ports[scheme], arena, &endpoint, err))
        return false;
    if (strchr(endpoint.host, ':') && *authority != '[')
        return kbn_fail(err, "an IPv6 address in a URL needs brackets: %s://[%s]", scheme_name,
                        endpoint.host);
    if (!endpoint.port)
        return kbn_fail(err, "\"%.60s\" needs a port, such as %s://%s:5672", text, scheme_name, authority);
    size_t path_length = strlen(path);
    while (path_length && path[path_length - 1] == '/')
        path_length--;
    if (!is_plain_word(path, "/-._~%+:=") || (path_length && !(KBN_SCHEME_BIT(scheme) & KBN_WEB_SCHEMES)))
        return kbn_fail(err, "this URL cannot end in \"%.60s\"; remove that", path);
    KBN_AUTO_FREE char *whole =
        kbn_format("%s://%s%.*s", kbn_scheme_names[scheme], authority, (int)path_length, path);
    *url = (kbn_url){.scheme = scheme, .endpoint = endpoint, .text = kbn_arena_strdup(arena, whole)};
    return true;
}

bool kbn_urls_has(const kbn_urls *urls, const char *text) {
    KBN_EACH (url, *urls)
        if (strcmp(url->text, text) == 0)
            return true;
    return false;
}

size_t kbn_urls_count(const kbn_urls *urls, kbn_scheme_set schemes) {
    size_t count = 0;
    KBN_EACH (url, *urls)
        count += (schemes & KBN_SCHEME_BIT(url->scheme)) != 0;
    return count;
}

kbn_urls kbn_urls_copy(const kbn_urls *urls, kbn_scheme_set schemes, kbn_arena *arena) {
    kbn_urls copy = {.items = kbn_arena_alloc(arena, urls->count, sizeof(kbn_url))};
    KBN_EACH (url, *urls)
        if (schemes & KBN_SCHEME_BIT(url->scheme))
            copy.items[copy.count++] =
                kbn_url_with_host(url, kbn_arena_strdup(arena, url->endpoint.host), arena);
    return copy;
}

bool kbn_url_is_mqtt(const kbn_url *url) {
    return url->scheme == KBN_MQTT || url->scheme == KBN_MQTTS;
}

bool kbn_urls_have_mqtt(const kbn_urls *urls) {
    KBN_EACH (url, *urls)
        if (kbn_url_is_mqtt(url))
            return true;
    return false;
}

bool kbn_urls_are_nats(const kbn_urls *urls) {
    KBN_EACH (url, *urls)
        if (url->scheme == KBN_NATS)
            return !kbn_urls_have_mqtt(urls);
    return false;
}

bool kbn_urls_allow_router(const kbn_urls *urls) {
    return kbn_urls_have_mqtt(urls) || kbn_urls_are_nats(urls);
}

kbn_url kbn_url_with_host(const kbn_url *url, const char *host, kbn_arena *arena) {
    bool ipv6 = strchr(host, ':');
    KBN_AUTO_FREE char *whole = kbn_format("%s://%s%s%s:%u", kbn_scheme_names[url->scheme], ipv6 ? "[" : "",
                                           host, ipv6 ? "]" : "", url->endpoint.port);
    return (kbn_url){.scheme = url->scheme,
                     .endpoint = {.host = host, .port = url->endpoint.port},
                     .text = kbn_arena_strdup(arena, whole)};
}

bool kbn_subnet_parse(const char *text, kbn_subnet *subnet, kbn_error *err) {
    KBN_AUTO_FREE char *address = kbn_strndup(text, strcspn(text, "/"));
    kbn_subnet block = {.address = {[10] = 0xff, [11] = 0xff}};
    unsigned offset =
        inet_pton(AF_INET, address, block.address + IPV4_OFFSET_BITS / 8) == 1 ? IPV4_OFFSET_BITS : 0;
    if (!offset && inet_pton(AF_INET6, address, block.address) != 1)
        return kbn_fail(
            err, "\"%.60s\" is not an address block; write one such as 192.0.2.0/24 or 2001:db8::/32", text);
    const char *slash = strchr(text, '/');
    int64_t bits = 128 - offset;
    if (slash && !kbn_parse_integer(slash + 1, 0, bits, &bits, err))
        return kbn_fail_within(err, "the prefix length of \"%.60s\"", text);
    block.bits = (unsigned)bits + offset;
    for (unsigned bit = block.bits; bit < 128; bit++)
        block.address[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
    *subnet = block;
    return true;
}
