#![no_main]

libfuzzer_sys::fuzz_target!(init: sakey_fuzz::seed_corpus(sakey_fuzz::samples::credentials()), |input: &[u8]| {
    sakey_fuzz::checks::credentials(input);
});
