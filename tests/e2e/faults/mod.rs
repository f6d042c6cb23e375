//! Faults of the machine, signals, and resuming after them.
