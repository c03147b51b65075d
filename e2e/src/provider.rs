//! The built `provider-sakey`, as a process that a test can stop, kill and start again.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};

use crate::host::programs::built;
use crate::host::{Process, command, free_port, http_client, read_log, scratch_dir};

/// How a provider is started.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    flags: Vec<(String, Option<String>)>,
    env: Vec<(String, String)>,
    binary: Option<PathBuf>,
}

impl Launch {
    /// Sets `--name value`, in place of any earlier value.
    pub fn flag(self, name: &str, value: impl ToString) -> Launch {
        let mut launch = self.without(name);
        launch.flags.push((name.to_owned(), Some(value.to_string())));
        launch
    }

    /// Sets a flag that takes no value.
    pub fn switch(self, name: &str) -> Launch {
        let mut launch = self.without(name);
        launch.flags.push((name.to_owned(), None));
        launch
    }

    pub fn without(mut self, name: &str) -> Launch {
        self.flags.retain(|(flag, _)| flag != name);
        self
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Launch {
        self.env.push((name.to_owned(), value.to_string()));
        self
    }

    /// Runs another build than the workspace's.
    pub fn binary(self, path: impl Into<PathBuf>) -> Launch {
        Launch { binary: Some(path.into()), ..self }
    }
}

/// One replica. Its log and its metrics port carry over a restart.
pub struct Provider {
    /// Where it serves `/metrics`, `/healthz` and `/readyz`.
    pub address: String,
    pub log_file: PathBuf,
    launch: Mutex<Launch>,
    /// `None` while the test means it to be down.
    process: Mutex<Option<Arc<Process>>>,
    http: reqwest::Client,
}

impl Provider {
    /// A replica that isn't running yet.
    pub fn new(launch: Launch) -> Provider {
        Provider {
            address: format!("127.0.0.1:{}", free_port()),
            log_file: scratch_dir("provider").join("provider.log"),
            launch: Mutex::new(launch),
            process: Mutex::default(),
            http: http_client(),
        }
    }

    pub fn launch(&self) -> Launch {
        self.launch.lock().unwrap().clone()
    }

    /// Changes how it is started from now on.
    pub fn reconfigure(&self, change: impl FnOnce(Launch) -> Launch) {
        let changed = change(self.launch());
        *self.launch.lock().unwrap() = changed;
    }

    /// Starts it, and doesn't wait.
    pub fn spawn(&self) -> Arc<Process> {
        let Launch { flags, env, binary } = self.launch();
        let mut provider = command(binary.unwrap_or_else(|| built("provider-sakey")));
        provider.args(["--metrics-bind-address", &self.address]).envs(env);
        for (name, value) in flags {
            provider.arg(name).args(value);
        }
        let process = Arc::new(Process::spawn(provider, &self.log_file));
        let previous = self.process.lock().unwrap().replace(process.clone());
        assert!(previous.is_none(), "the provider was already running");
        process
    }

    /// Starts it, and waits for `/readyz`.
    pub async fn start(&self) {
        self.spawn().until_ready(async || self.get("/readyz").await.0 == 200).await;
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.take().kill();
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(&self) -> ExitStatus {
        let process = self.take();
        process.signal("TERM");
        process.exited().await
    }

    /// `kill -9`, then a new process.
    pub async fn restart(&self) {
        self.kill();
        self.start().await;
    }

    /// The running process, for its ID or for other signals.
    pub fn process(&self) -> Arc<Process> {
        self.process.lock().unwrap().clone().expect("the provider is running")
    }

    /// How it ended, if it did so unasked.
    pub fn crashed(&self) -> Option<ExitStatus> {
        self.process.lock().unwrap().as_ref()?.exit_status()
    }

    /// All that it has printed, over all of its runs.
    pub fn log(&self) -> String {
        read_log(&self.log_file)
    }

    /// The status, 0 if there was no reply, and the body.
    pub async fn get(&self, path: &str) -> (u16, String) {
        match self
            .http
            .get(format!("http://{}{path}", self.address))
            .timeout(crate::wait::PATIENCE)
            .send()
            .await
        {
            Ok(reply) => (reply.status().as_u16(), reply.text().await.unwrap_or_default()),
            Err(error) => (0, error.to_string()),
        }
    }

    pub async fn metrics(&self) -> String {
        let (status, body) = self.get("/metrics").await;
        assert_eq!(status, 200, "/metrics: {body}");
        body
    }

    /// The sum of a metric's series whose labels contain every one of `labels`, like `code="200"`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let metrics = self.metrics().await;
        let samples = metrics.lines().filter_map(|line| line.strip_prefix(name)?.rsplit_once(' '));
        samples
            .filter(|(series, _)| series.is_empty() || series.starts_with('{'))
            .filter(|(series, _)| labels.iter().all(|label| series.contains(label)))
            .map(|(_, value)| value.parse::<f64>().expect("a sample's value"))
            .reduce(|sum, value| sum + value)
    }

    fn take(&self) -> Arc<Process> {
        self.process.lock().unwrap().take().expect("the provider is running")
    }
}
