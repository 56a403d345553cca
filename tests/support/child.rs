//! Runs a test's body in a process of its own, since settings and totals belong to the process.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::panic::{catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use perfscope::Profile;
use tempfile::TempDir;

const CASE: &str = "PERFSCOPE_TEST_CASE";
const COLD: &str = "PERFSCOPE_TEST_COLD";
const ORDINARY: &str = "PERFSCOPE_TEST_ORDINARY";
/// A file in which the child says which body it is about to run.
const RECEIPT: &str = "PERFSCOPE_TEST_RECEIPT";

/// The exit status of a child whose body failed in `assert_faults!`.
const WRONG_FAULT_COUNT: i32 = 86;

/// Turns a hang into a failure.
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Child {
    variables: Vec<(String, String)>,
    wrapper: Vec<String>,
    paging: fn() -> u64,
}

pub struct Ended {
    pub status: ExitStatus,
    pub stderr: String,
    /// Where it ran.
    pub directory: TempDir,
}

/// The child runs the same test from the top, and stops at its first `run`. So a test may start
/// several children, but all with one body, and whatever differs goes in [`Child::case`].
pub fn child() -> Child {
    Child {
        variables: Vec::new(),
        wrapper: Vec::new(),
        paging: super::pages_taken,
    }
    .case("")
    .env("PERFSCOPE_OUTPUT", "none")
}

impl Child {
    pub fn env(mut self, name: &str, value: &str) -> Child {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn case(self, case: &str) -> Child {
        self.env(CASE, case)
    }

    /// Leaves the library's code to be paged in as it is first run, as in any program.
    pub fn cold(self) -> Child {
        self.env(COLD, "1")
    }

    /// Runs it through a command such as `perf stat`.
    pub fn under(self, command: &[&str]) -> Child {
        Child {
            wrapper: command.iter().map(|word| word.to_string()).collect(),
            ..self
        }
    }

    pub fn ordinary_user(self) -> Child {
        self.env(ORDINARY, "1")
    }

    /// Stands in for the kernel's figures of paging, to test the repeating itself.
    pub fn paging(self, paging: fn() -> u64) -> Child {
        Child { paging, ..self }
    }

    /// Expects the body to pass. It is repeated if paging may have spoilt an `assert_faults!`.
    #[track_caller]
    pub fn check(self, body: fn(&str)) -> Ended {
        let variables = self.variables.clone();
        let ended = super::undisturbed(
            self.paging,
            || self.clone().run(body),
            |ended| ended.status.code() == Some(WRONG_FAULT_COUNT),
        );
        assert!(
            ended.status.success(),
            "{} with {variables:?}:\n{}",
            ended.status,
            ended.stderr
        );
        ended
    }

    /// Expects the body to pass as root and as an ordinary user, in the default and per-CPU modes.
    #[track_caller]
    pub fn check_everywhere(self, body: fn(&str)) {
        for mode in ["global", "cpu"] {
            let child = self.clone().env("PERFSCOPE_AGGREGATE", mode);
            child.clone().ordinary_user().check(body);
            if super::is_root() {
                child.check(body);
            } else if mode == "cpu" {
                super::skip("the half that needs root");
            }
        }
    }

    /// As [`Child::check`], but the child gets `None` and goes back to its test harness.
    #[track_caller]
    pub fn check_and_return(self, body: fn(&str)) -> Option<Ended> {
        (!run_if_child(body)).then(|| self.check(body))
    }

    /// Expects only that the body starts.
    pub fn run(self, body: fn(&str)) -> Ended {
        if run_if_child(body) {
            std::process::exit(0);
        }
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        let log = tempfile::NamedTempFile::new().unwrap();
        let receipt = tempfile::NamedTempFile::new().unwrap();
        let program = std::env::current_exe().unwrap();
        let mut words = self.wrapper.iter().map(PathBuf::from).chain([program]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        for (name, _) in std::env::vars().filter(|(name, _)| is_setting(name)) {
            command.env_remove(name);
        }
        let mut process = command
            .args([
                "--exact",
                std::thread::current().name().unwrap(),
                "--nocapture",
                "--include-ignored",
            ])
            .envs(self.variables)
            .env(RECEIPT, receipt.path())
            .current_dir(&directory)
            .stdout(File::create("/dev/null").unwrap())
            .stderr(log.reopen().unwrap())
            .spawn()
            .unwrap();
        let status = wait(&mut process);
        let stderr = String::from_utf8_lossy(&fs::read(&log).unwrap()).into_owned();
        assert!(
            fs::read_to_string(&receipt).unwrap() == id_of(body),
            "the child did not reach this body, and ended with {status}:\n{stderr}"
        );
        for line in stderr
            .lines()
            .filter(|line| line.starts_with("skipped") || line.starts_with("measured"))
        {
            super::show(line);
        }
        Ended {
            status,
            stderr,
            directory,
        }
    }
}

fn run_if_child(body: fn(&str)) -> bool {
    let Ok(case) = std::env::var(CASE) else {
        return false;
    };
    fs::write(std::env::var_os(RECEIPT).unwrap(), id_of(body)).unwrap();
    if std::env::var_os(ORDINARY).is_some() {
        super::become_ordinary_user();
    }
    warm_up(body);
    match catch_unwind(|| body(&case)) {
        Ok(()) => true,
        Err(payload) if payload.is::<super::WrongFaultCount>() => {
            std::process::exit(WRONG_FAULT_COUNT)
        }
        Err(payload) => resume_unwind(payload),
    }
}

/// Addresses differ from process to process, but the distances between functions do not.
fn id_of(body: fn(&str)) -> String {
    let distance = (body as usize).wrapping_sub(child as fn() -> Child as usize);
    distance.to_string()
}

/// Pages in the stack and the program's files, which would add faults of their own to a test's.
fn warm_up(body: fn(&str)) {
    std::hint::black_box([1_u8; 128 * 1024]);
    super::touch_pages(1);
    let is_cold = std::env::var_os(COLD).is_some();
    for line in fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let (range, rest) = line.split_once(' ').unwrap();
        let (start, end) = range.split_once('-').unwrap();
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).unwrap());
        for page in (start..end)
            .step_by(4096)
            .filter(|_| rest.starts_with("r-") && rest.contains('/'))
        {
            if !is_cold || page.abs_diff(body as usize) < 8192 {
                // SAFETY: the page is mapped, readable and backed by the program or a library.
                unsafe { std::ptr::with_exposed_provenance::<u8>(page).read_volatile() };
            }
        }
    }
}

fn is_setting(name: &str) -> bool {
    name.starts_with("PERFSCOPE") && !name.starts_with("PERFSCOPE_TEST_")
}

fn wait(process: &mut std::process::Child) -> ExitStatus {
    // Under emulation a parent that kept waking would disturb the counts, and the guest has a limit.
    if std::env::var_os("PERFSCOPE_TEST_GUEST").is_none() {
        let start = Instant::now();
        while process.try_wait().unwrap().is_none() {
            if start.elapsed() > TIME_LIMIT {
                process.kill().unwrap();
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
    process.wait().unwrap()
}

impl Ended {
    pub fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.directory)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect()
    }

    #[track_caller]
    pub fn profile(&self, name: &str) -> Profile {
        Profile::load(self.directory.path().join(name)).unwrap()
    }

    /// Standard error with its line breaks undone.
    pub fn prose(&self) -> String {
        self.stderr.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
