#include "kbn/aggregator/attributes.h"
#include "kbn/base/file.h"
#include "testing.h"

TEST(the_xml_schemas_declare_every_attribute_of_the_network_document) {
    KBN_AUTO_BUFFER schemas = {0};
    require(kbn_file_read("packaging/schemas/common.xsd", 1 << 20, &schemas, NULL));
    require(kbn_file_read("packaging/schemas/network.xsd", 1 << 20, &schemas, NULL));
    const char *(*const lists[])(size_t) = {kbn_link_attribute_name, kbn_broker_attribute_name};
    for (size_t list = 0; list < KBN_COUNT(lists); list++) {
        for (size_t i = 0; lists[list](i); i++) {
            KBN_AUTO_FREE char *declaration = kbn_format("<xs:attribute name=\"%s\"", lists[list](i));
            assert_contains(schemas.data, declaration);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_xml_schemas_declare_every_attribute_of_the_network_document)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
