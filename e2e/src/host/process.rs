//! Child processes: servers that log to a file, and commands that run to their end.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use tokio::io::AsyncWriteExt;

use super::{dead_end, session};
use crate::wait::{self, PATIENCE};

/// A command that dies with this process, and inherits none of the user's credentials or settings.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.process_group(session::process_group()).stdin(Stdio::null()).env_clear();
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", session::root()).env("TMPDIR", session::root());
    // A library that falls back to a metadata server, or to one of Google's hosts, ends up here instead.
    command.env("GCE_METADATA_HOST", dead_end().to_string()).env("GCE_METADATA_IP", dead_end().to_string());
    command.env("ALL_PROXY", format!("http://{}", dead_end())).env("NO_PROXY", "127.0.0.1,localhost");
    // Vault links a Snowflake driver, which otherwise probes the metadata servers of several clouds.
    command.env("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "true");
    command
}

/// What a finished command left behind.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// The standard error of a command that must have failed.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_ne!(self.code, Some(0), "the command succeeded:\n{}{}", self.stdout, self.stderr);
        self.stderr
    }
}

/// Runs a command to its end, without blocking the proxies that share the test's thread.
pub async fn run(command: Command, stdin: &[u8]) -> Output {
    run_within(PATIENCE, command, stdin).await
}

/// For a command that has many waits of its own.
pub async fn run_within(patience: std::time::Duration, command: Command, stdin: &[u8]) -> Output {
    let program = command.get_program().to_string_lossy().into_owned();
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap_or_else(|error| panic!("{program} did not start: {error}"));
    let mut pipe = child.stdin.take().expect("a piped stdin");
    // A command may end without reading its input; its exit status tells the rest.
    let feed = async move { pipe.write_all(stdin).await.ok() };
    let (_, output) = tokio::time::timeout(patience, async { tokio::join!(feed, child.wait_with_output()) })
        .await
        .unwrap_or_else(|_| panic!("{program} still ran after {patience:?}"));
    let output = output.expect("the command's output");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A server. Dropping it kills it.
pub struct Process {
    name: String,
    log: PathBuf,
    child: Mutex<Child>,
}

impl Process {
    /// Starts a [`command`], appending all that it prints to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> Process {
        let name = command.get_program().to_string_lossy().into_owned();
        let file = File::options().create(true).append(true).open(log).expect("a log file");
        command.stdout(file.try_clone().expect("a log file")).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("{name} did not start: {error}"));
        Process { name, log: log.to_owned(), child: Mutex::new(child) }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().expect("the child's status")
    }

    /// Sends a signal by name: `TERM`, `STOP`, `CONT`.
    pub fn signal(&self, name: &str) {
        assert_eq!(self.exit_status(), None, "{} has ended:\n{}", self.name, self.log_tail());
        let sent = command("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()]).status();
        assert!(sent.expect("sh starts").success(), "SIG{name} was not sent to {}", self.name);
    }

    /// `kill -9`, and waits for the end.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        // Both fail only for a process that has already ended.
        child.kill().ok();
        child.wait().ok();
    }

    pub async fn exited(&self) -> ExitStatus {
        let status = wait::poll(PATIENCE, async || self.exit_status()).await;
        status.unwrap_or_else(|| panic!("{} did not end:\n{}", self.name, self.log_tail()))
    }

    /// Waits until the server is ready. If it ends instead, fails at once with its log.
    pub async fn until_ready(&self, mut ready: impl AsyncFnMut() -> bool) {
        let outcome = wait::poll(PATIENCE, async || match self.exit_status() {
            Some(status) => panic!("{} ended with {status}:\n{}", self.name, self.log_tail()),
            None => ready().await.then_some(()),
        });
        assert!(outcome.await.is_some(), "{} did not get ready:\n{}", self.name, self.log_tail());
    }

    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    pub fn log_tail(&self) -> String {
        log_tail(&self.log)
    }
}

pub(crate) fn read_log(file: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}

pub(crate) fn log_tail(file: &Path) -> String {
    let log = read_log(file);
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(60)..].join("\n")
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
