//! What must hold of every parser, whatever it is given.
//!
//! `tests/` runs the [`checks`] on seeded damage to the [`samples`], and `targets/` runs them under libFuzzer.

pub mod checks;
// The function is a binary, and this module stands alone.
#[path = "../../function/src/field_path.rs"]
pub mod field_path;
pub mod samples;

/// Puts samples in the folder that libFuzzer was given. Some hold private keys, so none is committed.
pub fn seed_corpus(samples: Vec<Vec<u8>>) {
    let mut arguments = std::env::args_os().skip(1).map(std::path::PathBuf::from);
    let Some(corpus) = arguments.find(|argument| argument.is_dir()) else { return };
    for (number, sample) in samples.iter().enumerate() {
        std::fs::write(corpus.join(format!("sample-{number}")), sample).expect("a writable corpus");
    }
}
