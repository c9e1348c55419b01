#include "kbn/model/rule.h"

const char *const kbn_severity_names[KBN_SEVERITY_COUNT] = {"info", "warning", "critical"};
const char *const kbn_action_names[KBN_ACTION_COUNT] = {"none", "penalize", "avoid", "disable"};
const char *const kbn_remedy_names[KBN_REMEDY_COUNT] = {"standby", "next-url", "run"};
