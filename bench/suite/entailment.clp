(defrule domain (hasDelay ?x ?) (domain "<http://kr.tuwien.ac.at/dhsr/hasDelay>" ?c) => (assert (type ?x ?c)))
(defrule above (type ?x ?c) (subClassOf ?c ?d) => (assert (type ?x ?d)))
(defrule watched (type ?x "<http://kr.tuwien.ac.at/dhsr/Watched>") => (row call ?x))
