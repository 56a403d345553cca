//! The program that the tests of `run` run: this test binary, told by a variable what to do.

use std::io::BufRead;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use perfscope::{counted, scope};

pub const PART: &str = "PERFSCOPE_TEST_PART";

/// A shell command that plays this part.
pub fn playing(part: &str) -> String {
    let binary = std::env::current_exe().unwrap();
    format!(
        "env {PART}={part} '{}' --exact running::program::play --ignored --nocapture -q",
        binary.display()
    )
}

fn work(calls: u32) {
    (0..calls).for_each(|_| drop(scope!("work")));
}

/// Valgrind refuses any change to it.
fn hard_descriptor_limit() -> libc::rlim_t {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_max
}

/// Uses this much of the thread's CPU time.
#[inline(never)]
fn burn(milliseconds: i64) {
    let now = || {
        // SAFETY: the structure holds only integers, and the pointer is valid for the call.
        let time = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
            time
        };
        time.tv_sec * 1000 + time.tv_nsec / 1_000_000
    };
    let end: i64 = now() + milliseconds;
    while now() < end {
        (0..10_000).for_each(|turn| _ = std::hint::black_box(turn));
    }
}

#[counted(name = "fib")]
fn fib(n: u32) -> u32 {
    if n < 2 { n } else { fib(n - 1) + fib(n - 2) }
}

fn descend(depth: u32, stalls: bool) -> std::pin::Pin<Box<dyn Future<Output = ()>>> {
    Box::pin(perfscope::scope_future!("descend", async move {
        match depth {
            0 if stalls => std::future::pending().await,
            0 => {}
            _ => descend(depth - 1, stalls).await,
        }
    }))
}

#[test]
#[ignore = "not a test, but the program that the tests run"]
fn play() {
    let Ok(part) = std::env::var(PART) else {
        return;
    };
    let (part, number) = part.split_once(':').unwrap_or((&part, "0"));
    let number: u32 = number.parse().unwrap();
    match part {
        "work" => work(number),
        "sleep" => {
            let _guard = scope!("sleep");
            std::thread::sleep(std::time::Duration::from_millis(number.into()));
        }
        "pool" => {
            let forgotten = scope!("forgotten");
            burn(30);
            drop(forgotten);
            perfscope::reset();
            let worker = std::thread::Builder::new()
                .name("worker".into())
                .spawn(|| burn(600));
            let inside = scope!("inside");
            burn(200);
            drop(inside);
            worker.unwrap().join().unwrap();
        }
        "fib" => assert!(fib(number) > 0),
        "cancel" => {
            // Of ten outermost calls, each of which makes two more, this many are cancelled.
            for call in 0..10 {
                let mut future = descend(2, call < number);
                let _ = (future.as_mut())
                    .poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
            }
        }
        "two-copies" => {
            work(1);
            // The first release, as another copy in this process, writes the name as it is given.
            let name = std::env::var("PERFSCOPE_OUTPUT").unwrap();
            let name = name.replace("%p", &std::process::id().to_string());
            std::fs::write(name, crate::profile(&[("work", 10, 0)]).to_string()).unwrap();
        }
        "fork" => {
            work(1);
            // SAFETY: the harness's other thread only waits, and holds no lock.
            if unsafe { libc::fork() } == 0 {
                work(10);
            } else {
                // SAFETY: a null status is allowed.
                unsafe { libc::wait(std::ptr::null_mut()) };
            }
        }
        "killed" => {
            work(100);
            // SAFETY: the call takes no pointer.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        "killed-later" => {
            work(100);
            // The command's directory gets a part with those calls, and then one with the rest.
            let address = std::path::PathBuf::from(std::env::var_os("PERFSCOPE_OUTPUT").unwrap());
            let await_part = |calls: u64| {
                let has_them = |file: std::fs::DirEntry| {
                    let part = perfscope::Profile::load(file.path()).ok();
                    file.file_name().to_string_lossy().ends_with(".json")
                        && part.is_some_and(|it| it.rows().any(|row| row.calls() == calls))
                };
                while !std::fs::read_dir(address.parent().unwrap())
                    .unwrap()
                    .flatten()
                    .any(has_them)
                {
                    std::thread::sleep(std::time::Duration::from_millis(10));
                }
            };
            // SAFETY: the call takes no pointer. It turns a hang into a failure.
            unsafe { libc::alarm(60) };
            await_part(100);
            work(900);
            await_part(1000);
            if number > 0 {
                // SAFETY: the call takes no pointer.
                unsafe { libc::raise(libc::SIGKILL) };
            }
        }
        "setuid" => {
            work(number);
            // SAFETY: the call takes no pointer.
            assert_eq!(unsafe { libc::setuid(65534) }, 0);
            work(1);
            // `std::process::exit` unmaps the main thread's signal stack, which that may still be on
            // for the signal by which the C library has every thread change its user.
            // SAFETY: the call takes no pointer.
            unsafe { libc::exit(0) };
        }
        "simulated-no-descriptors" => {
            work(1);
            let limit = libc::rlimit {
                rlim_cur: 64,
                rlim_max: hard_descriptor_limit(),
            };
            // SAFETY: the pointer is valid for the call.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
            let all = Vec::from_iter(std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()));
            drop(perfscope::process_scope("all"));
            drop(all);
            work(1);
        }
        "stop" => {
            println!("ready");
            // SAFETY: the call takes no pointer.
            unsafe { libc::raise(libc::SIGTSTP) };
            work(1);
        }
        "linger" => {
            work(number);
            println!("ready");
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        "serve" => {
            work(3);
            println!("ready");
            loop {
                std::thread::park();
            }
        }
        "count-signals" => count_signals(),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        _ if part.starts_with("simulated-") => super::simulating::play(&part[10..], number.into()),
        _ => panic!("no such part"),
    }
    std::process::exit(0);
}

/// Says when it gets SIGINT or SIGUSR1, and at the end of its input exits with the number of SIGINTs.
fn count_signals() {
    static INTERRUPTS: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handler(signal: i32) {
        INTERRUPTS.fetch_add((signal == libc::SIGINT).into(), SeqCst);
        let line = if signal == libc::SIGINT {
            b"int\n"
        } else {
            b"usr\n"
        };
        // SAFETY: the line has that length.
        unsafe { libc::write(1, line.as_ptr().cast(), line.len()) };
    }
    for signal in [libc::SIGINT, libc::SIGUSR1] {
        // SAFETY: the handler does only what is allowed in one.
        unsafe { libc::signal(signal, handler as extern "C" fn(_) as usize) };
    }
    work(1);
    println!("ready");
    std::io::stdin().lock().lines().for_each(drop);
    std::process::exit(INTERRUPTS.load(SeqCst) as i32);
}
