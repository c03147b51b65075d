//! `provider-sakey` with no subcommand: the controller.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::controller::{self, CHANGE_LOG, LogFormat, Settings};

/// Reconciles mostly wait, and keys are generated on other threads. More of these would only cost memory.
const MAX_WORKERS: usize = 2;

pub fn run(settings: Settings) -> ExitCode {
    let format = settings.log_format;
    start_logging(&settings);
    // Each request to a slow store holds a connection. A container's usual 1,024 could leave none for a revocation.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files, so slow stores may delay other work: {error}");
    }
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    let outcome = runtime.map_err(controller::StartError::from).and_then(|runtime| {
        let outcome = runtime.block_on(controller::run(settings));
        // A key that is still being generated is of no use to anyone.
        runtime.shutdown_timeout(Duration::ZERO);
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            match format {
                LogFormat::Text => eprintln!("provider-sakey: {error}"),
                LogFormat::Json => tracing::error!("{error}"),
            }
            ExitCode::from(2)
        }
    }
}

fn start_logging(settings: &Settings) {
    // Only our own lines are logged, and no variable changes that: libraries log the bodies that they can't parse.
    let ours =
        Targets::new().with_target("provider_sakey", if settings.debug { Level::DEBUG } else { Level::INFO });
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    let registry = tracing_subscriber::registry();
    match settings.log_format {
        LogFormat::Text => registry.with(lines.with_ansi(std::io::stderr().is_terminal())).with(ours).init(),
        LogFormat::Json => {
            let lines = lines.json().flatten_event(true).with_span_list(false);
            registry.with(lines).with(ours.with_target(CHANGE_LOG, Level::INFO)).init();
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
}
