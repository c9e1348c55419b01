/* [identity]. */
#include "schema.h"

#define IDENTITY(field) offsetof(kbn_identity_settings, field)
static const kbn_setting_row rows[] = {
    {"tls_certificate", &kbn_as_path, IDENTITY(tls_certificate), .local_only = true},
    {"tls_key", &kbn_as_path, IDENTITY(tls_key), .local_only = true},
    {"ca_file", &kbn_as_path, IDENTITY(ca_file), .local_only = true},
};

static void close_identity(kbn_mesh_reader *reader, const kbn_section *section) {
    kbn_section_require(reader, section, "tls_certificate", "tls_key");
    kbn_section_require(reader, section, "tls_key", "tls_certificate");
    kbn_section_require(reader, section, "ca_file", "tls_certificate");
}

const kbn_section_kind kbn_identity_section = {
    .name = "identity", .offset = offsetof(kbn_mesh, identity), KBN_ROWS(rows), .close = close_identity};
