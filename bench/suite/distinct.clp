(defrule delayed (hasDelay ?c ?) => (assert (delayed ?c)))
(defrule once (delayed ?c) => (row call ?c))
