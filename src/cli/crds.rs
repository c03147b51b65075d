//! `provider-sakey crds`

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::api::{self, Kind};

#[derive(clap::Args)]
pub struct Args {
    /// Write one file for each into this folder, instead of printing them
    #[arg(long, value_name = "FOLDER")]
    output_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> ExitCode {
    match Kind::ALL.iter().try_for_each(|kind| write(*kind, &args)) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            eprintln!("provider-sakey: cannot write the CRDs: {error}");
            ExitCode::from(2)
        }
        _ => ExitCode::SUCCESS,
    }
}

fn write(kind: Kind, args: &Args) -> io::Result<()> {
    let yaml = serde_saphyr::to_string(&api::crd(kind)).map_err(io::Error::other)?;
    let text = format!("---\n# Generated from src/api by `make crds`.\n{yaml}");
    let Some(folder) = &args.output_dir else { return io::stdout().write_all(text.as_bytes()) };
    let path = folder.join(format!("{}_{}.yaml", kind.group(), kind.plural()));
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(&path, text))
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}
