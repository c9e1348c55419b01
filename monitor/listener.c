#include "listener.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/capability.h>

#include "kbn/base/log.h"

static bool hand_over_spools(const char *folder, const struct passwd *user) {
    DIR *listing = folder ? opendir(folder) : NULL;
    bool handed = true;
    for (const struct dirent *entry; handed && listing && (entry = readdir(listing));)
        handed = *entry->d_name == '.' || fchownat(dirfd(listing), entry->d_name, user->pw_uid, user->pw_gid,
                                                   AT_SYMLINK_NOFOLLOW) == 0;
    if (listing)
        closedir(listing);
    return handed;
}

static bool drop_privilege(const char *name, const char *spool_folder, kbn_error *err) {
    if (geteuid() == 0) {
        const struct passwd *user = getpwnam(name);
        if (!user)
            return kbn_fail(err, "capture_user: there is no user \"%s\"", name);
        if (!hand_over_spools(spool_folder, user) || setgroups(0, NULL) != 0 || setgid(user->pw_gid) != 0 ||
            setuid(user->pw_uid) != 0)
            return kbn_fail_errno(err, "cannot become the user \"%s\"", name);
    }
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return (syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) ||
           kbn_fail_errno(err, "cannot give up the privilege to capture");
}

bool kbn_listener_start(kbn_listener *listener, uv_loop_t *loop, const kbn_monitor_config *config,
                        const char *spool_folder, kbn_error *err) {
    const kbn_monitor_settings *settings = &config->mesh->monitor;
    return !settings->capture || ((listener->capture = kbn_capture_open(loop, settings->capture, err)) &&
                                  drop_privilege(settings->capture_user, spool_folder, err));
}

static bool visit_capture(kbn_listener *listener, const kbn_ports *ports, kbn_error *err) {
    kbn_ports *captured = &listener->captured_ports;
    size_t size = ports->count * sizeof *ports->items;
    if (captured->count != ports->count || memcmp(captured->items, ports->items, size) != 0) {
        if (!kbn_capture_select(listener->capture, ports, err))
            return false;
        free(captured->items);
        *captured = (kbn_ports){kbn_memdup(ports->items, size), ports->count, ports->count};
    }
    return kbn_capture_visit(listener->capture, kbn_traffic_add_connection, &listener->traffic, err);
}

static void sample(kbn_listener *listener, const kbn_mesh_broker *broker, const kbn_peers *peers) {
    kbn_traffic *traffic = &listener->traffic;
    kbn_traffic_begin(traffic, &broker->urls);
    kbn_peers_locate(peers, broker->urls.count > 0, traffic);
    kbn_ports ports = kbn_traffic_ports(traffic);
    kbn_error err;
    bool sound = !ports.count ||
                 (listener->capture ? visit_capture(listener, &ports, &err)
                                    : kbn_sockets_visit(&ports, kbn_traffic_add_connection, traffic, &err));
    kbn_traffic_end(traffic, kbn_steady_ms());
    if (!sound && !listener->complained)
        kbn_log_warning("%s", err.text);
    listener->complained = !sound;
    free(ports.items);
}

void kbn_listener_report(kbn_listener *listener, const kbn_monitor_config *config, const kbn_peers *peers,
                         kbn_link_reports *reports) {
    const kbn_monitor_settings *settings = &config->mesh->monitor;
    /* A report that comes early repeats the last figures, since a moment says little of a rate. */
    if (!listener->traffic.sampled_ms ||
        kbn_steady_ms() - listener->traffic.sampled_ms >= settings->report_interval_ms / 2)
        sample(listener, config->broker, peers);
    kbn_traffic_report(&listener->traffic, config->broker->name, (size_t)settings->max_clients, reports);
}

void kbn_listener_stop(kbn_listener *listener) {
    kbn_capture_close(listener->capture);
    kbn_traffic_free(&listener->traffic);
    free(listener->captured_ports.items);
}
