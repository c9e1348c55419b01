/* The stages of a conversion, in their order: sites, settings, hops, chains, merged flows and the text. */
#include "kbn/model/bridges.h"

#include "settings.h"
#include "writer.h"

typedef struct {
    kbn_bridged_sites sites;
    kbn_bridge_hops hops;
    kbn_bridge_chains chains;
    kbn_merged_flows flows;
    kbn_remap_space space;
    kbn_remarks remarks;
} stages;

static void stages_free(stages *self) {
    kbn_merged_flows_free(&self->flows);
    free(self->chains.items);
    kbn_bridge_hops_free(&self->hops);
    kbn_bridged_sites_free(&self->sites);
    kbn_arena_free(&self->space.arena);
}

static bool find_flows(stages *self, kbn_error *err) {
    KBN_EACH (site, self->sites.all) {
        if (!kbn_settings_review(*site, &self->remarks, err))
            return false;
        KBN_EACH (connection, (*site)->connections)
            if (!kbn_bridge_hops_add(&self->hops, connection, &self->space, &self->remarks, err))
                return false;
    }
    if (!kbn_bridge_chains_follow(&self->sites, &self->hops, &self->space, &self->chains, &self->remarks,
                                  err))
        return false;
    if (!kbn_remap_space_is_spent(&self->space))
        kbn_bridge_chains_merge(&self->chains, &self->space, &self->flows, &self->remarks);
    if (self->flows.count > KBN_MAX_FLOWS)
        return kbn_fail(
            err,
            "the bridges need more flows than the limit of %d; use prefixes that follow the sites' names",
            KBN_MAX_FLOWS);
    return !kbn_remap_space_is_spent(&self->space) ||
           kbn_fail(
               err,
               "following the topic lines takes more steps than the limit of %d; convert fewer sites, or "
               "remove lines that overlap",
               KBN_MAX_BRIDGE_STEPS);
}

bool kbn_bridges_convert(const kbn_site_file *sites, size_t count, int64_t max_age_ms,
                         kbn_conversion *conversion, kbn_error *err) {
    KBN_AUTO(stages_free) stages self = {0};
    bool good =
        kbn_bridged_sites_find(sites, count, &self.sites, &self.remarks, err) && find_flows(&self, err);
    kbn_findings_take(&self.remarks.problems, &conversion->problems);
    kbn_findings_take(&self.remarks.notes, &conversion->notes);
    if (good)
        kbn_converted_mesh_write(&(kbn_converted_mesh){.sites = &self.sites,
                                                       .chains = &self.chains,
                                                       .flows = &self.flows,
                                                       .problems = &conversion->problems,
                                                       .max_age_ms = max_age_ms},
                                 &conversion->mesh);
    return good;
}

void kbn_conversion_free(kbn_conversion *conversion) {
    kbn_buffer_free(&conversion->mesh);
    kbn_strings_free(&conversion->problems);
    kbn_strings_free(&conversion->notes);
}
