//! What Valgrind says of a program that it cannot run properly, and what to do about it.

use std::collections::BTreeSet;

use super::MOST_THREADS;

/// Lines of the logs that are shown after a failure.
const MOST_COMPLAINTS: usize = 30;

const NEWER: &str = "try a newer Valgrind, such as conda-forge's";

/// Valgrind's own words. The logs also have the counts that the program asked for.
pub(super) fn complaints(logs: &[String]) -> impl Iterator<Item = &str> {
    let is_valgrinds = |line: &&str| {
        ["==", "vex", "valgrind:", "Callgrind:"]
            .iter()
            .any(|it| line.starts_with(it))
    };
    let lines = logs.iter().flat_map(|log| log.lines());
    lines.filter(is_valgrinds).take(MOST_COMPLAINTS)
}

/// Each known cause in the logs, with its remedy.
pub(super) fn explanations(logs: &[String]) -> BTreeSet<String> {
    let lines = logs.iter().flat_map(|log| log.lines());
    lines.filter_map(explain).collect()
}

fn explain(line: &str) -> Option<String> {
    if let Some((_, number)) = line.split_once("-linux syscall: ") {
        return Some(format!(
            "Valgrind does not know system call {}, and failed it with ENOSYS, so the program may \
             have done other work than it does natively; {NEWER}",
            number.trim()
        ));
    }
    if line.contains("--max-threads") {
        return Some(format!(
            "the simulator runs at most {MOST_THREADS} threads at once; give the workload fewer"
        ));
    }
    let what: &str = match line.split_once("unhandled instruction")?.1 {
        // That byte begins every instruction of AVX-512.
        bytes if bytes.starts_with(" bytes: 0x62 ") => "AVX-512, which Valgrind cannot run",
        _ => "an instruction that Valgrind does not know",
    };
    Some(format!(
        "the program uses {what}; build it without `-C target-cpu=native` and such target features"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_cause_has_its_remedy() {
        for (line, cause) in [
            (
                "--7-- WARNING: unhandled amd64-linux syscall: 434",
                "system call 434,",
            ),
            (
                "vex amd64->IR: unhandled instruction bytes: 0x62 0xF1",
                "AVX-512",
            ),
            (
                "disInstr(arm64): unhandled instruction 0x04A0E3E0",
                "does not know",
            ),
            (
                "Use --max-threads=INT to specify a larger number",
                "threads at once",
            ),
        ] {
            assert!(explain(line).unwrap().contains(cause), "{line}");
        }
        assert_eq!(explain("events-1: 300 7"), None);
    }
}
