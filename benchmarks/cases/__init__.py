"""The cases of everything.py: each a blocktap object beside the code that a user would write without it."""
