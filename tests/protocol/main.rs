//! The key protocol, on the real decision function in a world of our own. docs/promises.md explains the checks.

mod model;
mod rules;
mod world;
