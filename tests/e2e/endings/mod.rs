//! Endings that the model, its vendor or a budget brings about.
