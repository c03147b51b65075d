//! The stores on real servers, with no controller: one suite that all of them pass, then what each adds.

mod bed;
mod kubernetes;
mod suite;
mod vault;
