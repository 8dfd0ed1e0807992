"""From a reader's draft to a run: order, steps, labels, outcome and gaps."""
