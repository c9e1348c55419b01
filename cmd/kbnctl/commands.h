/* commands.h: the table of commands, in the order of the help.
 * The line COMMAND(x, ...) makes "kbnctl x" call kbnctl_x(), which is in x.c or beside related commands.
 * An underscore is typed as a dash. */
#pragma once

#include "kbnctl.h"

/* clang-format off */
#define KBNCTL_COMMANDS(COMMAND) \
    COMMAND(status, "say what is wrong, and count the brokers, links and alerts") \
    COMMAND(incidents, "list incidents: alerts, grouped by their cause") \
    COMMAND(links, "list links with their latest values") \
    COMMAND(alerts, "list firing and pending alerts") \
    COMMAND(availability, "report time up, outages, delay and loss over a month or any range") \
    COMMAND(routes, "show routing tables") \
    COMMAND(path, "show the IP hops of a link, and the first bad one") \
    COMMAND(backlog, "list the messages that wait, by origin and final destination") \
    COMMAND(trace, "send a tracer along the messages' own path") \
    COMMAND(dead_letters, "list, resend and discard the messages that a broker has refused") \
    COMMAND(query, "ask the network document in XPath") \
    COMMAND(watch, "print alerts, reroutes and changed paths as they happen") \
    COMMAND(acknowledge, "note that you are working on an incident") \
    COMMAND(silence, "stop the notifications of some alerts for a time") \
    COMMAND(drain, "move traffic off a link or a broker for a time") \
    COMMAND(pin, "fix a next hop for a time") \
    COMMAND(init, "write a first mesh file, and each host's keys and local file") \
    COMMAND(renew, "issue the certificates again") \
    COMMAND(acl, "print the Mosquitto ACL that a site needs") \
    COMMAND(check, "check a mesh file, and say how its rules run") \
    COMMAND(flows, "say where a message would go, and why not") \
    COMMAND(convert, "turn Mosquitto bridges into a mesh file") \
    COMMAND(doctor, "check a site: tokens, certificates, probes, clock, ACLs, bridges and queue") \
    COMMAND(import, "report the links of a CSV file") \
    COMMAND(forget, "remove a broker that is gone") \
    COMMAND(token, "create, list and delete tokens") \
    COMMAND(user, "create, list and delete the portal's users") \
    COMMAND(probe, "measure the link to one host, without a daemon") \
    COMMAND(pcap, "sum up the TCP connections in a capture file") \
    COMMAND(rules, "try rules in unit tests, or over stored history") \
    COMMAND(simulate, "run the routing on a series of delays") \
    COMMAND(rdf, "print RDF files as N-Triples, with what they entail") \
    COMMAND(tree, "plan a cheap delivery tree over a CSV file's links") \
    COMMAND(match, "show which filters match JSON lines") \
    COMMAND(stream, "run a continuous query over timed triples") \
    COMMAND(triples, "print the triples that patterns read") \
    COMMAND(backup, "copy a running aggregator's store") \
    COMMAND(restore, "make a backup an aggregator's store") \
    COMMAND(export, "print stored history as CSV or XML") \
    /* end of the table */
/* clang-format on */

/* Gets the command's name in argv[0], and returns the exit code. */
#define KBNCTL_DECLARE(name, summary) int kbnctl_##name(kbnctl *ctl, int argc, char **argv);
KBNCTL_COMMANDS(KBNCTL_DECLARE)
