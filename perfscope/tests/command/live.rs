//! `attach` and `top`, on a process that is this test binary.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::task::{Context, Waker};
use std::time::Duration;

use perfscope::{Profile, scope, scope_future};
use tempfile::TempDir;

use crate::{perfscope, skip};

const IS_SERVICE: &str = "PERFSCOPE_TEST_SERVICE";

#[inline(never)]
fn churn() {
    (0..100_000).fold(1_u64, |state, step| {
        std::hint::black_box(state.wrapping_mul(31) ^ step)
    });
}

#[test]
#[ignore = "not a test, but the program that the tests look into"]
fn service() {
    if std::env::var_os(IS_SERVICE).is_none() {
        return;
    }
    drop(scope!("start-up"));
    let mut stuck = Box::pin(scope_future!("stuck", async {
        perfscope::label("id=42\u{1b}[2J");
        std::future::pending::<()>().await
    }));
    _ = (stuck.as_mut()).poll(&mut Context::from_waker(Waker::noop()));
    // As the tests have it, whatever this process's own namespace says.
    println!(
        "\npid {}",
        std::fs::read_link("/proc/self").unwrap().display()
    );
    // It outlives a test that is killed by no more than this.
    for _ in 0..60_000 {
        let _request = scope!("request");
        drop((scope!("parse"), churn()));
        std::thread::sleep(Duration::from_millis(5));
    }
}

struct Service {
    child: Child,
    pid: String,
}

impl Service {
    /// `None` if the `wrapper` command fails.
    fn under(wrapper: &[&str]) -> Option<Service> {
        let mut child: Child = Command::new(wrapper[0])
            .args(&wrapper[1..])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", "live::service", "--ignored", "--nocapture"])
            .envs([(IS_SERVICE, "1"), ("PERFSCOPE_OUTPUT", "none")])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let mut lines = BufReader::new(child.stdout.take()?)
            .lines()
            .map_while(Result::ok);
        let pid = lines.find_map(|line| Some(line.strip_prefix("pid ")?.to_owned()));
        let service = Service {
            child,
            pid: pid.unwrap_or_default(),
        };
        (!service.pid.is_empty()).then_some(service)
    }

    fn listening() -> Service {
        Service::under(&["env", "PERFSCOPE_LISTEN=on"]).unwrap()
    }

    fn attach(&self, options: &[&str]) -> Profile {
        let arguments: Vec<&str> = [&["attach", &self.pid, "-f", "json"], options].concat();
        Profile::from_json(&perfscope(&TempDir::new().unwrap(), &arguments).exits(0)).unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Ok(pid) = self.pid.parse() {
            // SAFETY: the call takes only integers.
            unsafe { libc::kill(pid, libc::SIGKILL) };
        }
        _ = self.child.wait();
    }
}

#[test]
fn attach_gets_the_totals_or_a_window() {
    let (service, dir) = (Service::listening(), TempDir::new().unwrap());
    let totals: Profile = service.attach(&[]);
    assert_eq!(totals.row(&["start-up"]).unwrap().calls(), 1);
    assert_eq!(totals.in_flight().unwrap()[0].path(), ["stuck"]);

    let window: Profile = service.attach(&["--for", "500ms"]);
    assert!(window.row(&["start-up"]).is_none());
    assert!(window.row(&["request", "parse"]).is_some());
    assert!(window.duration() >= Some(Duration::from_millis(500)));
    assert!(window.in_flight().unwrap()[0].age_ns() >= 500_000_000);

    let table: String = perfscope(&dir, &["attach", &service.pid]).exits(0);
    assert!(table.contains(r"suspended   id=42\u{1b}[2J"), "{table}");
    perfscope(&dir, &["attach", &service.pid, "-o", "now.html"]).exits(0);
    assert!(dir.path().join("now.html").exists());
    perfscope(
        &dir,
        &["attach", &service.pid, "--for", "1h", "-o", "now.jsno"],
    )
    .is_refused("jsno");
    perfscope(&dir, &["top", &service.pid]).is_refused("needs a terminal");
}

#[test]
fn attach_samples_for_its_window_alone_even_if_it_is_killed() {
    for perf_event in ["PERFSCOPE_PERF_EVENT=on", "PERFSCOPE_PERF_EVENT=off"] {
        let service = Service::under(&["env", "PERFSCOPE_LISTEN=on", perf_event]).unwrap();
        let (dir, attach) = (
            TempDir::new().unwrap(),
            ["attach", &service.pid, "--sample"],
        );
        let options = ["task-clock", "--for", "1s", "--samples", "-f", "folded"];
        let stacks: String = perfscope(&dir, &[&attach[..], &options].concat()).exits(0);
        let is_hot = |line: &str| line.starts_with("request;parse;") && line.contains("churn");
        assert!(stacks.lines().any(is_hot), "{stacks}");
        perfscope(&dir, &[&attach[..], &["task-clok"]].concat()).is_refused("task-clock");

        let comes_to = |wanted: bool| {
            (0..600).any(|_| service.attach(&["--for", "50ms"]).samples.is_some() == wanted)
        };
        assert!(comes_to(false));
        let endless: Vec<&str> = [&attach[..], &["task-clock", "--for", "1h"]].concat();
        let mut client: Child = crate::command(dir.path(), &endless).spawn().unwrap();
        assert!(comes_to(true));
        client.kill().and_then(|()| client.wait()).unwrap();
        assert!(comes_to(false));
    }
}

#[test]
fn with_no_listener_both_say_what_to_set() {
    let (service, dir) = (Service::under(&["env"]).unwrap(), TempDir::new().unwrap());
    for command in ["attach", "top"] {
        perfscope(&dir, &[command, &service.pid]).is_refused("PERFSCOPE_LISTEN=on");
        perfscope(&dir, &[command, "4999999"]).is_refused("there is no process 4999999");
    }
}

#[test]
fn a_program_under_run_listens() {
    let service = Service::under(&[env!("CARGO_BIN_EXE_perfscope"), "run", "--"]).unwrap();
    assert!(service.attach(&[]).row(&["start-up"]).is_some());
    let wrapper: String = service.child.id().to_string();
    perfscope(&TempDir::new().unwrap(), &["attach", &wrapper]).is_refused(&service.pid);
}

#[test]
fn attach_reaches_into_a_container() {
    let container = "unshare --user --map-root-user --net --pid --fork env PERFSCOPE_LISTEN=on";
    let Some(service) = Service::under(&Vec::from_iter(container.split(' '))) else {
        return skip("`unshare` cannot make namespaces here");
    };
    assert!(service.attach(&[]).row(&["start-up"]).is_some());
}

/// A tmux server of the test's own, with one pane of 80 by 24.
struct Terminal(TempDir);

impl Terminal {
    fn tmux(&self, arguments: &[&str]) -> Option<String> {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.path().join("socket"));
        let output = tmux.args(arguments).output().ok()?;
        (output.status.success()).then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Types the keys, and waits for a screen that has all that is `wanted` and none of the `unwanted`.
    #[track_caller]
    fn expect(&self, keys: &[&str], wanted: &[&str], unwanted: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
        let mut screen = String::new();
        for _ in 0..600 {
            screen = self.tmux(&["capture-pane", "-p"]).unwrap();
            let has = |text: &&str| screen.contains(text);
            if wanted.iter().all(has) && !unwanted.iter().any(has) {
                return;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!("after {keys:?}:\n{screen}");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn top_works_in_a_terminal_of_80_columns() {
    let (service, terminal) = (Service::listening(), Terminal(TempDir::new().unwrap()));
    let command: &str = env!("CARGO_BIN_EXE_perfscope");
    let line = format!("'{command}' top {}; echo status $?; sleep 60", service.pid);
    if terminal
        .tmux(&["new-session", "-d", "-x", "80", "-y", "24", &line])
        .is_none()
    {
        return skip("tmux cannot be run");
    }
    let first = [
        "└─ parse",
        "▼CPU",
        "p99",
        "open",
        r"suspended id=42\u{1b}[2J",
        "q quit",
    ];
    terminal.expect(&[], &first, &[]);
    terminal.expect(&["f", "s"], &["\nparse", "▼CPU/call"], &["└─"]);
    terminal.expect(&["/", "PARS", "Enter"], &["\nparse"], &["stuck"]);
    terminal.expect(&["Escape"], &["stuck"], &[]);
    terminal.expect(&["Tab"], &["id=42"], &["calls/s"]);
    terminal.expect(
        &["p"],
        &["samples of task-clock", "churn"],
        &["sampling for"],
    );
    terminal.tmux(&["resize-window", "-x", "5", "-y", "2"]);
    terminal.expect(&["Tab"], &[], &["churn"]);
    terminal.tmux(&["resize-window", "-x", "120", "-y", "24"]);
    drop(service);
    terminal.expect(&[], &["has ended", "cancels/s"], &[]);
    terminal.expect(&["q"], &["status 0"], &["calls/s"]);
}
