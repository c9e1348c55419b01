(defrule either (or (hasDelay ?c ?) (hasArrived ?c ?)) => (row call ?c))
