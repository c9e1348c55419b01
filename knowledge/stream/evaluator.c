/* Sets up and frees what the parts of one engine share. */
#include "evaluate.h"

void kbn_evaluator_init(kbn_evaluator *evaluator, const kbn_stream_query *query, kbn_budget budget) {
    *evaluator = (kbn_evaluator){.query = query,
                                 .budget = budget,
                                 .symbols.budget = &evaluator->budget,
                                 .constants = kbn_alloc(query->constants.count, sizeof(kbn_symbol *))};
    for (size_t i = 0; i < query->constants.count; i++)
        evaluator->constants[i] = kbn_symbols_intern(&evaluator->symbols, &query->constants.items[i]);
}

void kbn_evaluator_free(kbn_evaluator *evaluator) {
    kbn_regexes_free(evaluator->regexes);
    kbn_symbols_free(&evaluator->symbols);
    kbn_buffer_free(&evaluator->text);
    free(evaluator->constants);
    free(evaluator->made.items);
}
