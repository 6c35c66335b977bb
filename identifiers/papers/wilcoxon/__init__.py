"""FIR filters that minimise the Wilcoxon norm."""
