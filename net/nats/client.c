#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "kbn/base/hash.h"
#include "kbn/base/text.h"
#include "kbn/model/json.h"
#include "kbn/net/nats_client.h"

enum { KEPT_BUFFER_BYTES = 1 << 20, DEFAULT_MAX_PAYLOAD = 1 << 20 };

typedef enum { AWAITING_GREETING, GREETED, LOGGING_IN, UP } client_state;

struct kbn_nats {
    kbn_nats_hooks hooks;
    void *io;
    client_state state;
    kbn_nats_server server;
    char *nonce;
    kbn_nats_decoder decoder;
    kbn_buffer input, output;
    size_t written; /* of the output */
    uint64_t pings, pongs;
    int64_t keep_alive_ms, heard_ms;
    int64_t asked_ms; /* When a tick first saw that a ping is unanswered, or 0. */
};

kbn_nats *kbn_nats_new(kbn_nats_hooks hooks, void *io) {
    kbn_nats *nats = kbn_alloc(1, sizeof *nats);
    *nats = (kbn_nats){.hooks = hooks, .io = io};
    return nats;
}

void *kbn_nats_io(const kbn_nats *nats) {
    return nats->io;
}

static void reset(kbn_nats *nats) {
    free(nats->nonce);
    kbn_nats_decoder_free(&nats->decoder);
    kbn_buffer_free(&nats->input);
    kbn_buffer_free(&nats->output);
    *nats = (kbn_nats){.hooks = nats->hooks, .io = nats->io, .pings = nats->pings, .pongs = nats->pings};
}

void kbn_nats_free(kbn_nats *nats) {
    reset(nats);
    free(nats);
}

void kbn_nats_end(kbn_nats *nats, const kbn_error *why) {
    reset(nats);
    if (nats->hooks.down)
        nats->hooks.down(nats->hooks.context, why);
}

bool kbn_nats_is_up(const kbn_nats *nats) {
    return nats && nats->state == UP;
}

const kbn_nats_server *kbn_nats_server_of(const kbn_nats *nats) {
    return &nats->server;
}

const char *kbn_nats_nonce(const kbn_nats *nats) {
    return nats->nonce;
}

/* ---- To the server ---- */

size_t kbn_nats_unsent_bytes(const kbn_nats *nats) {
    return nats->output.size - nats->written;
}

kbn_cursor kbn_nats_output(const kbn_nats *nats) {
    return kbn_cursor_over(kbn_buffer_text(&nats->output) + nats->written, kbn_nats_unsent_bytes(nats));
}

static void drop_start(kbn_buffer *buffer, size_t size) {
    if (size == buffer->size && buffer->capacity > KEPT_BUFFER_BYTES)
        kbn_buffer_free(buffer);
    else if (size)
        kbn_buffer_consume(buffer, size);
}

void kbn_nats_written(kbn_nats *nats, size_t size) {
    assert(size <= kbn_nats_unsent_bytes(nats));
    nats->written += size;
    if (nats->written < kbn_nats_unsent_bytes(nats))
        return;
    drop_start(&nats->output, nats->written);
    nats->written = 0;
}

bool kbn_nats_publish(kbn_nats *nats, const kbn_nats_message *message, kbn_error *err) {
    if (nats->state != UP || kbn_nats_unsent_bytes(nats) >= KBN_NATS_MAX_UNSENT_BYTES)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the server takes nothing now");
    size_t size = kbn_cursor_left(message->headers) + kbn_cursor_left(message->payload);
    if (size > nats->server.max_payload)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE,
                           "it has %zu bytes with its headers, over the server's max_payload of %zu", size,
                           nats->server.max_payload);
    if (kbn_nats_control_bytes(message) > KBN_NATS_MAX_CONTROL_BYTES)
        return kbn_fail_as(err, KBN_FAULT_TOO_LARGE, "its subject and reply subject do not fit in %d bytes",
                           KBN_NATS_MAX_CONTROL_BYTES);
    kbn_nats_encode_publish(message, &nats->output);
    return true;
}

void kbn_nats_subscribe(kbn_nats *nats, const char *pattern, const char *queue, uint64_t sid) {
    assert(nats->state == UP && !strpbrk(pattern, " \t\r\n"));
    kbn_buffer_printf(&nats->output, "SUB %s %s%s%" PRIu64 "\r\n", pattern, queue ? queue : "",
                      queue ? " " : "", sid);
}

void kbn_nats_unsubscribe(kbn_nats *nats, uint64_t sid) {
    assert(nats->state == UP);
    kbn_buffer_printf(&nats->output, "UNSUB %" PRIu64 "\r\n", sid);
}

uint64_t kbn_nats_ping(kbn_nats *nats) {
    assert(nats->state >= LOGGING_IN);
    kbn_buffer_add_text(&nats->output, "PING\r\n");
    return ++nats->pings;
}

static void add_member(kbn_buffer *out, const char *key, const char *text) {
    kbn_buffer_printf(out, ",\"%s\":", key);
    kbn_buffer_add_json(out, text ? text : "");
}

void kbn_nats_log_in(kbn_nats *nats, const kbn_nats_connect *connect, int64_t now_ms) {
    assert(nats->state == GREETED);
    kbn_buffer *out = &nats->output;
    kbn_buffer_add_text(out, "CONNECT {\"verbose\":false,\"pedantic\":false,\"protocol\":1,\"echo\":false,"
                             "\"headers\":true,\"no_responders\":true");
    add_member(out, "name", connect->name);
    if (connect->jwt) {
        add_member(out, "jwt", connect->jwt);
        add_member(out, "sig", connect->signature);
    } else if (connect->token) {
        add_member(out, "auth_token", connect->token);
    } else if (connect->username) {
        add_member(out, "user", connect->username);
        add_member(out, "pass", connect->password);
    }
    kbn_buffer_add_text(out, "}\r\n");
    kbn_buffer_truncate(&nats->input, 0);
    nats->state = LOGGING_IN;
    nats->keep_alive_ms = connect->keep_alive_ms;
    nats->heard_ms = now_ms;
    /* The server sends the limits of the user's account only after its first PONG. */
    kbn_nats_ping(nats);
    kbn_nats_ping(nats);
}

/* ---- From the server ---- */

static bool fail_as_stranger(kbn_error *err) {
    return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "what answers there does not speak NATS; check the port");
}

static bool take_info(kbn_nats *nats, kbn_error *err) {
    json_auto_t *info = json_loads(nats->decoder.text.data, JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_is_object(info))
        return fail_as_stranger(err);
    double max_payload = json_number_value(json_object_get(info, "max_payload"));
    if (max_payload >= 1)
        nats->server.max_payload = (size_t)KBN_MIN(max_payload, INT32_MAX);
    if (nats->state != AWAITING_GREETING)
        return true;
    if (!json_is_true(json_object_get(info, "headers")))
        return kbn_fail_as(
            err, KBN_FAULT_DENIED,
            "the server has no headers; use nats-server 2.9 or later, without no_header_support");
    if (!nats->server.max_payload)
        nats->server.max_payload = DEFAULT_MAX_PAYLOAD;
    nats->server.has_jetstream = json_is_true(json_object_get(info, "jetstream"));
    nats->server.requires_tls = json_is_true(json_object_get(info, "tls_required"));
    nats->server.offers_tls = json_is_true(json_object_get(info, "tls_available"));
    const char *id = kbn_json_text(info, "server_id"), *nonce = kbn_json_text(info, "nonce");
    nats->server.id = kbn_hash_text(0, id ? id : "");
    nats->nonce = kbn_strdup(nonce ? nonce : "");
    nats->state = GREETED;
    return true;
}

static bool take_error(kbn_nats *nats, kbn_error *err) {
    /* The server hangs up after these. */
    static const struct {
        const char *words;
        kbn_fault fault;
    } fatal[] = {{"authorization violation", KBN_FAULT_DENIED}, {"authentication expired", KBN_FAULT_DENIED},
                 {"authentication revoked", KBN_FAULT_DENIED},  {"maximum payload", KBN_FAULT_TOO_LARGE},
                 {"maximum control line", KBN_FAULT_INVALID},   {"slow consumer", KBN_FAULT_UNAVAILABLE},
                 {"stale connection", KBN_FAULT_UNAVAILABLE}};
    char *words = nats->decoder.text.data;
    KBN_AUTO_BUFFER subject = {0};
    kbn_nats_violation violation = kbn_nats_read_violation(words, &subject);
    if (violation && nats->state == UP) {
        if (nats->hooks.denied)
            nats->hooks.denied(nats->hooks.context, violation, kbn_buffer_text(&subject));
        return true;
    }
    kbn_text_make_plain(words);
    for (size_t i = 0; i < KBN_COUNT(fatal); i++)
        if (strcasestr(words, fatal[i].words))
            return kbn_fail_as(err, fatal[i].fault, "the server says \"%.200s\"%s", words,
                               fatal[i].fault == KBN_FAULT_DENIED
                                   ? "; check username, nats_token_file or credentials_file in the local file"
                                   : "");
    if (nats->state != UP)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the server says \"%.200s\"", words);
    if (nats->hooks.error)
        nats->hooks.error(nats->hooks.context, words);
    return true;
}

static void take_pong(kbn_nats *nats) {
    if (nats->pongs == nats->pings)
        return;
    nats->pongs++;
    nats->asked_ms = 0;
    if (nats->state == UP && nats->hooks.pong) {
        nats->hooks.pong(nats->hooks.context, nats->pongs);
    } else if (nats->state == LOGGING_IN && nats->pongs == nats->pings) {
        nats->state = UP;
        if (nats->hooks.up)
            nats->hooks.up(nats->hooks.context);
    }
}

static bool take(kbn_nats *nats, kbn_nats_op op, kbn_error *err) {
    if (op == KBN_NATS_INFO)
        return take_info(nats, err);
    if (op == KBN_NATS_ERR)
        return take_error(nats, err);
    if (op == KBN_NATS_MALFORMED && nats->state == UP)
        return kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the server has sent a line that cannot be read");
    if (op == KBN_NATS_MALFORMED || nats->state < LOGGING_IN)
        return fail_as_stranger(err);
    if (op == KBN_NATS_PING && kbn_nats_unsent_bytes(nats) < 4 * (size_t)KBN_MAX_MESSAGE_BYTES)
        kbn_buffer_add_text(&nats->output, "PONG\r\n");
    else if (op == KBN_NATS_PONG)
        take_pong(nats);
    else if (op == KBN_NATS_MSG && nats->state == UP && nats->hooks.message)
        nats->hooks.message(nats->hooks.context, &nats->decoder.message);
    return true;
}

bool kbn_nats_receive(kbn_nats *nats, kbn_cursor bytes, int64_t now_ms, kbn_error *err) {
    if (!kbn_cursor_left(bytes))
        return true;
    nats->heard_ms = now_ms;
    bool is_buffered = nats->input.size;
    if (is_buffered) {
        kbn_buffer_add(&nats->input, bytes.at, kbn_cursor_left(bytes));
        bytes = kbn_cursor_of(&nats->input);
    }
    for (kbn_nats_op op; (op = kbn_nats_decode(&nats->decoder, &bytes)) != KBN_NATS_INCOMPLETE;)
        if (!take(nats, op, err))
            return false;
    if (is_buffered)
        drop_start(&nats->input, nats->input.size - kbn_cursor_left(bytes));
    else
        kbn_buffer_add(&nats->input, bytes.at, kbn_cursor_left(bytes));
    return true;
}

/* ---- Time ---- */

void kbn_nats_excuse_silence(kbn_nats *nats, int64_t now_ms) {
    nats->heard_ms = now_ms;
}

bool kbn_nats_tick(kbn_nats *nats, int64_t now_ms, int64_t grace_ms, kbn_error *err) {
    if (nats->pings == nats->pongs && now_ms - nats->heard_ms >= nats->keep_alive_ms)
        kbn_nats_ping(nats);
    if (nats->pings == nats->pongs)
        return true;
    if (!nats->asked_ms)
        nats->asked_ms = now_ms;
    int64_t patience_ms = nats->state == UP ? KBN_NATS_ANSWER_MS : KBN_NATS_CONNECT_MS;
    return now_ms - KBN_MAX(nats->asked_ms, nats->heard_ms) < patience_ms + grace_ms ||
           kbn_fail_as(err, KBN_FAULT_UNAVAILABLE, "the server does not answer");
}
