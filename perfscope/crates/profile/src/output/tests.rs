use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use super::*;
use crate::profile::Aggregate;
use crate::profile::tests::showcase;

fn profile() -> Profile {
    showcase().regroup(Aggregate::Global).unwrap()
}

fn entries(dir: &Path) -> usize {
    fs::read_dir(dir).unwrap().count()
}

#[test]
fn lists_are_read_as_people_type_them() {
    let file = |name: &str| Destination::File(name.to_owned());
    let clean = |list| {
        let (destinations, problems) = parse_destinations(list);
        assert_eq!(problems, [""; 0]);
        destinations
    };
    assert_eq!(
        clean(" STDERR , My Run-%p.JSON,,stderr, /dev/stdout"),
        [
            Destination::Stderr,
            file("My Run-%p.JSON"),
            file("/dev/stdout")
        ]
    );
    assert_eq!(clean("None"), []);
    assert_eq!(clean(" , "), [Destination::Stderr]);

    let (destinations, problems) = parse_destinations("stdrr,a.json");
    assert_eq!(destinations, [file("a.json")]);
    assert_eq!(
        problems,
        ["unknown destination `stdrr`; did you mean `stderr`?"]
    );
    let (destinations, problems) = parse_destinations("out.jsno");
    assert_eq!(destinations, [Destination::Stderr]);
    assert_eq!(
        problems,
        ["no format has the extension of `out.jsno`; did you mean `.json`?"]
    );
    let (_, problems) = parse_destinations("out.pb.gz");
    assert!(problems[0].contains("`perfscope::pprof::encode`"));
}

#[test]
fn another_copys_file_keeps_its_directory_format_and_weight() {
    for (name, expected) in [
        ("/a.d/run.perf.csv", "/a.d/run-2.perf.csv"),
        (
            "/a.d/run.page-faults.folded",
            "/a.d/run-2.page-faults.folded",
        ),
        ("/a.d/page-faults.folded", "/a.d/2.page-faults.folded"),
        ("/a.d/report", "/a.d/report-2"),
    ] {
        assert_eq!(copies::numbered(name, 2), expected);
    }
}

#[test]
fn a_file_is_replaced_in_one_step_through_links_with_its_permissions() {
    let dir = tempfile::tempdir().unwrap();
    let (target, link) = (dir.path().join("target.json"), dir.path().join("link.json"));
    symlink("target.json", &link).unwrap();
    Profile::default().save(&link).unwrap();
    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    let mut reader = File::open(&target).unwrap();

    profile().save(&link).unwrap();
    assert!(link.is_symlink());
    assert_eq!(Profile::load(&target).unwrap().rows, profile().rows);
    assert_eq!(
        fs::metadata(&target).unwrap().permissions().mode() & 0o777,
        0o640
    );
    assert_eq!(entries(dir.path()), 2);
    let mut seen_by_reader = String::new();
    reader.read_to_string(&mut seen_by_reader).unwrap();
    assert_eq!(seen_by_reader, Profile::default().render(Format::Json));
}

#[test]
fn a_fifo_is_written_in_place_and_never_waited_for() {
    let dir = tempfile::tempdir().unwrap();
    let fifo = dir.path().join("fifo.json");
    assert!(
        Command::new("mkfifo")
            .arg(&fifo)
            .status()
            .unwrap()
            .success()
    );
    assert!(
        profile()
            .save(&fifo)
            .unwrap_err()
            .to_string()
            .ends_with("nothing is reading from it")
    );

    // More than a pipe holds, so that the writer has to wait for the reader.
    let mut large = profile();
    large.warnings.push("x".repeat(300_000));
    let expected = large.render(Format::Json);
    let mut reader = File::options().read(true).write(true).open(&fifo).unwrap();
    let mut found = vec![0; expected.len()];
    std::thread::scope(|scope| {
        scope.spawn(|| reader.read_exact(&mut found).unwrap());
        large.save(&fifo).unwrap();
    });
    assert!(found == expected.as_bytes());
    assert!(fs::metadata(&fifo).unwrap().file_type().is_fifo());
}

const CHILD_OUTPUT: &str = "PERFSCOPE_TEST_DELIVER_TO";

/// Makes this process a host program that delivers a report, if it was started as one.
fn act_as_host_if_asked() {
    let Ok(list) = std::env::var(CHILD_OUTPUT) else {
        return;
    };
    // SAFETY: restoring a signal's default action installs no code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    deliver(
        &profile(),
        &parse_destinations(&list).0,
        &OwnFiles::starting_now(),
    );
    std::process::exit(3);
}

/// Runs the calling test again as a host program in `dir`, after the shell commands in `setup`.
fn host(dir: &Path, list: &str, setup: &str, stderr: Stdio) -> Output {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup}\nexec \"$0\" --exact \"$1\"")]);
    command.arg(std::env::current_exe().unwrap()).arg(test);
    let output = command
        .current_dir(dir)
        .env(CHILD_OUTPUT, list)
        .stderr(stderr)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(3), "{output:?}");
    output
}

#[test]
fn each_failure_gives_a_message_and_the_table_once() {
    act_as_host_if_asked();
    let dir = tempfile::tempdir().unwrap();
    let output = host(
        dir.path(),
        "missing/a.json,run-%p.json,./,stderr",
        "echo $$",
        Stdio::piped(),
    );
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        stderr.starts_with("perfscope: cannot write missing/a.json: No such file"),
        "{stderr}"
    );
    assert!(
        stderr.contains("perfscope: cannot write ./: Is a directory"),
        "{stderr}"
    );
    assert_eq!(stderr.matches(&profile().to_string()).count(), 1);
    let pid = String::from_utf8(output.stdout).unwrap();
    Profile::load(
        dir.path()
            .join(format!("run-{}.json", pid.lines().next().unwrap())),
    )
    .unwrap();
}

#[test]
fn running_out_of_room_keeps_the_old_file_and_the_host() {
    act_as_host_if_asked();
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("run.json"), "old").unwrap();
    let stderr =
        String::from_utf8(host(dir.path(), "run.json", "ulimit -f 1", Stdio::piped()).stderr)
            .unwrap();
    assert!(
        stderr.starts_with("perfscope: cannot write run.json: File too large"),
        "{stderr}"
    );
    assert!(stderr.ends_with(&profile().to_string()));
    assert_eq!(
        fs::read_to_string(dir.path().join("run.json")).unwrap(),
        "old"
    );
    assert_eq!(entries(dir.path()), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_device_gives_a_message_and_the_table() {
    act_as_host_if_asked();
    let dir = tempfile::tempdir().unwrap();
    let stderr = host(dir.path(), "/dev/full", "", Stdio::piped()).stderr;
    let message = "perfscope: cannot write /dev/full: No space left on device (os error 28)";
    assert_eq!(
        String::from_utf8(stderr).unwrap(),
        format!("{message}\n{}", profile())
    );
}

#[test]
fn a_closed_pipe_does_not_kill_a_host_that_restored_sigpipe() {
    act_as_host_if_asked();
    let dir = tempfile::tempdir().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    host(dir.path(), "stderr,/dev/stderr,run.json", "", writer.into());
    Profile::load(dir.path().join("run.json")).unwrap();
}

#[test]
fn redirected_output_of_the_host_is_added_to_and_not_replaced() {
    act_as_host_if_asked();
    let dir = tempfile::tempdir().unwrap();
    host(
        dir.path(),
        "/dev/stdout,/dev/fd/7",
        "exec >out 7>extra; echo own; echo own >&7",
        Stdio::inherit(),
    );
    for file in ["out", "extra"] {
        let text = fs::read_to_string(dir.path().join(file)).unwrap();
        assert!(
            text.starts_with("own\n") && text.ends_with(&profile().to_string()),
            "{text}"
        );
    }
}

/// Saves twice each from four writers that have one process id, and returns the files' names.
fn saved_by_namesakes(pattern: &str) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    let name = format!("{}/{pattern}", dir.path().display());
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let name = &name;
            scope.spawn(move || {
                let (own, mut profile) = (OwnFiles::starting_now(), Profile::default());
                for text in ["early".to_owned(), writer.to_string()] {
                    profile.warnings = vec![text];
                    assert!(save_files(&profile, [name.as_str()].into_iter(), &own));
                }
            });
        }
    });
    let files = Vec::from_iter(fs::read_dir(&dir).unwrap().map(Result::unwrap));
    let load = |file: &fs::DirEntry| Profile::load(file.path()).unwrap().warnings;
    let mut writers = Vec::from_iter(files.iter().flat_map(load));
    writers.sort();
    assert_eq!(writers, ["0", "1", "2", "3"]);
    Vec::from_iter(files.iter().map(|it| it.file_name().into_string().unwrap()))
}

#[test]
fn processes_with_one_id_keep_a_file_each() {
    let id = std::process::id();
    let names = saved_by_namesakes("app.%p.json");
    assert!(names.contains(&format!("app.{id}.json")), "{names:?}");
    assert!(names.contains(&format!("app-4.{id}.json")), "{names:?}");
    saved_by_namesakes("%t.json");
    // Every release of the command finds the files by these two parts of their names.
    for name in saved_by_namesakes("%p.perfscope-run.json") {
        assert_eq!(name.split_once('.').unwrap().0.parse(), Ok(id));
        assert!(name.ends_with(".perfscope-run.json"));
    }
}

#[test]
fn fields_are_filled_in_and_unknown_ones_are_mistakes() {
    let (host, id) = (perfscope_os::process::host_name(), std::process::id());
    assert_eq!(
        pattern::expand("%h.%p.%t.%%p.json", 7),
        format!("{host}.{id}.7.%p.json")
    );
    assert!(!pattern::has_field("%%p.json", 'p'));
    for (list, start) in [
        ("a.%q.json", "unknown `%q` in"),
        ("/dev/a%", "unknown `%` in"),
    ] {
        assert!(parse_destinations(list).1[0].starts_with(start));
    }
    assert!(
        parse_destinations("/50%x/%p.perfscope-run.json")
            .1
            .is_empty()
    );
}

#[test]
fn a_reservation_holds_only_while_its_owner_lives() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("run.json");
    let held = reservation::Reservation::of(&file).unwrap();
    assert!(reservation::Reservation::of(&file).is_none());
    let lock = fs::read_dir(&dir).unwrap().next().unwrap().unwrap().path();
    drop(held);
    // This is what a killed process leaves.
    File::create_new(lock).unwrap();
    assert!(save_files(
        &profile(),
        file.to_str().into_iter(),
        &OwnFiles::starting_now()
    ));
    assert!(file.exists() && entries(dir.path()) == 1);
}
