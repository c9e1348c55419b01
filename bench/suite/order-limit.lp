#show row(delay(D)) : hasDelay(_, D), #count { E : hasDelay(_, E), E > D } < 3.
