//! The `perfscope` command. It lives in the library, where it can see the internals.

fn main() -> std::process::ExitCode {
    perfscope_cli::run(std::env::args_os())
}
