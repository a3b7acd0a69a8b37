"""This weights a loss's terms, so that a divided batch has the loss of the whole batch."""
