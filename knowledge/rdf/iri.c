/* Resolves IRIs by RFC 3986, section 5.2, because serd 0.30 leaves dot segments in the middle of a path. */
#include <ctype.h>
#include <string.h>

#include "kbn/base/text.h"
#include "kbn/knowledge/rdf.h"

/* Returns the scheme's length with its colon, or 0 if there is none. */
static size_t scheme_length(const char *iri) {
    if (!isalpha((unsigned char)*iri))
        return 0;
    size_t length = 1;
    while (isalnum((unsigned char)iri[length]) || (iri[length] && strchr("+-.", iri[length])))
        length++;
    return iri[length] == ':' ? length + 1 : 0;
}

static size_t authority_length(const char *text) {
    return kbn_text_starts_with(text, "//") ? 2 + strcspn(text + 2, "/?#") : 0;
}

static void add_without_dots(kbn_buffer *out, const char *path) {
    size_t root = out->size;
    while (*path) {
        bool slash = *path == '/';
        size_t length = strcspn(path + slash, "/");
        const char *next = path + slash + length;
        if (length == 0 || length > 2 || strspn(path + slash, ".") != length) {
            kbn_buffer_add(out, path, (size_t)(next - path));
        } else if (!slash) {
            next += *next == '/';
        } else {
            const char *last = length == 2 ? strrchr(out->data + root, '/') : out->data + out->size;
            kbn_buffer_truncate(out, last ? (size_t)(last - out->data) : root);
            if (!*next)
                kbn_buffer_add_char(out, '/');
        }
        path = next;
    }
}

static void add_resolved(const char *base, const char *reference, kbn_buffer *out) {
    size_t scheme = scheme_length(base), authority = authority_length(base + scheme);
    size_t own_authority = authority_length(reference);
    if (!*reference || *reference == '#' || *reference == '?') {
        kbn_buffer_add(out, base, strcspn(base, *reference == '?' ? "?#" : "#"));
        kbn_buffer_add_text(out, reference);
        return;
    }
    kbn_buffer_add(out, base, own_authority ? scheme : scheme + authority);
    kbn_buffer_add(out, reference, own_authority);
    KBN_AUTO_BUFFER path = {0};
    if (*reference != '/') {
        const char *folder = base + scheme + authority;
        size_t length = strcspn(folder, "?#");
        while (length && folder[length - 1] != '/')
            length--;
        kbn_buffer_add(&path, authority && !length ? "/" : folder, authority && !length ? 1 : length);
    }
    size_t path_end = strcspn(reference, "?#");
    kbn_buffer_add(&path, reference + own_authority, path_end - own_authority);
    add_without_dots(out, kbn_buffer_text(&path));
    kbn_buffer_add_text(out, reference + path_end);
}

bool kbn_iri_resolve(const char *base, const char *reference, kbn_buffer *out, kbn_error *err) {
    kbn_buffer_truncate(out, 0);
    if (scheme_length(reference))
        kbn_buffer_add_text(out, reference);
    else if (base && scheme_length(base))
        add_resolved(base, reference, out);
    else
        return kbn_fail(err, "<%.100s> is not an absolute IRI, such as <http://example.org/a>", reference);
    if (out->size > KBN_MAX_IRI)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "an IRI is over the limit of %d bytes", KBN_MAX_IRI);
    static const bool banned[256] = {['<'] = true, ['>'] = true, ['"'] = true, ['{'] = true, ['}'] = true,
                                     ['|'] = true, ['^'] = true, ['`'] = true, ['\\'] = true};
    for (const char *at = out->data; *at; at++)
        if ((unsigned char)*at <= ' ' || banned[(unsigned char)*at])
            return kbn_fail(err, "<%.100s> has a character that an IRI cannot hold; write it as %%%02X",
                            out->data, (unsigned)*at);
    return kbn_utf8_valid(out->data, out->size) || kbn_fail(err, "an IRI is not valid Unicode");
}
