"""Stands in for the part of ShinkaEvolve that its evaluators import."""
