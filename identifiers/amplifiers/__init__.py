"""Predistorters for power amplifiers, and the measures that they are judged by."""
