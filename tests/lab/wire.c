/* An impaired link between two network namespaces, made of two TUN devices.
 *
 *   wire serve SOCKET NETNS0 DEV0 NETNS1 DEV1   run the link (needs root)
 *   wire ask SOCKET DIR [KEY=VALUE...]          change direction DIR, print its counters
 *
 * Direction 0 carries DEV0 -> DEV1, direction 1 the reverse. A packet meets, in order: down and mtu,
 * loss, duplication, the rate limiter's queue, delay and jitter. Sizes are whole IP packets.
 * At any moment: in + duplicated = forwarded + lost + cut + overflow + refused + queued. */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { MAX_QUEUED = 65536, SPIN_NS = 40000 }; /* sleeping is imprecise: poll for the last 40 us */

struct settings {
    double delay, jitter, queue, loss, dup, burst, rate, reorder, down, mtu;
}; /* ns, bit/s */
struct packet {
    int64_t arrived, due;
    uint64_t order;
    int dir, len;
    unsigned char data[];
};
static struct direction {
    struct settings set;
    unsigned short random[3];
    int in_burst;
    int64_t busy_until, last_due;
    long long in, forwarded, bytes, lost, cut, overflow, refused, duplicated, queued;
    long long held_ns, late_ns, late_max_ns;
} dirs[2];
static const struct settings clean = {.queue = 50e6, .burst = 1};
static struct packet *heap[MAX_QUEUED]; /* packets in flight, earliest due first */
static int heap_len, tun[2];

static _Noreturn void die(const char *what) {
    perror(what);
    exit(1);
}

static int64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static int before(const struct packet *a, const struct packet *b) {
    return a->due != b->due ? a->due < b->due : a->order < b->order;
}

static void push(struct packet *p) {
    int i = heap_len++;
    for (; i && before(p, heap[(i - 1) / 2]); i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = p;
}

static struct packet *pop(void) {
    struct packet *top = heap[0], *last = heap[--heap_len];
    int i = 0;
    for (int c; (c = 2 * i + 1) < heap_len; i = c) {
        if (c + 1 < heap_len && before(heap[c + 1], heap[c]))
            c++;
        if (!before(heap[c], last))
            break;
        heap[i] = heap[c];
    }
    heap[i] = last;
    return top;
}

static void seed(struct direction *d, uint64_t n) {
    n = (2 * n + (uint64_t)(d - dirs) + 1) * 0x9e3779b97f4a7c15u;
    for (int i = 0; i < 3; i++)
        d->random[i] = (unsigned short)(n >> (16 * i + 16));
    d->in_burst = 0;
}

/* Independent loss, or with burst > 1 a two-state chain whose runs of losses average `burst`
 * packets and whose long-run loss is still `loss`. */
static int loses(struct direction *d) {
    double p = d->set.loss, leave = 1 / d->set.burst, r = erand48(d->random);
    if (d->set.burst <= 1 || p <= 0 || p >= 1)
        return r < p;
    return d->in_burst = d->in_burst ? r >= leave : r < leave * p / (1 - p);
}

static void enqueue(int dir, const unsigned char *data, int len, int64_t t) {
    static uint64_t order;
    struct direction *d = &dirs[dir];
    int64_t due = t;
    if (heap_len == MAX_QUEUED) {
        d->overflow++;
        return;
    }
    if (d->set.rate > 0) { /* a serial line behind a tail-drop queue: no burst allowance */
        if ((double)(d->busy_until - t) > d->set.queue) {
            d->overflow++;
            return;
        }
        due = d->busy_until = (d->busy_until > t ? d->busy_until : t) + (int64_t)(len * 8e9 / d->set.rate);
    }
    double extra = d->set.delay + d->set.jitter * (2 * erand48(d->random) - 1);
    if (extra > 0)
        due += (int64_t)extra;
    if (d->set.reorder == 0 && due < d->last_due)
        due = d->last_due;
    struct packet *p = malloc(sizeof *p + (size_t)len);
    if (!p)
        die("malloc");
    *p = (struct packet){t, d->last_due = due, order++, dir, len};
    memcpy(p->data, data, (size_t)len);
    push(p);
    d->queued++;
}

static void receive(int dir) {
    static unsigned char data[65536];
    struct direction *d = &dirs[dir];
    int len = (int)read(tun[dir], data, sizeof data);
    int64_t t = now();
    if (len <= 0)
        return;
    d->in++;
    if (d->set.down != 0 || (d->set.mtu != 0 && len > d->set.mtu)) {
        d->cut++;
        return;
    }
    if (loses(d)) {
        d->lost++;
        return;
    }
    enqueue(dir, data, len, t);
    if (erand48(d->random) < d->set.dup) {
        d->duplicated++;
        enqueue(dir, data, len, t);
    }
}

static void deliver(void) {
    for (int64_t t; heap_len && heap[0]->due <= (t = now());) {
        struct packet *p = pop();
        struct direction *d = &dirs[p->dir];
        d->queued--;
        if (d->set.down != 0)
            d->cut++;
        else if (write(tun[!p->dir], p->data, (size_t)p->len) != p->len)
            d->refused++;
        else {
            d->forwarded++, d->bytes += p->len;
            d->held_ns += t - p->arrived, d->late_ns += t - p->due;
            if (t - p->due > d->late_max_ns)
                d->late_max_ns = t - p->due;
        }
        free(p);
    }
}

/* Parses a number followed by a unit of the given kind; negative when it is not one. */
static double quantity(const char *text, char kind) {
    static const struct {
        char kind;
        const char *name;
        double scale;
    } units[] = {{'t', "us", 1e3},   {'t', "ms", 1e6},   {'t', "s", 1e9},  {'r', "kbit", 1e3},
                 {'r', "mbit", 1e6}, {'r', "gbit", 1e9}, {'p', "%", 0.01}, {'n', "", 1}};
    char *unit;
    double v = strtod(text, &unit);
    if (unit == text || !(v >= 0 && v <= (kind == 'p' ? 100 : 1e9)))
        return -1;
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (units[i].kind == kind && !strcmp(unit, units[i].name))
            return v * units[i].scale;
    return v == 0 && !*unit ? 0 : -1;
}

/* Applies all of "DIR WORD..." or none of it, and answers with the counters or an error. */
static void command(int client, char *line) {
    struct direction *d = &dirs[line[0] == '1'];
    struct settings s = d->set;
    double new_seed = -1;
    int zero = 0;
    const struct {
        const char *key;
        char kind;
        double *to;
    } keys[] = {{"delay=", 't', &s.delay}, {"jitter=", 't', &s.jitter},   {"queue=", 't', &s.queue},
                {"loss=", 'p', &s.loss},   {"dup=", 'p', &s.dup},         {"burst=", 'n', &s.burst},
                {"rate=", 'r', &s.rate},   {"reorder=", 'n', &s.reorder}, {"down=", 'n', &s.down},
                {"mtu=", 'n', &s.mtu},     {"seed=", 'n', &new_seed},     {0}};
    for (char *word = strtok(line + 1, " "); word; word = strtok(NULL, " ")) {
        int i = 0;
        if (!strcmp(word, "clear")) {
            s = clean;
            continue;
        }
        if (!strcmp(word, "zero")) {
            zero = 1;
            continue;
        }
        while (keys[i].key && strncmp(word, keys[i].key, strlen(keys[i].key)) != 0)
            i++;
        if (!keys[i].key || (*keys[i].to = quantity(word + strlen(keys[i].key), keys[i].kind)) < 0) {
            dprintf(client, "error: bad setting '%s'\n", word);
            return;
        }
    }
    d->set = s;
    if (new_seed >= 0)
        seed(d, (uint64_t)new_seed);
    if (zero) {
        d->forwarded = d->bytes = d->lost = d->cut = d->overflow = d->refused = d->duplicated = 0;
        d->held_ns = d->late_ns = d->late_max_ns = 0, d->in = d->queued;
    }
    double per_us = d->forwarded ? 1e-3 / (double)d->forwarded : 0;
    dprintf(client,
            "in=%lld forwarded=%lld bytes=%lld lost=%lld cut=%lld overflow=%lld refused=%lld "
            "duplicated=%lld queued=%lld delay_mean_us=%.1f late_mean_us=%.1f late_max_us=%.1f\n",
            d->in, d->forwarded, d->bytes, d->lost, d->cut, d->overflow, d->refused, d->duplicated, d->queued,
            (double)d->held_ns * per_us, (double)d->late_ns * per_us, (double)d->late_max_ns * 1e-3);
}

static int open_tun(const char *netns, const char *name) {
    struct ifreq req = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    int ns = open(netns, O_RDONLY);
    if (ns < 0 || setns(ns, CLONE_NEWNET) || close(ns))
        die(netns);
    snprintf(req.ifr_name, sizeof req.ifr_name, "%s", name);
    int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &req))
        die(name);
    return fd;
}

static int serve(int listener) {
    struct pollfd fds[] = {{tun[0], POLLIN, 0}, {tun[1], POLLIN, 0}, {listener, POLLIN, 0}, {-1, POLLIN, 0}};
    for (int i = 0; i < 2; i++)
        dirs[i].set = clean, seed(&dirs[i], 1);
    prctl(PR_SET_TIMERSLACK, 1);
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 10}))
        perror("wire: no real-time priority, delays will suffer under load");
    for (;;) {
        int64_t wait = heap_len ? heap[0]->due - now() - SPIN_NS : 0;
        if (wait < 0)
            wait = 0;
        fds[2].events = (short)(fds[3].fd < 0 ? POLLIN : 0); /* one control client at a time */
        if (ppoll(fds, 4, heap_len ? &(struct timespec){wait / 1000000000, wait % 1000000000} : NULL, NULL) <
            0)
            continue;
        for (int i = 0; i < 2; i++) {
            if (fds[i].revents & POLLERR)
                return 0; /* the device was deleted */
            if (fds[i].revents)
                receive(i);
        }
        deliver();
        if (fds[3].revents) {
            char line[512] = "";
            if (read(fds[3].fd, line, sizeof line - 1) > 0)
                command(fds[3].fd, line);
            close(fds[3].fd), fds[3].fd = -1;
        } else if (fds[2].revents)
            fds[3].fd = accept(listener, NULL, NULL);
    }
}

int main(int argc, char **argv) {
    int serving = argc == 7 && !strcmp(argv[1], "serve");
    if (!serving && (argc < 4 || strcmp(argv[1], "ask") != 0)) {
        fputs("usage: wire serve SOCKET NETNS0 DEV0 NETNS1 DEV1 | wire ask SOCKET 0|1 [KEY=VALUE...]\n",
              stderr);
        return 2;
    }
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    snprintf(path.sun_path, sizeof path.sun_path, "%s", argv[2]);
    for (int fd = 3; fd < 1024; fd++)
        close(fd); /* do not keep the caller's locks and pipes open */
    int s = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (serving) { /* the socket appears last, so its presence means that the devices exist */
        tun[0] = open_tun(argv[3], argv[4]), tun[1] = open_tun(argv[5], argv[6]);
        if (bind(s, (struct sockaddr *)&path, sizeof path) || listen(s, 16))
            die(argv[2]);
        sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
        return serve(s);
    }
    char line[512] = "", reply[1024] = "";
    for (int i = 3; i < argc; i++)
        snprintf(line + strlen(line), sizeof line - strlen(line), "%s ", argv[i]);
    if (connect(s, (struct sockaddr *)&path, sizeof path) || write(s, line, strlen(line)) < 0 ||
        read(s, reply, sizeof reply - 1) <= 0)
        die(argv[2]);
    int failed = !strncmp(reply, "error", 5);
    fputs(reply, failed ? stderr : stdout);
    return failed;
}
