#![no_main]

libfuzzer_sys::fuzz_target!(init: sakey_fuzz::seed_corpus(sakey_fuzz::samples::reply()), |input: &[u8]| {
    sakey_fuzz::checks::reply(input);
});
