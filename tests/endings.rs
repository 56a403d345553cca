//! However a program ends, it gives one whole report and keeps its exit status.
//!
//! This has no harness, so that its `main` is the one that returns or panics.

use std::process::{Command, ExitCode};

use perfscope::{Profile, scope};

const ENDING: &str = "PERFSCOPE_TEST_ENDING";

fn end(ending: &str) -> ExitCode {
    let _main = scope!("main");
    (0..3).for_each(|_| drop(scope!("step")));
    match ending {
        "return" => ExitCode::from(4),
        "exit" => std::process::exit(3),
        "exit on another thread" => std::thread::spawn(|| std::process::exit(5)).join().unwrap(),
        _ => panic!("on purpose"),
    }
}

fn main() -> ExitCode {
    if let Ok(ending) = std::env::var(ENDING) {
        return end(&ending);
    }
    // A runner that asks for a list of tests must get nothing else.
    if std::env::args().any(|argument| argument == "--list") {
        return ExitCode::SUCCESS;
    }
    for (ending, status, open) in [
        ("return", 4, 0),
        ("exit", 3, 1),
        ("exit on another thread", 5, 1),
        ("panic", 101, 0),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let output = (Command::new(std::env::current_exe().unwrap()).current_dir(&directory))
            .env_clear()
            .envs([(ENDING, ending), ("PERFSCOPE_OUTPUT", "stderr,out.json")])
            .output()
            .unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), stderr.matches("perfscope: ").count()),
            (Some(status), 1),
            "{stderr}"
        );
        assert!(output.stdout.is_empty());
        let profile = Profile::load(directory.path().join("out.json")).unwrap();
        assert_eq!(profile.row(&["main"]).unwrap().open(), open);
        assert_eq!(profile.row(&["main", "step"]).unwrap().calls(), 3);
        println!("ending by {ending} ... ok");
    }
    ExitCode::SUCCESS
}
