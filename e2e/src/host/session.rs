//! Ties every child process and scratch file to the life of this process.
//!
//! Destructors run neither for statics nor after `kill -9`. So children join one process group, and a
//! shell outside it waits for our end of a pipe to close, then kills the group and removes the files.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

struct Session {
    root: PathBuf,
    /// Leads the group, and keeps it in being while no other child runs.
    leader: Child,
    _janitor: Child,
}

static SESSION: LazyLock<Session> = LazyLock::new(|| {
    // The proxies and emulators of all tests share this process, and need more than a shell's usual 1,024 open files.
    rlimit::increase_nofile_limit(u64::MAX).expect("the limit on open files can be raised");
    let root = tempfile::Builder::new().prefix("sakey-lab-").tempdir().expect("a temporary folder").keep();
    let leader = after_we_end("true").spawn().expect("sh starts");
    let janitor = after_we_end(r#"kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#)
        .arg(leader.id().to_string())
        .arg(&root)
        .spawn()
        .expect("sh starts");
    Session { root, leader, _janitor: janitor }
});

fn after_we_end(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("read -r _; {script}"), "sakey-lab"]);
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

pub(super) fn process_group() -> i32 {
    SESSION.leader.id().try_into().expect("a process ID")
}

pub(super) fn root() -> &'static PathBuf {
    &SESSION.root
}

/// A new empty folder, removed when this process ends.
pub fn scratch_dir(purpose: &str) -> PathBuf {
    tempfile::Builder::new()
        .prefix(&format!("{purpose}-"))
        .tempdir_in(root())
        .expect("a scratch folder")
        .keep()
}
