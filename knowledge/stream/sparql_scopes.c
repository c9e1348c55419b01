/* SPARQL lets all that is inside EXISTS see the variables around it. The network matches the inside by
 * itself, and only then sets it against the outside, by shared variables and the outermost filters. Where
 * the two would differ, the query is refused. */
#include "sparql.h"

/* NOLINTBEGIN(misc-no-recursion): the parser bounds the clauses. */

static kbn_variables mentioned_by(const kbn_sparql_clause *clause) {
    kbn_variables found = clause->binds | (clause->expression ? clause->expression->reads : 0);
    for (const kbn_sparql_clause *part = clause->first; part; part = part->next)
        found |= mentioned_by(part);
    return found | (clause->second ? mentioned_by(clause->second) : 0);
}

static void refuse_hidden(kbn_sparql *parser, const kbn_sparql_clause *clause, kbn_variables hidden) {
    for (uint32_t variable = 0; variable < parser->query->width; variable++)
        if ((hidden & kbn_variable_bit(variable)) && parser->query->names[variable])
            kbn_tokens_fail(&parser->tokens, parser->tokens.text + clause->offset,
                            "using ?%s this far from its pattern is not supported with EXISTS; repeat that "
                            "pattern between these braces",
                            parser->query->names[variable]);
}

/* `outer` is what an EXISTS around the clause would show it. `beside` is the left side's, if it is the
 * right side of a node: its own filters see those. */
static void check(kbn_sparql *parser, const kbn_sparql_clause *clause, kbn_variables outer,
                  kbn_variables beside) {
    if (clause->kind != KBN_CLAUSE_GROUP) {
        bool paired = clause->kind == KBN_CLAUSE_PAIR;
        if (clause->first && clause->second) {
            check(parser, clause->first, outer, 0);
            check(parser, clause->second, outer, paired ? clause->first->binds : 0);
        }
        return;
    }
    kbn_variables before = 0;
    for (const kbn_sparql_clause *at = clause->first; at; before |= at->binds, at = at->next) {
        if (at->kind == KBN_CLAUSE_FILTER) {
            refuse_hidden(parser, at, mentioned_by(at) & outer & ~beside & ~clause->binds);
        } else if (at->kind >= KBN_CLAUSE_EXISTS) {
            refuse_hidden(parser, at, mentioned_by(at) & (outer | beside) & ~clause->binds);
            check(parser, at->first, clause->binds, clause->binds);
        } else if (at->kind > KBN_CLAUSE_PAIR) {
            refuse_hidden(parser, at, mentioned_by(at) & outer & ~before);
            if (at->first)
                check(parser, at->first, outer, at->kind == KBN_CLAUSE_OPTIONAL ? before : 0);
        } else {
            check(parser, at, outer, 0);
        }
    }
}

/* NOLINTEND(misc-no-recursion) */

void kbn_sparql_check_scopes(kbn_sparql *parser, const kbn_sparql_clause *group) {
    check(parser, group, 0, 0);
}
