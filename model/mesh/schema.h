/* schema.h: the tables that say which sections and settings there are.
 *
 * To add a setting, add a field to mesh.h and a row to its section's table. To add a kind of section, write
 * a kbn_section_kind and list it in load.c. Everything that a setting holds lives in the mesh's arena. */
#pragma once

#include "ini.h"
#include "kbn/base/table.h"
#include "kbn/model/mesh.h"

#define KBN_HOUR_MS INT64_C(3600000)
#define KBN_DAY_MS (24 * KBN_HOUR_MS)

#define KBN_COMMENT_HINT " (a comment cannot follow this setting; give it its own line)"

typedef struct kbn_setting_row kbn_setting_row;
typedef struct kbn_section kbn_section;

/* The state that is needed only while the files are read. */
typedef struct {
    kbn_mesh *mesh;
    kbn_problems *problems;
    const char *local_file; /* Locations in the local file have this very pointer. */
    kbn_arena scratch;
    kbn_table brokers;                    /* The key is the name, and brokers.c defines the values. */
    kbn_table domains;                    /* It maps a name to its kbn_domain. */
    kbn_table metric_mappings;            /* It maps a name to its kbn_metric_mapping. */
    KBN_ARRAY(const kbn_section *) flows; /* They are finished when all brokers are. */
    kbn_strings all_sites;
} kbn_mesh_reader;

/* One value, or one item of a list, without its quotes and comment. */
typedef struct {
    const char *text;   /* The text lives in the mesh's arena. */
    const char *suffix; /* A key such as label.SUFFIX has this ending. */
    kbn_ini_location location;
    const kbn_setting_row *row;
    kbn_mesh_reader *reader;
    kbn_arena *arena;
    bool is_quoted; /* Quotes say that a text is meant as it stands, however odd. */
} kbn_mesh_value;

typedef struct {
    bool (*read)(const kbn_mesh_value *value, void *slot, kbn_error *err);
    size_t size;         /* `read` fills this many bytes at `slot`. */
    bool allows_comment; /* A comment may follow, since no such value holds '#' or ';'. */
    bool keeps_quotes;   /* `read` gets the value as it was written. */
} kbn_value_kind;

/* The comment beside each kind gives the C type of the field that it fills. */
extern const kbn_value_kind kbn_as_text, kbn_as_path; /* const char * */
extern const kbn_value_kind kbn_as_topic_filter;      /* const char * */
extern const kbn_value_kind kbn_as_wanted_filter;     /* const char *: one that can be forwarded */
extern const kbn_value_kind kbn_as_private_filter;    /* const char * */
extern const kbn_value_kind kbn_as_sites;             /* kbn_site_set, for kbn_site_set_resolve() */
extern const kbn_value_kind kbn_as_address;           /* const char *: an IP address, not a name */
extern const kbn_value_kind kbn_as_domain;            /* const char *: one that has a section */
extern const kbn_value_kind kbn_as_switch;            /* bool */
extern const kbn_value_kind kbn_as_port;              /* uint16_t */
extern const kbn_value_kind kbn_as_duration;          /* int64_t ms, from the row's `least` to its `most` */
extern const kbn_value_kind kbn_as_duration_or_off;   /* the same, or 0 */
extern const kbn_value_kind kbn_as_size;           /* int64_t bytes, from the row's `least` to its `most` */
extern const kbn_value_kind kbn_as_integer;        /* int64_t, from the row's `least` to its `most` */
extern const kbn_value_kind kbn_as_percent;        /* kbn_milli */
extern const kbn_value_kind kbn_as_endpoint;       /* kbn_endpoint, with the row's `default_port` */
extern const kbn_value_kind kbn_as_url;            /* kbn_url, of the row's `schemes` */
extern const kbn_value_kind kbn_as_subnet;         /* kbn_subnet */
extern const kbn_value_kind kbn_as_metric_mapping; /* const kbn_metric_mapping * */
extern const kbn_value_kind kbn_as_label, kbn_as_link_label, kbn_as_rule_label; /* kbn_label */

struct kbn_setting_row {
    const char *key; /* With a final '.' or '_', it takes any suffix, and the field is a KBN_ARRAY. */
    const kbn_value_kind *kind;
    size_t offset;        /* The field lies at this offset in the section's target. */
    const char *fallback; /* This is the default, as a user would write it. */
    bool list;            /* The field is a KBN_ARRAY. */
    bool required;
    bool local_only; /* The mesh file may not set it, as for a credential or a command. */
    int64_t least, most;
    uint16_t default_port;
    kbn_scheme_set schemes;
};

typedef struct {
    const char *name;
    const char *form;   /* An example is "[broker NAME]". A section without a name has NULL. */
    size_t offset;      /* A section without a name always exists, at this offset in kbn_mesh. */
    size_t size, limit; /* A named section fills `size` bytes, and there may be `limit` of them. */
    const kbn_setting_row *rows;
    size_t row_count;
    /* Reads the header's names into the zeroed `target`. Returns what tells this section from others of its
     * kind, or NULL. All sections of the kinds listed before this one are open by then. */
    const char *(*open)(kbn_mesh_reader *reader, const char *names, void *target, kbn_error *err);
    /* Unless it is NULL, it is called when the settings of all sections have been read. */
    void (*close)(kbn_mesh_reader *reader, const kbn_section *section);
} kbn_section_kind;

#define KBN_ROWS(table) .rows = (table), .row_count = KBN_COUNT(table)

extern const kbn_section_kind kbn_aggregator_section, kbn_portal_section, kbn_monitor_section,
    kbn_router_section, kbn_broker_section, kbn_link_section, kbn_rule_section, kbn_notify_section,
    kbn_knowledge_section;
extern const kbn_section_kind kbn_identity_section, kbn_metrics_section;
extern const kbn_section_kind kbn_command_section, kbn_domain_section, kbn_jetstream_section,
    kbn_pattern_section, kbn_mapping_section, kbn_flow_section;

/* A section of the mesh file, with the local file's settings in place of those that they override. */
struct kbn_section {
    const kbn_section_kind *kind;
    const kbn_ini_line *header; /* This is the last one read, or NULL if no file has the section. */
    void *target;
    KBN_ARRAY(const kbn_ini_line *) settings;
};

/* Returns the line that sets `key`, or NULL. */
const kbn_ini_line *kbn_section_find(const kbn_section *section, const char *key);
/* Adds a problem if the section sets `key` without `other`. */
void kbn_section_require(kbn_mesh_reader *reader, const kbn_section *section, const char *key,
                         const char *other);

/* The settings of a kbn_login that lies at `base`, and the check of how they go together. */
/* clang-format off */
#define KBN_LOGIN_ROWS(base) \
    {"username", &kbn_as_text, (base) + offsetof(kbn_login, username), .local_only = true}, \
    {"password", &kbn_as_text, (base) + offsetof(kbn_login, password), .local_only = true}, \
    {"password_file", &kbn_as_path, (base) + offsetof(kbn_login, password_file), .local_only = true}, \
    {"ca_file", &kbn_as_path, .offset = (base) + offsetof(kbn_login, ca_file)}, \
    {"tls_certificate", &kbn_as_path, (base) + offsetof(kbn_login, tls_certificate), .local_only = true}, \
    {"tls_key", &kbn_as_path, (base) + offsetof(kbn_login, tls_key), .local_only = true}
#define KBN_NATS_LOGIN_ROWS(base) \
    {"nats_token_file", &kbn_as_path, (base) + offsetof(kbn_login, nats_token_file), .local_only = true}, \
    {"credentials_file", &kbn_as_path, (base) + offsetof(kbn_login, credentials_file), .local_only = true}
/* clang-format on */
void kbn_section_check_login(kbn_mesh_reader *reader, const kbn_section *section);

/* Reads the section's settings, and the defaults of the others, into its target. */
void kbn_section_read(kbn_mesh_reader *reader, const kbn_section *section);
/* Returns the row that `key` belongs to, or NULL. */
const kbn_setting_row *kbn_section_kind_find(const kbn_section_kind *kind, const char *key);

/* Reads a header's one name, quoted or not, into the mesh's arena. */
const char *kbn_read_name(kbn_mesh_reader *reader, const char *names, kbn_error *err);
/* Gives each broker its links, and moves the brokers into the mesh. */
void kbn_brokers_finish(kbn_mesh_reader *reader);
/* These two come after that. The first reads the list of the setting `key`, or makes it all sites if that is
 * absent. The second checks the flows, and moves them into the mesh. */
void kbn_site_set_resolve(kbn_mesh_reader *reader, kbn_site_set *set, const char *key);
void kbn_flows_finish(kbn_mesh_reader *reader);

#define kbn_problem_at(reader, location, ...)                                                                \
    kbn_problems_add((reader)->problems, (location).file, (location).line, __VA_ARGS__)
