#![no_main]

libfuzzer_sys::fuzz_target!(init: sakey_fuzz::seed_corpus(sakey_fuzz::samples::duration()), |input: &[u8]| {
    sakey_fuzz::checks::duration(input);
});
