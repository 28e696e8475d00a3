//! `demo` and `top` with real tracing, in a real terminal.

mod demo;
mod tmux;
mod top;
