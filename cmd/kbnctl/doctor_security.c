/* When the certificates that a site depends on end, and what it sends without protection. */
#include <inttypes.h>

#include "doctor.h"
#include "hosts.h"
#include "kbn/base/clock.h"

#define SITE_CURE "run \"kbnctl renew\", copy this site's keys folder here, and reload its daemons"

static void judge_end(xmlNode *findings, const char *whose, int64_t ends_wall_ms, const char *cure) {
    int64_t days = kbn_days_until(ends_wall_ms, kbn_wall_ms());
    kbn_time_text end = kbn_time_format(ends_wall_ms);
    if (days < 0)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "certificate", "that of %s ended on %.10s; %s", whose,
                           end.text, cure);
    else if (days < KBN_CERTIFICATE_WARNING_DAYS)
        kbnctl_add_finding(findings, KBNCTL_WARNING, "certificate",
                           "that of %s ends on %.10s, in %" PRId64 " days; %s", whose, end.text, days, cure);
    else
        kbnctl_add_finding(findings, KBNCTL_OK, "certificate", "that of %s lasts until %.10s", whose,
                           end.text);
}

static void check_identity(const kbn_identity_settings *identity, xmlNode *findings) {
    kbn_certificate_ends ends;
    kbn_error err;
    if (!kbn_certificate_read_ends(identity->tls_certificate, identity->ca_file, &ends, &err)) {
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "certificate", "%s", err.text);
        return;
    }
    judge_end(findings, "this site", ends.own_wall_ms, SITE_CURE);
    if (ends.authority_wall_ms)
        judge_end(findings, "the authority", ends.authority_wall_ms, SITE_CURE);
    else if (identity->ca_file)
        kbnctl_add_finding(findings, KBNCTL_PROBLEM, "certificate",
                           "no authority in %s has signed %s; copy this site's keys folder here again",
                           identity->ca_file, identity->tls_certificate);
}

/* An aggregator that cannot be reached is a finding of the check of the token. */
static void check_aggregator(const kbn_api *api, const char *text, xmlNode *findings) {
    KBN_AUTO(kbn_arena_free) kbn_arena arena = {0};
    kbn_url url;
    if (!kbn_url_parse(text, KBN_WEB_SCHEMES, &arena, &url, NULL))
        return;
    if (url.scheme == KBN_HTTP) {
        if (!kbnctl_is_loopback(url.endpoint.host))
            kbnctl_add_finding(findings, KBNCTL_WARNING, "security",
                               "the token goes to %s in the clear; write https://, and run \"kbnctl init\"",
                               text);
        return;
    }
    KBN_AUTO_FREE char *health = kbn_format("%s/healthz", text);
    kbn_http_answer answer;
    kbn_http_fetch(&(kbn_http_request){.url = health, .ca_file = api->ca_file, .reads_certificate = true},
                   &answer);
    kbn_buffer_free(&answer.body);
    if (answer.certificate_ends_wall_ms)
        judge_end(findings, text, answer.certificate_ends_wall_ms,
                  "run \"kbnctl renew\" or get a new one from its issuer, and reload the aggregator");
}

void kbnctl_check_security(const kbnctl_site *site, xmlNode *findings) {
    if (site->mesh->identity.tls_certificate)
        check_identity(&site->mesh->identity, findings);
    KBN_EACH (url, site->api->urls)
        check_aggregator(site->api, *url, findings);
    if (!site->mesh->monitor.key_file && !kbnctl_is_loopback(site->broker->probe.host))
        kbnctl_add_finding(findings, KBNCTL_WARNING, "security",
                           "there is no probe key, so probes can be forged; give the --local file of "
                           "\"kbnctl init\"");
}
