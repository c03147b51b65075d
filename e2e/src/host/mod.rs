//! What the lab takes from the machine: programs, processes, ports, files and certificates.

mod network;
mod pki;
mod process;
pub mod programs;
mod session;
mod usage;

pub use network::{dead_end, free_port, http_client};
pub use pki::Pki;
pub use process::{Output, Process, command, run, run_within};
pub(crate) use process::{log_tail, read_log};
pub use session::scratch_dir;
pub use usage::Usage;
