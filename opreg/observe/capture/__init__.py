"""Graph capture: what a run does on the card, as TT-NN lists it."""
