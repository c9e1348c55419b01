(defrule with (hasDelay ?c ?d) (hasArrived ?c ?t) => (row call ?c delay ?d time ?t))
(defrule without (hasDelay ?c ?d) (not (hasArrived ?c ?)) => (row call ?c delay ?d))
