//! A program with no marks, which the tests build as `cargo build --release` would, with line tables.

use std::ffi::{CString, c_char, c_int, c_void};
use std::hint::black_box;
use std::time::{Duration, Instant};

unsafe extern "C" {
    fn qsort(start: *mut u64, count: usize, size: usize, order: extern "C" fn(&u64, &u64) -> c_int);
    fn poll(entries: *mut c_void, count: usize, milliseconds: c_int) -> c_int;
    fn epoll_create1(flags: c_int) -> c_int;
    fn epoll_wait(set: c_int, events: *mut [u64; 2], count: c_int, milliseconds: c_int) -> c_int;
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn(u64) -> u64>;
    fn dlclose(library: *mut c_void) -> c_int;
}

/// Each use has another factor, or the compiler would merge them.
macro_rules! churn {
    ($turns:expr, $factor:literal) => {{
        let mut state: u64 = 1;
        for turn in 0..black_box($turns) {
            state = (state ^ state >> 7).wrapping_mul($factor) ^ turn;
        }
        black_box(state)
    }};
}

#[inline(never)]
fn shared(turns: u64) -> u64 {
    churn!(turns, 31_013)
}

#[inline(never)]
fn light(turns: u64) -> u64 {
    black_box(shared(turns))
}

#[inline(never)]
fn heavy(turns: u64) -> u64 {
    black_box(shared(3 * turns))
}

#[inline(never)]
fn first_half(turns: u64) -> u64 {
    churn!(turns, 41_017)
}

#[inline(never)]
fn second_half(turns: u64) -> u64 {
    churn!(turns, 51_031)
}

#[inline(never)]
fn sort_in_libc(count: u64) {
    extern "C" fn order(a: &u64, b: &u64) -> c_int {
        a.cmp(b) as c_int
    }
    let scrambled = (0..count).map(|it| it.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let mut numbers: Vec<u64> = scrambled.collect();
    unsafe { qsort(numbers.as_mut_ptr(), numbers.len(), 8, order) };
}

#[inline(never)]
fn descend(depth: u32, turns: u64) -> u64 {
    let room = black_box([depth; 8]);
    match depth {
        0 => shared(turns),
        _ => descend(depth - 1, turns) ^ u64::from(black_box(&room)[1]),
    }
}

struct Json;
struct Xml;

impl Json {
    #[inline(always)]
    fn parse(turns: u64) -> u64 {
        let mut state: u64 = 1;
        for turn in 0..turns {
            state = (state ^ state >> 7) * 61_031 ^ turn;
        }
        black_box(state)
    }
}

impl Xml {
    #[inline(always)]
    fn parse(turns: u64) -> u64 {
        let mut state: u64 = 1;
        for turn in 0..turns {
            state = (state ^ state >> 7) * 71_039 ^ turn;
        }
        black_box(state)
    }
}

/// How many turns take a millisecond.
fn speed() -> u64 {
    let time = |_| {
        let start = Instant::now();
        churn!(100_000_u64, 81_041);
        start.elapsed()
    };
    (100_000.0 / (0..5).map(time).min().unwrap().as_secs_f64() / 1000.0) as u64
}

/// Works and waits by turns, with a child that ends meanwhile, and fails if a wait is interrupted.
fn wait_often(millisecond: u64) {
    extern "C" fn never(_: c_int) {
        std::process::abort();
    }
    const SIGPROF: c_int = 27;
    const SIGURG: c_int = 23;
    unsafe {
        (signal(SIGPROF, never), signal(SIGURG, never));
        for _ in 0..200 {
            shared(millisecond * 2);
            assert_eq!(poll(std::ptr::null_mut(), 0, 1), 0);
        }
        if cfg!(target_arch = "x86_64") {
            let mut child = std::process::Command::new("sleep")
                .arg("0.05")
                .spawn()
                .unwrap();
            assert_eq!(epoll_wait(epoll_create1(0), &mut [0; 2], 1, 300), 0);
            child.wait().unwrap();
        }
    }
}

/// Loads each plug-in in turn for 30 ms, and at the end deletes them.
fn swap_plugins(millisecond: u64) {
    let files: [&str; 2] = ["./a.so", "./b.so"];
    for file in files.repeat(8) {
        unsafe {
            let library = dlopen(CString::new(file).unwrap().as_ptr(), 2);
            dlsym(library, c"enter".as_ptr()).unwrap()(30 * millisecond);
            dlclose(library);
        }
    }
    files
        .iter()
        .for_each(|it| std::fs::remove_file(it).unwrap());
}

fn main() {
    let words: Vec<String> = std::env::args().collect();
    let number: u64 = words[2].parse().unwrap();
    let millisecond: u64 = speed();
    match &*words[1] {
        "callers" => {
            let pool = std::thread::spawn(move || (0..50).map(|_| heavy(4 * millisecond)).max());
            (0..50).for_each(|_| _ = light(4 * millisecond * number));
            pool.join().unwrap();
            sort_in_libc(1_500_000);
        }
        "brief-threads" => {
            let half: u64 = millisecond * number / 2000;
            for _ in 0..1000 {
                let work = move || first_half(half) ^ second_half(half);
                std::thread::spawn(work).join().unwrap();
            }
        }
        "recursion" => _ = descend(number as u32, 200 * millisecond),
        "inlined" => {
            _ = (
                Json::parse(100 * millisecond),
                Xml::parse(300 * millisecond),
            )
        }
        "waits" => wait_often(millisecond),
        "plug-ins" => swap_plugins(millisecond),
        "faults" => {
            // Huge pages would take several in one fault.
            let blocks = (0..number).map(|_| black_box(vec![1_u8; 1 << 20]));
            black_box(Vec::from_iter(blocks));
            std::thread::sleep(Duration::from_millis(50));
        }
        _ => panic!("no such part"),
    }
}
