//! Merges snapshots in bounded memory.
