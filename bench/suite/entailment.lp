type(X, C) :- hasDelay(X, _), domain("<http://kr.tuwien.ac.at/dhsr/hasDelay>", C).
type(X, D) :- type(X, C), subClassOf(C, D).
#show row(call(X)) : type(X, "<http://kr.tuwien.ac.at/dhsr/Watched>").
