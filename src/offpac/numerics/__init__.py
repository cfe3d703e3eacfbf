"""Vectorisable arithmetic, random streams, and turning plain Python into machine code."""
