#include "kbn/probes/capture.h"

#include <inttypes.h>
#include <pcap.h>
#include <string.h>

#include "kbn/base/buffer.h"
#include "kbn/base/clock.h"
#include "kbn/net/handle.h"
#include "pcapng.h"
#include "wire.h"

enum { HEADER_BYTES = 128, BUFFER_BYTES = 8 << 20, DELIVERY_MS = 10, PACKETS_PER_TURN = 10000 };
#define IDLE_FLOW_NS (300 * KBN_SECOND_NS)
#define CLOSED_FLOW_NS (2 * KBN_SECOND_NS)

struct kbn_capture {
    pcap_t *pcap;
    uv_poll_t *poll;
    kbn_tcp_flows flows;
    uint64_t missed;
    bool broken;
};

static kbn_captured_frame frame_of(pcap_t *pcap, const struct pcap_pkthdr *header, const uint8_t *bytes) {
    int64_t unit_ns = pcap_get_tstamp_precision(pcap) == PCAP_TSTAMP_PRECISION_NANO ? 1 : 1000;
    return (kbn_captured_frame){.link_type = pcap_datalink(pcap),
                                .time_ns = (uint32_t)header->ts.tv_sec * KBN_SECOND_NS +
                                           header->ts.tv_usec * unit_ns,
                                .bytes = bytes,
                                .size = header->caplen,
                                .wire_size = header->len};
}

static bool check_link_type(pcap_t *pcap, kbn_error *err) {
    return kbn_tcp_flows_can_read(pcap_datalink(pcap)) ||
           kbn_fail(err, "packets of the link type \"%s\" cannot be read",
                    pcap_datalink_val_to_description_or_dlt(pcap_datalink(pcap)));
}

/* Closes the file. */
static bool read_pcap(FILE *file, kbn_tcp_flows *flows, kbn_error *err) {
    char problem[PCAP_ERRBUF_SIZE];
    pcap_t *pcap = pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, problem);
    if (!pcap) {
        fclose(file);
        return kbn_fail(err, "this is not a pcap or pcapng file (%s)", problem);
    }
    bool ok = check_link_type(pcap, err);
    struct pcap_pkthdr *header;
    const uint8_t *bytes;
    int result = 0;
    uint64_t packets = 0;
    for (; ok && (result = pcap_next_ex(pcap, &header, &bytes)) == 1; packets++) {
        kbn_captured_frame frame = frame_of(pcap, header, bytes);
        kbn_tcp_flows_add(flows, &frame);
    }
    if (result == PCAP_ERROR)
        ok = kbn_fail(err, "the file is cut short or damaged after %" PRIu64 " packets (%s)", packets,
                      pcap_geterr(pcap));
    pcap_close(pcap);
    return ok;
}

bool kbn_capture_read_file(const char *path, kbn_tcp_flows *flows, kbn_error *err) {
    enum { PCAPNG_START = 0x0a, GZIP_START = 0x1f };
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    if (!file)
        return kbn_fail_errno(err, "cannot read %s", path);
    int first = ungetc(getc(file), file);
    if (first != PCAPNG_START && first != GZIP_START)
        return read_pcap(file, flows, err) || kbn_fail_within(err, "%s", path);
    bool ok = first == PCAPNG_START
                  ? kbn_pcapng_read(file, flows, err)
                  : kbn_fail(err, "the file is compressed; pipe it through zcat, and name it \"-\"");
    fclose(file);
    return ok || kbn_fail_within(err, "%s", path);
}

static void on_packet(u_char *context, const struct pcap_pkthdr *header, const u_char *bytes) {
    kbn_capture *capture = (kbn_capture *)context;
    kbn_captured_frame frame = frame_of(capture->pcap, header, bytes);
    kbn_tcp_flows_add(&capture->flows, &frame);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events; /* libuv stops watching an interface that goes down, until the next visit. */
    kbn_capture *capture = poll->data;
    capture->broken =
        pcap_dispatch(capture->pcap, PACKETS_PER_TURN, on_packet, (u_char *)capture) == PCAP_ERROR;
    if (capture->broken)
        uv_poll_stop(poll);
}

static bool activate(pcap_t *pcap, kbn_error *err) {
    pcap_set_snaplen(pcap, HEADER_BYTES);
    pcap_set_promisc(pcap, true); /* A mirror port needs this. */
    pcap_set_buffer_size(pcap, BUFFER_BYTES);
    pcap_set_timeout(pcap, DELIVERY_MS);
    int status = pcap_activate(pcap);
    if (status == PCAP_ERROR_PERM_DENIED)
        return kbn_fail_as(err, KBN_FAULT_DENIED,
                           "that takes root or CAP_NET_RAW, which is given up once it is open");
    if (status < 0)
        return kbn_fail(err, "%s", status == PCAP_ERROR ? pcap_geterr(pcap) : pcap_statustostr(status));
    return check_link_type(pcap, err) && (pcap_setnonblock(pcap, true, (char[PCAP_ERRBUF_SIZE]){0}) == 0 ||
                                          kbn_fail(err, "%s", pcap_geterr(pcap)));
}

kbn_capture *kbn_capture_open(uv_loop_t *loop, const char *interface, kbn_error *err) {
    char problem[PCAP_ERRBUF_SIZE];
    kbn_capture *capture = kbn_alloc(1, sizeof *capture);
    *capture = (kbn_capture){.pcap = pcap_create(interface, problem), .flows = {.limit = KBN_MAX_LIVE_FLOWS}};
    if ((capture->pcap || kbn_fail(err, "%s", problem)) && activate(capture->pcap, err) &&
        kbn_capture_select(capture, &(kbn_ports){0}, err)) {
        capture->poll = kbn_poll_new(loop, pcap_get_selectable_fd(capture->pcap), capture);
        uv_poll_start(capture->poll, UV_READABLE, on_ready);
        return capture;
    }
    kbn_error_prefix(err, "cannot capture on %s", interface);
    kbn_capture_close(capture);
    return NULL;
}

void kbn_capture_close(kbn_capture *capture) {
    if (!capture)
        return;
    kbn_handle_free(capture->poll);
    if (capture->pcap)
        pcap_close(capture->pcap);
    kbn_tcp_flows_free(&capture->flows);
    free(capture);
}

bool kbn_capture_select(kbn_capture *capture, const kbn_ports *ports, kbn_error *err) {
    KBN_AUTO_BUFFER filter = {0};
    kbn_buffer_add_text(&filter, "tcp port 0");
    KBN_EACH (port, *ports)
        kbn_buffer_printf(&filter, " or %u", *port);
    struct bpf_program program = {0};
    bool set = pcap_compile(capture->pcap, &program, filter.data, true, PCAP_NETMASK_UNKNOWN) == 0 &&
               pcap_setfilter(capture->pcap, &program) == 0;
    pcap_freecode(&program);
    return set || kbn_fail(err, "cannot filter the capture: %s", pcap_geterr(capture->pcap));
}

bool kbn_capture_visit(kbn_capture *capture, kbn_tcp_connection_visitor *visit, void *context,
                       kbn_error *err) {
    uv_poll_start(capture->poll, UV_READABLE, on_ready);
    on_ready(capture->poll, 0, 0);
    KBN_EACH (slot, capture->flows.all) {
        const kbn_tcp_flow *flow = *slot;
        for (size_t side = 0; side < 2; side++) {
            const kbn_tcp_flow_half *out = &flow->halves[side];
            kbn_tcp_counts counts = {.bytes_out = out->stream_bytes,
                                     .bytes_in = flow->halves[!side].stream_bytes,
                                     .segments_out = out->data_packets,
                                     .retransmissions = out->retransmissions};
            visit(context, &(kbn_tcp_connection){.id = 2 * flow->number + side,
                                                 .local = flow->key.ends[side],
                                                 .remote = flow->key.ends[!side],
                                                 .counts = counts,
                                                 .rtt_ms = out->rtt_ms});
        }
    }
    int64_t now_ns = kbn_wall_ms() * KBN_MS_NS;
    kbn_tcp_flows_expire(&capture->flows, now_ns - IDLE_FLOW_NS, now_ns - CLOSED_FLOW_NS);
    if (capture->broken)
        return kbn_fail(err, "the capture has stopped: %s", pcap_geterr(capture->pcap));
    struct pcap_stat counts = {0};
    pcap_stats(capture->pcap, &counts);
    uint64_t missed_before = capture->missed;
    capture->missed = counts.ps_drop + capture->flows.over_limit;
    return capture->missed == missed_before ||
           kbn_fail(err, "the capture misses packets: there are too many, or too many connections");
}
