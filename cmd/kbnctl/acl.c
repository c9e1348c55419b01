#include "acl.h"

#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "doctor_trials.h"
#include "hosts.h"
#include "kbn/model/flow.h"
#include "kbn/model/topic.h"
#include "kbn/monitor/service_watch.h"
#include "kbn/router/link.h"

static void add_rule(kbn_buffer *out, const char *access, const char *filter) {
    /* Mosquitto would trim the blank, and so grant another topic. */
    if (*filter == ' ' || filter[strlen(filter) - 1] == ' ')
        kbn_buffer_printf(out, "# No ACL can name a topic with a blank at its end: %s \"%s\"\n", access,
                          filter);
    else
        kbn_buffer_printf(out, "topic %s %s\n", access, filter);
}

static void add_rules(kbn_buffer *out, const char *comment, const char *access, const kbn_strings *filters) {
    if (filters->count)
        kbn_buffer_printf(out, "# %s\n", comment);
    KBN_EACH (filter, *filters)
        add_rule(out, access, *filter);
}

static void add_user(kbn_buffer *out, const char *site) {
    KBN_AUTO_FREE char *user = kbnctl_router_user(site);
    kbn_buffer_printf(out, "user %s\n", user);
}

static void list_subscribable(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_strings *filters) {
    KBN_EACH (filter, mesh->knowledge.subscribable) {
        if (!site->narrows_subscribable)
            kbn_topic_filters_add(filters, *filter);
        KBN_EACH (narrower, site->subscribable) {
            KBN_AUTO_FREE char *both = kbn_topic_filters_intersect(*filter, *narrower);
            if (both)
                kbn_topic_filters_add(filters, both);
        }
    }
}

static bool overlaps_any(const char *filter, const kbn_strings *others) {
    KBN_EACH (other, *others)
        if (kbn_topic_filters_overlap(filter, *other))
            return true;
    return false;
}

static void add_message_rules(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_buffer *out) {
    KBN_AUTO(kbn_strings_free) kbn_strings sent = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings delivered = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings subscribable = {0};
    KBN_AUTO(kbn_strings_free) kbn_strings denied = {0};
    kbn_flows_sent_filters(mesh, site, &sent);
    kbn_flows_delivered_filters(mesh, site, &delivered);
    list_subscribable(mesh, site, &subscribable);
    /* Mosquitto's "deny" forbids writing too, and beats every other rule. */
    KBN_EACH (filter, site->private_topics)
        if (overlaps_any(*filter, &sent) && !overlaps_any(*filter, &delivered) &&
            !overlaps_any(*filter, &subscribable))
            kbn_topic_filters_add(&denied, *filter);
    add_rules(out, "What flows take from this site.", "read", &sent);
    add_rules(out, "What flows bring to this site.", "write", &delivered);
    add_rules(out, "What subscriptions by meaning may see.", "read", &subscribable);
    add_rules(out, "What is private to this site.", "deny", &denied);
}

static void add_figures(kbn_buffer *out, const char *comment) {
    KBN_AUTO(kbn_strings_free) kbn_strings filters = {0};
    kbn_service_watch_list_filters(&filters);
    add_rules(out, comment, "read", &filters);
}

static void add_own_monitor(const kbn_mesh_broker *site, kbn_buffer *out) {
    KBN_AUTO_FREE char *user = kbnctl_monitor_user(site->name);
    kbn_buffer_printf(out, "\n# This site's monitor, if it logs in with a password.\nuser %s\n", user);
    add_figures(out, "The broker's figures and bridges.");
}

static void add_own_router(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_buffer *out) {
    static const struct {
        const char *access, *filter;
    } own_topics[] = {
        {"read", "kbn/in/+"},         {"write", "kbn/out/#"},    {"readwrite", "kbn/router/#"},
        {"readwrite", "kbn/sites/#"}, {"write", "kbn/events/#"}, {"read", "kbn/subscribe/#"},
        {"write", "kbn/status/#"},    {"write", "kbn/match/#"},  {"readwrite", KBNCTL_TRIAL_TOPICS "#"},
    };
    kbn_buffer_add_text(out, "\n# This site's router.\n");
    add_user(out, site->name);
    for (size_t i = 0; i < KBN_COUNT(own_topics); i++)
        add_rule(out, own_topics[i].access, own_topics[i].filter);
    add_figures(out, "The bridges; and the figures, for a monitor that logs in with the site's certificate.");
    add_message_rules(mesh, site, out);
}

static void add_neighbour(const char *site, const char *neighbour, kbn_buffer *out) {
    KBN_AUTO_BUFFER inbox = {0};
    KBN_AUTO_BUFFER outboxes = {0};
    kbn_inbox_topic(&(kbn_link_key){.from = neighbour, .to = site}, &inbox);
    kbn_outbox_topic(&(kbn_link_key){.from = site, .to = neighbour}, &outboxes);
    kbn_buffer_add_text(&outboxes, "/#");
    kbn_buffer_printf(out, "\n# The router of the neighbour %s.\n", neighbour);
    add_user(out, neighbour);
    add_rule(out, "write", inbox.data);
    add_rule(out, "read", outboxes.data);
}

void kbnctl_acl_write(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_buffer *out) {
    kbn_buffer_printf(out,
                      "# The Mosquitto ACL of the broker %s. \"kbnctl acl\" prints it again.\n"
                      "# It refuses all that it does not name, so put your own clients above it. None of\n"
                      "# them may have a rule for # or kbn/#, which would let it pass for a router.\n",
                      site->name);
    add_own_monitor(site, out);
    add_own_router(mesh, site, out);
    const char *previous = "";
    KBN_EACH (link, site->links) {
        const kbn_mesh_broker *neighbour = kbn_mesh_find_broker(mesh, link->key.to, NULL);
        if (strcmp(neighbour->name, previous) != 0 && kbn_mesh_expects_router(neighbour) &&
            !kbn_mesh_is_direct_only(neighbour, site->name))
            add_neighbour(site->name, neighbour->name, out);
        previous = neighbour->name;
    }
}

static int print_acl(const kbnctl *ctl, const kbn_mesh *mesh, const char *name) {
    kbn_error err;
    const kbn_mesh_broker *site = kbn_mesh_find_broker(mesh, name, &err);
    if (!site)
        return kbn_usage_error(ctl->command, "%s", err.text);
    if (kbn_urls_are_nats(&site->urls))
        return kbn_usage_error(ctl->command,
                               "[broker %s] has no MQTT url, and this prints only Mosquitto's ACLs; "
                               "nats.md in the manual has the permissions for a NATS server",
                               name);
    if (!kbn_urls_have_mqtt(&site->urls))
        return kbn_usage_error(ctl->command, "[broker %s] has no MQTT url, so no router uses it; add one",
                               name);
    KBN_AUTO_BUFFER out = {0};
    kbnctl_acl_write(mesh, site, &out);
    fputs(out.data, stdout);
    return KBN_EXIT_OK;
}

int kbnctl_acl(kbnctl *ctl, int argc, char **argv) {
    const char *path = "mesh.conf", *local = NULL;
    const kbn_option options[] = {
        {"config", "FILE", "the mesh file (default: mesh.conf)", .value = &path},
        {"local", "FILE", "the site's own file, if it changes what is routed", .value = &local},
    };
    kbn_command_line line = {
        .name = "kbnctl acl",
        .synopsis = "[OPTIONS] BROKER",
        .about =
            "Prints the acl_file for one site's Mosquitto. It lets that site's monitor, its router and its\n"
            "neighbours' routers do what the mesh file says, and no more.",
        .options = options,
        .option_count = KBN_COUNT(options),
        .least_arguments = 1,
        .most_arguments = 1};
    if (!kbnctl_parse(ctl, 0, line, argc, argv))
        return ctl->exit_code;
    KBN_AUTO(kbn_problems_free) kbn_problems problems = {0};
    kbn_mesh *mesh = kbn_mesh_load(path, local, &problems);
    kbn_problems_print(&problems);
    int exit_code = problems.count ? KBN_EXIT_USAGE : print_acl(ctl, mesh, kbnctl_argument(ctl, 0));
    kbn_mesh_free(mesh);
    return exit_code;
}
