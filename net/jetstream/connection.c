/* The library's own reconnecting is off: it would hold publishes back, where the caller has a spool. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "jetstream/parts.h"
#include "kbn/base/clock.h"
#include "kbn/base/file.h"
#include "kbn/base/text.h"
#include "nats/credentials.h"

enum {
    CONNECT_MS = 3000,
    WRITE_MS = 10000,
    PUBLISH_MS = 2000,
    SLOWEST_BYTES_PER_MS = 8,
    MAX_GRACE_MS = 21000
};

#define TEXT(field) offsetof(kbn_jetstream_settings, field)
static const struct {
    size_t offset;
    bool is_path;
} texts[] = {
    {TEXT(name), false},           {TEXT(credentials_file), true},      {TEXT(login.username), false},
    {TEXT(login.password), false}, {TEXT(login.password_file), true},   {TEXT(login.ca_file), true},
    {TEXT(login.tls_key), true},   {TEXT(login.tls_certificate), true},
};

static const char **text_of(const kbn_jetstream_settings *settings, size_t index) {
    return (const char **)((const char *)settings + texts[index].offset);
}

bool kbn_jetstream_check(const kbn_jetstream_settings *settings, kbn_error *err) {
    for (size_t i = 0; i < KBN_COUNT(texts); i++)
        if (texts[i].is_path && *text_of(settings, i) && access(*text_of(settings, i), R_OK) != 0)
            return kbn_fail_errno(err, "cannot read %s", *text_of(settings, i));
    KBN_AUTO(kbn_nats_credentials_free) kbn_nats_credentials credentials = {0};
    return !settings->credentials_file ||
           kbn_nats_credentials_read(&credentials, settings->credentials_file, err);
}

kbn_jetstream *kbn_jetstream_new(const kbn_jetstream_settings *settings) {
    kbn_jetstream *stream = kbn_alloc(1, sizeof *stream);
    kbn_jetstream_settings *copy = &stream->settings;
    *copy = *settings;
    for (size_t i = 0; i < KBN_COUNT(texts); i++)
        *text_of(copy, i) = kbn_arena_strdup(&stream->arena, *text_of(settings, i));
    copy->urls.items = kbn_arena_alloc(&stream->arena, settings->urls.count, sizeof(kbn_url));
    for (size_t i = 0; i < settings->urls.count; i++)
        copy->urls.items[i].text = kbn_arena_strdup(&stream->arena, settings->urls.items[i].text);
    pthread_mutex_init(&stream->lock, NULL);
    return stream;
}

bool kbn_jetstream_has_settings(const kbn_jetstream *stream, const kbn_jetstream_settings *settings) {
    const kbn_jetstream_settings *own = &stream->settings;
    bool same = own->urls.count == settings->urls.count && own->tls == settings->tls &&
                own->replicas == settings->replicas && own->keep_ms == settings->keep_ms &&
                own->max_disk_bytes == settings->max_disk_bytes;
    KBN_EACH (url, settings->urls)
        same = same && kbn_urls_has(&own->urls, url->text);
    for (size_t i = 0; i < KBN_COUNT(texts); i++)
        same = same && kbn_text_equal(*text_of(own, i), *text_of(settings, i));
    return same;
}

void kbn_jetstream_interrupt(kbn_jetstream *stream) {
    pthread_mutex_lock(&stream->lock);
    stream->interrupted = true;
    if (stream->connection)
        natsConnection_Close(stream->connection);
    pthread_mutex_unlock(&stream->lock);
}

/* Returns false once the client was interrupted. */
static bool replace_connection(kbn_jetstream *stream, natsConnection *connection) {
    pthread_mutex_lock(&stream->lock);
    natsConnection *before = stream->connection;
    stream->connection = connection;
    bool wanted = !stream->interrupted;
    pthread_mutex_unlock(&stream->lock);
    natsConnection_Destroy(before);
    return wanted;
}

void kbn_jetstream_disconnect(kbn_jetstream *stream) {
    kbn_consumer_free(&stream->consumer);
    jsCtx_Destroy(stream->context);
    stream->context = NULL;
    replace_connection(stream, NULL);
}

void kbn_jetstream_free(kbn_jetstream *stream) {
    if (!stream)
        return;
    kbn_jetstream_disconnect(stream);
    pthread_mutex_destroy(&stream->lock);
    kbn_arena_free(&stream->arena);
    free(stream);
}

static const char *cause_of(const kbn_jetstream *stream, natsStatus status) {
    const char *told = NULL;
    /* A server reports a missing permission asynchronously, and the request itself gets no answer. */
    if (stream->connection && natsConnection_GetLastError(stream->connection, &told) == NATS_NOT_PERMITTED)
        return told;
    if (status == NATS_NO_RESPONDERS)
        return "no server has it; it is not made yet, has no leader, or JetStream is off";
    if (status == NATS_TIMEOUT)
        return "there is no answer in time";
    if (status == NATS_MAX_PAYLOAD)
        return "the message is too large; raise max_payload on the NATS servers";
    /* In TLS 1.3 a server judges the client's certificate after the client's handshake has ended. */
    if (!stream->connection && stream->settings.tls &&
        (status == NATS_PROTOCOL_ERROR || status == NATS_IO_ERROR))
        return "the server hung up; if it verifies clients, set a tls_certificate that it trusts";
    natsStatus last;
    told = nats_GetLastError(&last);
    const char *after_place = last == status && told ? strstr(told, "): ") : NULL;
    return after_place ? after_place + strlen("): ") : natsStatus_GetText(status);
}

bool kbn_jetstream_fail(kbn_jetstream *stream, natsStatus status, const char *doing, kbn_error *err) {
    kbn_error_set(err, KBN_FAULT_UNAVAILABLE, "cannot %s: %s", doing, cause_of(stream, status));
    kbn_jetstream_disconnect(stream);
    return false;
}

/* Without a handler, the library would print errors on standard error. */
static void ignore_error(natsConnection *connection, natsSubscription *subscription, natsStatus status,
                         void *context) {
    (void)connection, (void)subscription, (void)status, (void)context;
}

static natsStatus set_transport(natsOptions *options, const kbn_jetstream_settings *settings,
                                int64_t grace_ms) {
    KBN_AUTO_FREE const char **servers = kbn_alloc(settings->urls.count, sizeof *servers);
    for (size_t i = 0; i < settings->urls.count; i++)
        servers[i] = settings->urls.items[i].text;
    natsOptions_SetName(options, program_invocation_short_name);
    natsOptions_SetAllowReconnect(options, false);
    natsOptions_SetSendAsap(options, true);
    natsOptions_SetTimeout(options, CONNECT_MS + grace_ms);
    natsOptions_SetWriteDeadline(options, WRITE_MS + grace_ms);
    natsOptions_SetErrorHandler(options, ignore_error, NULL);
    return natsOptions_SetServers(options, servers, (int)settings->urls.count);
}

/* The library frees what these two callbacks give it. */
static natsStatus give_jwt(char **jwt, char **problem, void *credentials) {
    (void)problem;
    *jwt = kbn_strdup(((const kbn_nats_credentials *)credentials)->jwt);
    return NATS_OK;
}

static natsStatus sign(char **problem, unsigned char **signature, int *size, const char *nonce,
                       void *credentials) {
    uint8_t bytes[KBN_NATS_SIGNATURE_BYTES];
    if (!kbn_nats_credentials_sign(credentials, nonce, bytes)) {
        *problem = kbn_strdup("the seed in credentials_file is damaged");
        return NATS_ERR;
    }
    *signature = kbn_memdup(bytes, sizeof bytes);
    *size = sizeof bytes;
    return NATS_OK;
}

/* The credentials must live until the connection is made. */
static natsStatus set_login(natsOptions *options, const kbn_jetstream_settings *settings,
                            const char *password, kbn_nats_credentials *credentials) {
    const kbn_login *login = &settings->login;
    natsStatus status = settings->tls ? natsOptions_SetSecure(options, true) : NATS_OK;
    if (status == NATS_OK && login->ca_file)
        status = natsOptions_LoadCATrustedCertificates(options, login->ca_file);
    if (status == NATS_OK && login->tls_certificate)
        status = natsOptions_LoadCertificatesChain(options, login->tls_certificate, login->tls_key);
    if (status == NATS_OK && login->username)
        status = natsOptions_SetUserInfo(options, login->username, password);
    if (status == NATS_OK && settings->credentials_file)
        status = natsOptions_SetUserCredentialsCallbacks(options, give_jwt, credentials, sign, credentials);
    return status;
}

/* The library hides its socket, but its handshake takes a few round trips. After one that ran out of time,
 * the next gets longer. */
static natsStatus connect_timed(kbn_jetstream *stream, natsOptions *options, natsConnection **connection) {
    int64_t began_ms = kbn_steady_ms();
    natsStatus status = natsConnection_Connect(connection, options);
    int64_t taken_ms = kbn_steady_ms() - began_ms;
    stream->grace_ms = KBN_MIN(status == NATS_OK ? taken_ms : 2 * taken_ms, MAX_GRACE_MS);
    return status;
}

static natsStatus open_connection(kbn_jetstream *stream, const char *password,
                                  kbn_nats_credentials *credentials) {
    natsOptions *options = NULL;
    natsConnection *connection = NULL;
    natsStatus status = natsOptions_Create(&options);
    if (status == NATS_OK)
        status = set_transport(options, &stream->settings, stream->grace_ms);
    if (status == NATS_OK)
        status = set_login(options, &stream->settings, password, credentials);
    if (status == NATS_OK)
        status = connect_timed(stream, options, &connection);
    natsOptions_Destroy(options);
    if (!replace_connection(stream, connection))
        return NATS_CONNECTION_CLOSED;
    return status == NATS_OK ? natsConnection_JetStream(&stream->context, connection,
                                                        &(jsOptions){.Wait = KBN_JETSTREAM_ANSWER_MS})
                             : status;
}

bool kbn_jetstream_connect(kbn_jetstream *stream, kbn_error *err) {
    if (stream->connection && !natsConnection_IsClosed(stream->connection))
        return true;
    kbn_jetstream_disconnect(stream);
    const kbn_login *login = &stream->settings.login;
    KBN_AUTO_FREE char *password =
        login->password_file ? kbn_file_read_secret(login->password_file, err) : kbn_strdup(login->password);
    KBN_AUTO(kbn_nats_credentials_free) kbn_nats_credentials credentials = {0};
    const char *credentials_file = stream->settings.credentials_file;
    if ((login->password_file && !password) ||
        (credentials_file && !kbn_nats_credentials_read(&credentials, credentials_file, err)))
        return false;
    natsStatus status = replace_connection(stream, NULL) ? open_connection(stream, password, &credentials)
                                                         : NATS_CONNECTION_CLOSED;
    return status == NATS_OK || kbn_jetstream_fail(stream, status, "connect to NATS", err);
}

bool kbn_jetstream_publish(kbn_jetstream *stream, const char *subject, const kbn_buffer *body,
                           kbn_error *err) {
    if (!kbn_jetstream_connect(stream, err))
        return false;
    natsMsg *message = NULL;
    jsPubOptions options = {.MaxWait =
                                PUBLISH_MS + stream->grace_ms + (int64_t)body->size / SLOWEST_BYTES_PER_MS};
    natsStatus status = natsMsg_Create(&message, subject, NULL, body->data, (int)body->size);
    if (status == NATS_OK)
        status = natsMsgHeader_Set(message, "Date", kbn_time_format_http(kbn_wall_ms()).text);
    if (status == NATS_OK)
        status = js_PublishMsg(NULL, stream->context, message, &options, NULL);
    natsMsg_Destroy(message);
    return status == NATS_OK || kbn_jetstream_fail(stream, status, "publish to the stream", err);
}
