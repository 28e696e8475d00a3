//! Turns addresses into functions, lock names and unwound stacks.
