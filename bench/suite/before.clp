(defrule before (at ?a hasDelay ?c ?) (at ?b&:(<= 1000 (- ?b ?a) 3000) hasArrived ?c ?) => (assert (followed ?c)))
(defrule once (followed ?c) => (row call ?c))
