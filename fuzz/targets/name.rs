#![no_main]

libfuzzer_sys::fuzz_target!(init: sakey_fuzz::seed_corpus(sakey_fuzz::samples::name()), |input: &[u8]| {
    sakey_fuzz::checks::name(input);
});
