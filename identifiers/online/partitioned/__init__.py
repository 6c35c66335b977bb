"""Long adaptive filters, learned block by block in the frequency domain."""
