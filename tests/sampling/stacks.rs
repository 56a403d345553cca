//! Samples as the command shows them. The hardware tests use this too.

#![allow(dead_code)]

use std::ffi::OsString;
use std::process::ExitCode;

use perfscope::Profile;

use crate::support::{Child, child};

pub const OUTSIDE: &str = "(outside regions)";

/// As in a program that has no unwinder, which these tests' features give them.
pub fn sampling(event: &str) -> Child {
    (child().env("PERFSCOPE_SAMPLE", event)).env("PERFSCOPE_FRAME_POINTERS", "on")
}

/// Runs the command in this process, and gives whether it succeeded.
pub fn perfscope(arguments: &[&str]) -> bool {
    let words = ["perfscope"].iter().chain(arguments).map(OsString::from);
    perfscope_cli::run(words) == ExitCode::SUCCESS
}

/// What `perfscope report` writes for a file in the current directory.
#[track_caller]
pub fn report_file(file: &str, options: &[&str]) -> String {
    assert!(perfscope(
        &[&["report", file, "-o", "report"], options].concat()
    ));
    std::fs::read_to_string("report").unwrap()
}

/// The same for a profile, which is left in `saved.json`.
#[track_caller]
pub fn report(profile: &Profile, options: &[&str]) -> String {
    profile.save("saved.json").unwrap();
    report_file("saved.json", options)
}

/// The table, with its line breaks undone.
pub fn prose(table: &str) -> String {
    table.split_whitespace().collect::<Vec<&str>>().join(" ")
}

/// Folded stacks.
#[derive(Debug, PartialEq)]
pub struct Stacks(pub Vec<(Vec<String>, u64)>);

impl Stacks {
    /// Those in regions, over all threads and CPUs.
    #[track_caller]
    pub fn of(profile: &Profile) -> Stacks {
        let mut stacks = Stacks::all(profile);
        stacks.0.retain(|(frames, _)| frames[0] != OUTSIDE);
        stacks
    }

    /// With those outside regions.
    #[track_caller]
    pub fn all(profile: &Profile) -> Stacks {
        Stacks::parse(&report(
            profile,
            &["--samples", "-f", "folded", "-a", "global"],
        ))
    }

    pub fn parse(folded: &str) -> Stacks {
        let parse = |line: &str| {
            let (stack, weight) = line.rsplit_once(' ').unwrap();
            let frames: Vec<String> = stack.split(';').map(str::to_owned).collect();
            (frames, weight.parse().unwrap())
        };
        Stacks(folded.lines().map(parse).collect())
    }

    /// The weight of the stacks in which frames with these endings come in this order.
    pub fn weight(&self, endings: &[&str]) -> u64 {
        let matches = |frames: &[String]| {
            let mut rest = frames.iter();
            (endings.iter()).all(|ending| rest.any(|frame| frame.ends_with(ending)))
        };
        let matching = self.0.iter().filter(|(frames, _)| matches(frames));
        matching.map(|(_, weight)| weight).sum()
    }
}
