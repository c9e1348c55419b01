(defrule off-time (hasDelay ?c ?d&:(or (> ?d 120) (< ?d 0))) => (row call ?c delay ?d))
