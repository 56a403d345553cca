//! Runs the benchmark program as `cargo bench` would, and reads what it leaves.

use std::path::PathBuf;
use std::process::Command;

use perfscope::Profile;
use tempfile::TempDir;

use crate::subjects::{COUNTER, PAGES};
use crate::support::assert_faults;

/// One target directory, in which runs find each other's baselines.
pub struct Project(TempDir);

pub struct Bench {
    command: Command,
    options: Vec<(&'static str, &'static str)>,
}

pub struct Ended {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    pub fn new() -> Project {
        Project(tempfile::tempdir().unwrap())
    }

    /// Plots are on. The statistics are as small as criterion allows, to be quick unoptimised.
    pub fn bench(&self, counter: &str, filter: &str) -> Bench {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .env_clear()
            .current_dir(&self.0)
            .env("CARGO_TARGET_DIR", self.0.path());
        command
            .envs([(COUNTER, counter), (PAGES, "16")])
            .args(["--bench", filter]);
        let options = vec![
            ("--plotting-backend", "plotters"),
            ("--nresamples", "300"),
            ("--sample-size", "10"),
            ("--warm-up-time", "0.05"),
            ("--measurement-time", "0.1"),
        ];
        Bench { command, options }
    }

    /// A path within the directory that benchmarks run in.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A path within criterion's directory.
    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join("criterion").join(path)
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn profile(&self, benchmark: &str) -> Profile {
        Profile::load(self.path(benchmark).join("perfscope.json")).unwrap()
    }
}

impl Bench {
    pub fn pages(self, count: usize) -> Bench {
        self.env(PAGES, &count.to_string())
    }

    pub fn env(mut self, name: &str, value: &str) -> Bench {
        self.command.env(name, value);
        self
    }

    pub fn option(mut self, name: &'static str, value: &'static str) -> Bench {
        self.options.retain(|(given, _)| *given != name);
        self.options.push((name, value));
        self
    }

    pub fn flag(mut self, flag: &str) -> Bench {
        self.options
            .retain(|option| (flag, option.0) != ("--quick", "--sample-size"));
        self.command.arg(flag);
        self
    }

    /// Under `perfscope run --simulate`, which this binary also plays.
    pub fn simulated(mut self) -> Bench {
        let program = self.command.get_program();
        let mut outer = Command::new(program);
        let variables = self.command.get_envs();
        (outer
            .env_clear()
            .current_dir(self.command.get_current_dir().unwrap()))
        .envs(variables.filter_map(|(name, value)| Some((name, value?))))
        .env("PATH", std::env::var_os("PATH").unwrap())
        .args(["run", "--simulate", "--"])
        .arg(program)
        .args(self.command.get_args());
        self.command = outer;
        self
    }

    fn run(mut self) -> Ended {
        let options = self.options.iter().flat_map(|(name, value)| [name, value]);
        let output = self.command.args(options).output().unwrap();
        Ended {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn passes(self) -> Ended {
        let ended = self.run();
        assert_eq!(ended.status, Some(0), "{}{}", ended.stdout, ended.stderr);
        ended
    }

    /// Expects exit status 1, no result and one message, which it returns.
    #[track_caller]
    pub fn refusal(self) -> String {
        let ended = self.run();
        assert_eq!(ended.status, Some(1), "{}{}", ended.stdout, ended.stderr);
        assert_eq!(ended.stdout.trim(), "");
        let errors: Vec<&str> = ended
            .messages()
            .filter(|line| !line.ends_with(" instead"))
            .collect();
        assert_eq!(errors.len(), 1, "{}", ended.stderr);
        errors[0].to_owned()
    }
}

impl Ended {
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.stderr
            .lines()
            .filter_map(|line| line.strip_prefix("perfscope: "))
    }

    /// Expects standard output to have this text so many times.
    #[track_caller]
    pub fn prints(&self, text: &str, times: usize) -> &Ended {
        assert_eq!(
            self.stdout.matches(text).count(),
            times,
            "`{text}` in\n{}",
            self.stdout
        );
        self
    }

    /// Expects so many benchmarks to have exactly this estimate, and no spread.
    #[track_caller]
    pub fn reports(&self, estimate: &str, benchmarks: usize) -> &Ended {
        self.prints(
            &format!("time:   [{estimate} {estimate} {estimate}]"),
            benchmarks,
        )
    }

    /// As [`Ended::reports`], for an estimate in page faults.
    #[track_caller]
    pub fn reports_faults(&self, estimate: &str, benchmarks: usize) -> &Ended {
        let intervals = self
            .stdout
            .lines()
            .filter_map(|line| line.split_once("time:   ["));
        let figures: Vec<f64> = intervals.flat_map(|(_, text)| faults_in(text)).collect();
        assert_eq!(figures.len(), 3 * benchmarks, "{}", self.stdout);
        let expected = faults_in(estimate).next().unwrap();
        for figure in figures {
            assert_faults!(figure, expected, "in\n{}", self.stdout);
        }
        self.reports(estimate, benchmarks)
    }

    /// The cells of a line in the table of means.
    #[track_caller]
    pub fn cells(&self, label: &str) -> Vec<&str> {
        let line = self.stderr.lines().find(|line| line.starts_with(label));
        let line = line.unwrap_or_else(|| panic!("no `{label}` in\n{}", self.stderr));
        line.split("   ")
            .map(str::trim)
            .filter(|cell| !cell.is_empty())
            .collect()
    }
}

/// The numbers in a text such as `999.00 page-faults 1.0240 k page-faults`.
fn faults_in(text: &str) -> impl Iterator<Item = f64> {
    let figures = text.split_inclusive(" page-faults");
    figures
        .filter_map(|figure| figure.strip_suffix(" page-faults"))
        .map(|figure| figure.trim().replace(" k", "e3").parse().expect(figure))
}
