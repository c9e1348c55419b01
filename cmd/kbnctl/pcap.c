#include <inttypes.h>
#include <stdio.h>

#include "commands.h"
#include "kbn/probes/capture.h"

static void print_half(const kbn_tcp_flow *flow, size_t side) {
    const kbn_tcp_flow_half *half = &flow->halves[side];
    const kbn_address *from = &flow->key.ends[side], *to = &flow->key.ends[!side];
    printf("%" PRIu64 "\t%s\t%u\t%s\t%u\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t", flow->number,
           kbn_address_format_host(from).text, from->port, kbn_address_format_host(to).text, to->port,
           half->packets, half->payload_bytes, half->retransmissions, half->out_of_order);
    if (flow->handshake_ns >= 0)
        printf("%.6f", (double)flow->handshake_ns / 1e6);
    putchar('\t');
    if (half->rtt_ms > 0)
        printf("%.3f", half->rtt_ms);
    putchar('\t');
    if (flow->last_ns > flow->first_ns)
        printf("%.3f", (double)half->stream_bytes * 8e3 / (double)(flow->last_ns - flow->first_ns));
    putchar('\t');
    for (size_t i = 0; i < KBN_MAX_VLAN_TAGS && flow->key.vlans[i]; i++)
        printf("%s%u", i ? "," : "", flow->key.vlans[i]);
    putchar('\n');
}

int kbnctl_pcap(kbnctl *ctl, int argc, char **argv) {
    kbn_command_line line = {
        .name = "kbnctl pcap",
        .synopsis = "FILE",
        .about = "Prints a row of TSV for each TCP connection and direction in a pcap or pcapng file.\n"
                 "\"-\" is standard input.",
        .least_arguments = 1,
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO(kbn_tcp_flows_free) kbn_tcp_flows flows = {.limit = KBN_MAX_FILE_FLOWS};
    kbn_error err;
    bool whole =
        kbn_capture_read_file(kbnctl_argument(ctl, 0), &flows, &err) &&
        (!flows.over_limit ||
         kbn_fail(&err, "only the first %d connections are shown; split the file", KBN_MAX_FILE_FLOWS));
    if (whole || flows.all.count)
        puts("stream\tsrc\tsport\tdst\tdport\tpackets\tpayload_bytes\tretransmissions\tout_of_order\t"
             "handshake_rtt_ms\tack_rtt_ms\tthroughput_mbps\tvlan");
    KBN_EACH (flow, flows.all) {
        print_half(*flow, (*flow)->opener);
        if ((*flow)->halves[!(*flow)->opener].packets)
            print_half(*flow, !(*flow)->opener);
    }
    if (flows.cut_short)
        fprintf(stderr,
                "%s: %" PRIu64 " packets were left out, because their headers are cut short or damaged\n",
                line.name, flows.cut_short);
    return whole ? KBN_EXIT_OK : kbnctl_fail(ctl, &err);
}
