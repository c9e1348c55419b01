/* The probe port and the timer. Probes and replies share the port, so that one firewall rule or one NAT
 * mapping serves both directions. */
#include <string.h>
#include <sys/timex.h>

#include "kbn/base/file.h"
#include "kbn/net/handle.h"
#include "prober_parts.h"

#define CLOCK_CHECK_NS (10 * KBN_SECOND_NS)
#define LONGEST_REST_NS (6 * KBN_MS_NS)
enum { LEAST_PACKETS_TO_REST = 4, MOST_PACKETS_TO_REST = 100 };

char *kbn_prober_read_key(const char *path, kbn_error *err) {
    char *key = kbn_file_read_secret(path, err);
    if (!key || strlen(key) >= KBN_LEAST_KEY_BYTES)
        return key;
    free(key);
    kbn_error_set(err, KBN_FAULT_INVALID,
                  "the key in %s is shorter than %d bytes; make one with \"openssl rand -hex 32\"", path,
                  KBN_LEAST_KEY_BYTES);
    return NULL;
}

static void check_clock(kbn_prober *prober, int64_t now_ns) {
    struct timex clock = {0};
    int state = prober->settings.trust_clock ? TIME_OK : ntp_adjtime(&clock);
    bool synchronized = state >= 0 && state != TIME_ERROR;
    prober->clock_error = kbn_stamp_error_of(synchronized ? clock.esterror * 1000 : KBN_CLOCK_UNSYNCHRONIZED);
    prober->clock_checked_ns = now_ns;
}

uint64_t kbn_prober_ntp(const kbn_prober *prober, int64_t steady_ns) {
    return kbn_ntp_of(kbn_udp_wall_ns(prober->port, steady_ns));
}

static bool take_reply(kbn_prober *prober, const kbn_arrival *reply) {
    if (!reply->stamp.sender_time)
        return false;
    kbn_path *named = kbn_table_get(&prober->by_ssid, &reply->stamp.ssid, sizeof reply->stamp.ssid);
    if (named)
        return kbn_path_take_reply(named, reply);
    /* Reflectors older than RFC 8972 do not copy the SSID. */
    KBN_EACH (path, prober->paths)
        if (kbn_path_has_host(*path, &reply->datagram->remote) && kbn_path_take_reply(*path, reply))
            return true;
    return false;
}

static void take_datagram(kbn_prober *prober, kbn_datagram *datagram, bool reflects) {
    kbn_arrival arrival = {.datagram = datagram};
    if (!kbn_stamp_read(prober->key, datagram->bytes, datagram->size, &arrival.stamp)) {
        prober->drops.unreadable++;
        return;
    }
    kbn_tlvs tlvs = kbn_stamp_tlvs(prober->key, datagram->bytes, datagram->size);
    if ((arrival.verified = kbn_tlvs_verify(prober->key, arrival.stamp.seq, tlvs)))
        arrival.tlvs = tlvs;
    if (take_reply(prober, &arrival))
        return;
    if (reflects && !kbn_stamp_is_reply(&arrival.stamp))
        kbn_prober_answer(prober, &arrival);
    else
        prober->drops.unreadable++;
}

static void on_port(void *context, kbn_datagram *datagram) {
    kbn_prober *prober = context;
    take_datagram(prober, datagram, prober->settings.listen.port != 0);
}

static void on_outlet(void *context, kbn_datagram *datagram) {
    take_datagram(context, datagram, false);
}

kbn_udp *kbn_prober_socket_for(kbn_prober *prober, const kbn_address *remote) {
    if (kbn_udp_reaches(prober->port, remote))
        return prober->port;
    if (!prober->outlet)
        prober->outlet = kbn_udp_open(prober->loop, &(kbn_address){0}, on_outlet, prober, NULL);
    return prober->outlet ? prober->outlet : prober->port;
}

static void on_timer(uv_timer_t *timer) {
    kbn_prober *prober = timer->data;
    size_t packets = kbn_udp_collect(prober->port);
    int64_t now_ns = kbn_steady_ns(), next_ns = now_ns + KBN_SECOND_NS;
    if (now_ns - prober->clock_checked_ns > CLOCK_CHECK_NS)
        check_clock(prober, now_ns);
    KBN_EACH (path, prober->paths) {
        int64_t due_ns = kbn_path_step(*path, now_ns);
        next_ns = KBN_MIN(next_ns, due_ns);
    }
    int64_t trains_ns = kbn_trains_step(prober, now_ns);
    next_ns = KBN_MIN(next_ns, trains_ns);
    /* With many peers the timer is soon back anyway. A train or a flood could fill the socket meanwhile. */
    kbn_udp_rest(prober->port, packets >= LEAST_PACKETS_TO_REST && packets <= MOST_PACKETS_TO_REST &&
                                   next_ns - now_ns <= LONGEST_REST_NS &&
                                   now_ns >= prober->receiver.until_ns);
    /* Never 0, or libuv would run it again without reading the port. */
    uv_update_time(prober->loop);
    kbn_timer_set(timer, on_timer,
                  KBN_MAX(1, (next_ns + KBN_MS_NS - 1) / KBN_MS_NS - (int64_t)uv_now(prober->loop)));
}

void kbn_prober_wake(kbn_prober *prober) {
    kbn_timer_set(prober->timer, on_timer, 0);
}

static bool move_port(kbn_prober *prober, const kbn_address *listen, kbn_error *err) {
    /* The old socket may be in the new one's way. */
    bool same_port = prober->port && listen->port == prober->settings.listen.port;
    if (same_port)
        kbn_udp_close(prober->port);
    kbn_udp *port = kbn_udp_open(prober->loop, listen, on_port, prober, err);
    if (port && !same_port)
        kbn_udp_close(prober->port);
    if (port)
        prober->port = port;
    else if (same_port &&
             !(prober->port = kbn_udp_open(prober->loop, &prober->settings.listen, on_port, prober, NULL)))
        abort(); /* Another program took the port within microseconds. */
    return port;
}

bool kbn_prober_configure(kbn_prober *prober, const kbn_prober_settings *settings, kbn_error *err) {
    bool moved = !prober->port || !kbn_address_equal(&settings->listen, &prober->settings.listen);
    if (moved && !move_port(prober, &settings->listen, err))
        return false;
    if (settings->bandwidth_interval_ms != prober->settings.bandwidth_interval_ms)
        KBN_EACH (path, prober->paths)
            (*path)->next_test_ns = 0;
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
    if (!kbn_prober_configure(prober, settings, err)) {
        free(prober);
        return NULL;
    }
    prober->random = kbn_random_from_system();
    prober->phase_origin_ns = kbn_steady_ns() / KBN_MS_NS * KBN_MS_NS;
    prober->timer = kbn_timer_new(loop, prober);
    kbn_prober_wake(prober);
    return prober;
}

kbn_prober_drops kbn_prober_dropped(const kbn_prober *prober) {
    return prober->drops;
}

void kbn_prober_close(kbn_prober *prober) {
    if (!prober)
        return;
    kbn_handle_free(prober->timer);
    kbn_udp_close(prober->port);
    kbn_udp_close(prober->outlet);
    kbn_table_clear(&prober->guests, free);
    free((void *)prober->settings.reflect_for);
    free(prober->paths.items);
    free(prober->key);
    free(prober);
}
