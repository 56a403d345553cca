//! The `perfscope` command. Its code is in the crate `perfscope-cli`.

fn main() -> std::process::ExitCode {
    perfscope_cli::run(std::env::args_os())
}
