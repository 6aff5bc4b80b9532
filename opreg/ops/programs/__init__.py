"""The card's programs that more than one family runs, as steps for their plans."""
