//! The terminal interface: draws reports and emits commands.
