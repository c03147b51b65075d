//! A Crossplane composition function that copies values from Secrets into composed resources.
//!
//! [`input`] is what a composition's author writes, and [`patch`] checks it. [`run`] then reads each
//! patch's [`source`], applies its [`transform`]s and writes its [`target`]. Errors are built from
//! the input alone, so none can quote a Secret's value.

mod field_path;
mod format;
mod input;
mod patch;
mod run;
mod server;
mod source;
mod target;
mod transform;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    match server::serve(server::Flags::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
