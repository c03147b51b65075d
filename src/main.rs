fn main() -> std::process::ExitCode {
    provider_sakey::cli::main()
}
