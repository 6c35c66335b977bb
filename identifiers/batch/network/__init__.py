"""State-space models, alone or with a bank of curves in feedback: their starts, their fit and their graphs."""
