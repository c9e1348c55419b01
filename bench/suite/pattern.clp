(defrule arrived (hasArrived ?c ?t) => (row call ?c time ?t))
