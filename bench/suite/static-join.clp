(defrule named (hasDelay ?c ?d) (atStop ?c ?s) (hasName ?s ?n) => (row name ?n delay ?d))
