//! The program that the tests run: this test binary, told by a variable what to do.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use perfscope::scope;
use tokio::signal::unix::{SignalKind, signal};

use crate::support;

pub const STEPS: &str = "PERFSCOPE_TEST_STEPS";

/// The system's allocator behind one lock, as simple allocators are.
struct Locked;

#[global_allocator]
static ALLOCATOR: Locked = Locked;
static IS_LOCKED: AtomicBool = AtomicBool::new(false);
static RAISES_IN_ALLOCATOR: AtomicBool = AtomicBool::new(false);

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Locked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        while IS_LOCKED.swap(true, SeqCst) {
            std::thread::sleep(Duration::from_micros(50));
        }
        // SAFETY: the caller's contract is the same, and `raise` takes only an integer.
        unsafe {
            if RAISES_IN_ALLOCATOR.swap(false, SeqCst) {
                libc::raise(libc::SIGTERM);
            }
            let block = System.alloc(layout);
            IS_LOCKED.store(false, SeqCst);
            block
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub fn play(steps: &str) -> ExitCode {
    let mut open = Vec::new();
    let mut await_signal: Box<dyn FnMut()> = Box::new(|| ());
    for step in steps.split(' ') {
        match step {
            "plain" => {}
            "ordinary" => support::become_ordinary_user(),
            "refused" => support::refuse_call(libc::SYS_perf_event_open, libc::EPERM),
            "open" => open.push(scope!("main")),
            "work" => (0..3).for_each(|_| drop(scope!("work"))),
            "calls" => (0..300_000).for_each(|_| drop(scope!("work"))),
            "ready" => println!("ready"),
            "tokio" | "signal-hook" | "ctrlc" | "sigaction" => await_signal = handle_with(step),
            "await-signal" => await_signal(),
            "await-line" => drop(std::io::stdin().read_line(&mut String::new())),
            "sleep" => std::thread::sleep(Duration::from_secs(600)),
            "spin" => forever(|| black_box(())),
            "regions" => forever(|| drop(scope!("busy"))),
            "malloc" => churn_heap(),
            "copy" => {
                let (from, mut to) = (vec![1_u8; 8 << 20], vec![0; 8 << 20]);
                forever(|| black_box(&mut to).copy_from_slice(black_box(&from)));
            }
            "raise-in-allocator" => {
                RAISES_IN_ALLOCATOR.store(true, SeqCst);
                drop(black_box(Box::new(0)));
            }
            "die-by-default" => {
                signal_hook::low_level::emulate_default_handler(libc::SIGTERM).unwrap()
            }
            // SAFETY: the process has one thread.
            "daemon" => assert_eq!(unsafe { libc::daemon(1, 1) }, 0),
            // SAFETY: as above.
            "fork-and-exit" => match unsafe { libc::fork() } {
                0 => {}
                _ => std::process::exit(0),
            },
            "raise-with-handler-put-back" => {
                // SAFETY: the handler is the one that was there.
                unsafe {
                    libc::signal(libc::SIGTERM, libc::signal(libc::SIGTERM, libc::SIG_IGN));
                    libc::raise(libc::SIGTERM);
                    libc::_exit(3);
                }
            }
            // SAFETY: the calls take only integers.
            "kill-itself" => unsafe {
                libc::kill(libc::getpid(), libc::SIGTERM);
                libc::_exit(3);
            },
            "fork-with-the-allocator-locked" => {
                let mut status = 0;
                IS_LOCKED.store(true, SeqCst);
                // SAFETY: the process has one thread, and the pointer is valid for the call.
                unsafe {
                    if libc::fork() == 0 {
                        libc::alarm(20);
                        libc::exit(0);
                    }
                    IS_LOCKED.store(false, SeqCst);
                    libc::wait(&mut status);
                }
                assert_eq!(status, 0);
            }
            "limit-memory" => support::limit_memory("address space", 4 << 20),
            "allocate" => drop(black_box(vec![1_u8; 2 << 20])),
            "exit" => std::process::exit(3),
            "exit-on-a-thread" => std::thread::spawn(|| std::process::exit(5)).join().unwrap(),
            "panic" => panic!("on purpose"),
            _ => unreachable!("no step {step}"),
        }
    }
    ExitCode::from(4)
}

fn forever(mut work: impl FnMut()) {
    loop {
        work();
    }
}

/// Spends nearly all of its time in the C library's allocator, on blocks too large for its cache.
fn churn_heap() {
    let (mut blocks, mut turn) = ([std::ptr::null_mut(); 64], 0_usize);
    forever(|| {
        turn = turn.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        let block = &mut blocks[(turn >> 16) % 64];
        // SAFETY: each block is null, or was allocated here and is freed once.
        unsafe {
            libc::free(*block);
            *block = black_box(libc::calloc(1, 1100 + (turn >> 24) % 8000));
        }
    });
}

/// Handles SIGTERM, and gives a function that waits for it.
fn handle_with(library: &str) -> Box<dyn FnMut()> {
    static HAS_COME: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: i32) {
        HAS_COME.store(true, SeqCst);
    }
    let flag = Arc::new(AtomicBool::new(false));
    match library {
        "tokio" => {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap();
            let mut signals = runtime.block_on(async { signal(SignalKind::terminate()).unwrap() });
            return Box::new(move || runtime.block_on(signals.recv()).unwrap());
        }
        "signal-hook" => _ = signal_hook::flag::register(libc::SIGTERM, Arc::clone(&flag)).unwrap(),
        "ctrlc" => ctrlc::set_handler(|| note(0)).unwrap(),
        // SAFETY: the handler touches only an atomic.
        _ => unsafe { _ = libc::signal(libc::SIGTERM, note as extern "C" fn(i32) as usize) },
    }
    Box::new(move || {
        while !flag.load(SeqCst) && !HAS_COME.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(1));
        }
    })
}
