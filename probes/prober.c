/* Owns the prober's timer and its list of paths, and dispatches each packet that arrives. */
#include <string.h>
#include <sys/timex.h>

#include "answer.h"
#include "kbn/base/file.h"
#include "kbn/net/handle.h"
#include "path.h"
#include "tracing.h"
#include "trains.h"

#define CLOCK_CHECK_NS (10 * KBN_SECOND_NS)
#define MAX_REST_NS (6 * KBN_MS_NS)
enum { MIN_PACKETS_TO_REST = 4, MAX_PACKETS_TO_REST = 100 };

char *kbn_prober_read_key(const char *path, kbn_error *err) {
    char *key = kbn_file_read_secret(path, err);
    if (!key || strlen(key) >= KBN_MIN_PROBE_KEY_BYTES)
        return key;
    free(key);
    kbn_error_set(err, KBN_FAULT_INVALID,
                  "the key in %s is shorter than %d bytes; make one with \"openssl rand -hex 32\"", path,
                  KBN_MIN_PROBE_KEY_BYTES);
    return NULL;
}

static void check_clock(kbn_prober *prober, int64_t now_ns) {
    struct timex clock = {0};
    int state = prober->settings.trust_clock ? TIME_OK : ntp_adjtime(&clock);
    bool synchronized = state >= 0 && state != TIME_ERROR;
    prober->clock_error = kbn_stamp_error_of(synchronized ? clock.esterror * 1000 : KBN_CLOCK_UNSYNCHRONIZED);
    prober->clock_checked_ns = now_ns;
}

static void wake(kbn_prober *prober);

static bool pass_reply_to(kbn_probe_path *path, const kbn_stamp_packet *reply) {
    kbn_tlv train;
    if (reply->stamp.ssid != path->ssid && kbn_tracing_handle_reply(path, reply))
        return true;
    if (!kbn_tlvs_find(reply->tlvs, KBN_TLV_TRAIN, TIMES_AT, &train))
        return kbn_probe_path_handle_reply(path, reply);
    path->all_test_bytes += kbn_ip_bytes_of(reply->datagram);
    if (kbn_train_sender_handle_reply(path, &train, reply->datagram->arrived_ns))
        wake(path->prober);
    return true;
}

static bool dispatch_reply(kbn_prober *prober, const kbn_stamp_packet *reply) {
    if (!reply->stamp.sender_time)
        return false;
    uint16_t ssid = reply->stamp.ssid & (KBN_TRACE_SSID - 1);
    kbn_probe_path *named = kbn_table_get(&prober->by_ssid, &ssid, sizeof ssid);
    if (named)
        return pass_reply_to(named, reply);
    /* Reflectors older than RFC 8972 do not copy the SSID. */
    KBN_EACH (path, prober->paths)
        if (kbn_probe_path_has_host(*path, &reply->datagram->remote) && pass_reply_to(*path, reply))
            return true;
    return false;
}

/* Anyone can send such a packet, so it changes nothing but the reason given for a link that is silent. */
static void note_key_problem(kbn_prober *prober, const kbn_datagram *datagram, bool is_signed) {
    size_t header = KBN_MIN(datagram->size, is_signed ? KBN_STAMP_SIGNED_BYTES : KBN_STAMP_PLAIN_BYTES);
    kbn_tlvs tlvs = {.at = datagram->bytes + header, .end = datagram->bytes + datagram->size};
    kbn_tlv link;
    kbn_probe_path *path = kbn_tlvs_find(tlvs, KBN_TLV_LINK, sizeof(kbn_link_tag), &link)
                               ? kbn_table_get(&prober->by_far_tag, link.value, sizeof(kbn_link_tag))
                               : NULL;
    if (!path)
        return;
    path->key_problem_ns = datagram->arrived_ns;
    if (!prober->key)
        path->key_problem =
            "its monitor has a probe key, and this one has none; give this one its --local file";
    else if (!is_signed)
        path->key_problem = "its monitor has no probe key, and this one has; give that one its --local file";
    else
        path->key_problem = "its monitor has another probe key; give both the same key_file";
}

static void dispatch(kbn_prober *prober, kbn_datagram *datagram, bool reflects) {
    kbn_stamp_packet packet = {.datagram = datagram};
    bool is_signed = kbn_stamp_looks_signed(datagram->bytes, datagram->size);
    bool readable = kbn_stamp_read(prober->key, datagram->bytes, datagram->size, &packet.stamp);
    if (prober->key ? !readable : is_signed)
        note_key_problem(prober, datagram, is_signed);
    if (!readable) {
        prober->drops.unreadable++;
        return;
    }
    kbn_tlvs tlvs = kbn_stamp_tlvs(prober->key, datagram->bytes, datagram->size);
    packet.verified = kbn_tlvs_verify(prober->key, packet.stamp.seq, tlvs);
    if (packet.verified)
        packet.tlvs = tlvs;
    if (dispatch_reply(prober, &packet))
        return;
    if (reflects && !kbn_stamp_is_reply(&packet.stamp))
        kbn_prober_answer(prober, &packet);
    else
        prober->drops.unreadable++;
}

static void on_port(void *context, kbn_datagram *datagram) {
    kbn_prober *prober = context;
    dispatch(prober, datagram, prober->settings.listen.port != 0);
}

static void on_fallback(void *context, kbn_datagram *datagram) {
    dispatch(context, datagram, false);
}

static void on_timer(uv_timer_t *timer) {
    kbn_prober *prober = timer->data;
    size_t packets = kbn_udp_poll(prober->sockets.port);
    int64_t now_ns = kbn_steady_ns(), next_ns = now_ns + KBN_SECOND_NS;
    if (now_ns - prober->clock_checked_ns > CLOCK_CHECK_NS)
        check_clock(prober, now_ns);
    KBN_EACH (path, prober->paths) {
        int64_t due_ns = kbn_probe_path_step(*path, now_ns);
        next_ns = KBN_MIN(next_ns, due_ns);
    }
    int64_t trains_ns = kbn_train_sender_step(prober, now_ns);
    int64_t tracer_ns = kbn_tracer_step(&prober->tracer, now_ns, kbn_wall_ms());
    next_ns = KBN_MIN(next_ns, KBN_MIN(trains_ns, tracer_ns));
    /* With many peers the timer fires again soon, so the socket need not wake the loop for each packet. But a
     * train or a flood could fill the socket meanwhile. */
    kbn_udp_rest(prober->sockets.port, packets >= MIN_PACKETS_TO_REST && packets <= MAX_PACKETS_TO_REST &&
                                           next_ns - now_ns <= MAX_REST_NS &&
                                           now_ns >= prober->receiver.until_ns);
    /* The delay is never 0, or libuv would run the timer again without reading the port. */
    uv_update_time(prober->loop);
    kbn_timer_set(timer, on_timer,
                  KBN_MAX(1, (next_ns + KBN_MS_NS - 1) / KBN_MS_NS - (int64_t)uv_now(prober->loop)));
}

static void wake(kbn_prober *prober) {
    kbn_timer_set(prober->timer, on_timer, 0);
}

bool kbn_prober_configure(kbn_prober *prober, const kbn_prober_settings *settings, kbn_error *err) {
    if (!kbn_probe_sockets_bind(&prober->sockets, &settings->listen, err))
        return false;
    free((void *)prober->settings.reflect_for);
    prober->settings = *settings;
    prober->settings.key = NULL;
    prober->settings.reflect_for =
        kbn_memdup(settings->reflect_for, settings->reflect_for_count * sizeof(kbn_subnet));
    free(prober->key);
    prober->key = NULL;
    if (settings->key) {
        prober->key = kbn_alloc(1, sizeof *prober->key);
        *prober->key = kbn_stamp_key_of(settings->key, strlen(settings->key));
    }
    check_clock(prober, kbn_steady_ns());
    return true;
}

kbn_prober *kbn_prober_open(uv_loop_t *loop, const kbn_prober_settings *settings, kbn_error *err) {
    kbn_prober *prober = kbn_alloc(1, sizeof *prober);
    prober->loop = loop;
    prober->sockets = (kbn_probe_sockets){.loop = loop,
                                          .on_port = on_port,
                                          .on_fallback = on_fallback,
                                          .on_icmp = kbn_tracing_handle_icmp,
                                          .context = prober};
    if (!kbn_prober_configure(prober, settings, err)) {
        free(prober);
        return NULL;
    }
    prober->random = kbn_random_from_system();
    prober->tracer = (kbn_tracer){.hooks = &kbn_tracing_hooks, .random = kbn_random_from_system()};
    prober->phase_origin_ns = kbn_steady_ns() / KBN_MS_NS * KBN_MS_NS;
    prober->timer = kbn_timer_new(loop, prober);
    wake(prober);
    return prober;
}

void kbn_prober_set_broker_down(kbn_prober *prober, bool is_down) {
    prober->is_broker_down = is_down;
}

kbn_prober_drops kbn_prober_dropped(const kbn_prober *prober) {
    return prober->drops;
}

void kbn_prober_close(kbn_prober *prober) {
    if (!prober)
        return;
    kbn_handle_free(prober->timer);
    kbn_probe_sockets_close(&prober->sockets);
    kbn_tracer_free(&prober->tracer);
    kbn_table_clear(&prober->guests, free);
    free((void *)prober->settings.reflect_for);
    free(prober->paths.items);
    free(prober->key);
    free(prober);
}

kbn_probe_path *kbn_probe_path_open(kbn_prober *prober, const kbn_probe_path_settings *settings) {
    kbn_probe_path *path = kbn_probe_path_new(prober, settings);
    kbn_table_put(&prober->by_ssid, &path->ssid, sizeof path->ssid, path);
    kbn_table_put(&prober->by_far_tag, &path->far_tag, sizeof path->far_tag, path);
    KBN_APPEND(prober->paths, path);
    wake(prober);
    return path;
}

void kbn_probe_path_close(kbn_probe_path *path) {
    kbn_prober *prober = path->prober;
    if (prober->sender.path == path)
        prober->sender.path = NULL;
    KBN_EACH (slot, prober->paths)
        if (*slot == path)
            *slot = prober->paths.items[--prober->paths.count];
    kbn_table_remove(&prober->by_ssid, &path->ssid, sizeof path->ssid);
    kbn_table_remove(&prober->by_far_tag, &path->far_tag, sizeof path->far_tag);
    kbn_probe_path_free(path);
}
