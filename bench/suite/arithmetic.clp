(defrule minutes (hasDelay ?c ?d) => (row call ?c minutes (/ ?d 60)))
