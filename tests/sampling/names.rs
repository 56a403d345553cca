//! Addresses get their right names, or none.

use std::ffi::{CString, c_void};
use std::process::Command;

use perfscope::{Profile, scope};

use crate::stacks::*;
use crate::support::*;
use crate::{require_sampling, tools};

const SOURCE: &str = include_str!("library.c");
const FRAME_POINTERS: [&str; 2] = ["-fno-omit-frame-pointer", "-momit-leaf-frame-pointer"];
const PAGES: u64 = 500;

macro_rules! require_tools {
    () => {
        require_sampling!();
        if tools::find(&["cc"])
            .and(tools::find(&["objcopy"]))
            .is_none()
        {
            return;
        }
    };
}

fn run(program: &str, arguments: &[&str]) {
    assert!(
        Command::new(program)
            .args(arguments)
            .status()
            .unwrap()
            .success()
    );
}

/// Builds `file`, in which the function that faults is named `writer`.
fn build(file: &str, writer: &str, options: &[&str]) {
    std::fs::write("library.c", SOURCE).unwrap();
    let name: String = format!("-DWRITER={writer}");
    let usual = [
        "-O1",
        "-g",
        "-shared",
        "-fPIC",
        "-Wl,--build-id",
        "library.c",
    ];
    run("cc", &[&usual[..], &[&name, "-o", file], options].concat());
}

struct Library(*mut c_void);

impl Library {
    fn open(file: &str) -> Library {
        let path = CString::new(format!("./{file}")).unwrap();
        // SAFETY: the path is a C string, and the library has no constructor.
        let handle: *mut c_void = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null());
        Library(handle)
    }

    /// Has `function` make [`PAGES`] faults in a region.
    fn call(&self, function: &str, region: &str) {
        let (name, pages) = (CString::new(function).unwrap(), Pages::new(PAGES as usize));
        // SAFETY: the library's functions have this signature, and write only to the pages.
        unsafe {
            let found: extern "C" fn(*mut u8, i64, i64) -> i32 =
                std::mem::transmute(libc::dlsym(self.0, name.as_ptr()));
            let page_size: i64 = libc::sysconf(libc::_SC_PAGESIZE);
            found(pages.start(), 0, page_size);
            let _region = perfscope::scope_named(region);
            found(pages.start(), PAGES as i64, page_size);
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: nothing of the library is in use.
        unsafe { libc::dlclose(self.0) };
    }
}

/// The profile of a call into `lib.so`.
fn profile_of(function: &str) -> Profile {
    let library = Library::open("lib.so");
    library.call(function, "work");
    totals()
}

fn has_only_addresses(stacks: &Stacks) -> bool {
    let is_address = |frame: &String| frame.starts_with("lib.so+0x");
    stacks.weight(&[]) == PAGES
        && (stacks.0.iter()).all(|(it, _)| it.last().is_some_and(is_address))
}

#[test]
fn a_shared_library_with_frame_pointers_gives_whole_chains_inlined_frames_and_lines() {
    require_tools!();
    sampling(FAULTS).ordinary_user().check(|_| {
        // The library is loaded after sampling has begun.
        drop(scope!("start"));
        build("lib.so", "writer", &FRAME_POINTERS);
        let profile: Profile = profile_of("outer");
        let stacks = Stacks::of(&profile);
        let [(frames, PAGES)] = &stacks.0[..] else {
            panic!("{stacks:?}");
        };
        // gcc on arm64 does not say in its tables where a frame is, so the chain ends sooner.
        let expected: &[&str] = match cfg!(target_arch = "x86_64") {
            true => &[
                "sampling::names::Library::call",
                "outer",
                "middle",
                "writer",
                "poke",
            ],
            false => &["middle", "writer", "poke"],
        };
        assert_eq!(frames[frames.len() - expected.len()..], *expected);

        let line: usize = SOURCE
            .lines()
            .position(|it| it.contains("faulting line"))
            .unwrap()
            + 1;
        let table: String = prose(&report(&profile, &[]));
        let (_, rest) = table.split_once("writer 500 100% █████ ").expect(&table);
        let place: &str = rest.split_once(" poke (inlined) 500").expect(&table).0;
        assert!(place.ends_with(&format!("/library.c:{line}")), "{table}");
    });
}

#[test]
fn without_frame_pointers_no_false_frame_is_shown() {
    require_tools!();
    sampling(FAULTS).check(|_| {
        build(
            "lib.so",
            "writer",
            &["-fomit-frame-pointer", "-DMISLEADING"],
        );
        let folded: String = report(&profile_of("outer"), &["--samples"]);
        assert!(
            folded.starts_with("work;[callers unknown];middle;writer;poke 500\n"),
            "{folded}"
        );

        if cfg!(target_arch = "x86_64") {
            perfscope::reset();
            let folded: String = report(
                &profile_of("misleading"),
                &["--samples", "--filter", "work"],
            );
            assert!(
                folded.ends_with(";misleading 500\n") && !folded.contains("decoy"),
                "{folded}"
            );
            // The kernel was misled: the library saved its chain of two.
            let saved: String = std::fs::read_to_string("saved.json").unwrap();
            let saved: serde_json::Value = serde_json::from_str(&saved).unwrap();
            let mut stacks = saved["samples"]["stacks"].as_array().unwrap().iter();
            assert!(stacks.find(|it| it["path"][0] == "work").unwrap()["locations"][1].is_u64());
        }
    });
}

#[test]
fn a_file_that_is_not_the_one_that_ran_gives_addresses_and_a_message() {
    require_tools!();
    for case in ["rebuilt", "missing", "no build id", "not ELF", "pipe"] {
        sampling(FAULTS).case(case).check(|case| {
            let options: &[&str] = match case {
                "no build id" => &["-Wl,--build-id=none"],
                _ => &[],
            };
            build("lib.so", "writer", options);
            let profile: Profile = profile_of("outer");
            assert_eq!(Stacks::of(&profile).weight(&["writer"]), PAGES);

            std::fs::rename("lib.so", "kept.so").unwrap();
            match case {
                "missing" => {}
                "not ELF" => std::fs::write("lib.so", "text").unwrap(),
                "pipe" => run("mkfifo", &["lib.so"]),
                _ => build("lib.so", "impostor", options),
            }
            let words: &str = match case {
                "rebuilt" => "has been rebuilt or replaced",
                "no build id" => "has changed since the run",
                _ => "cannot be read",
            };
            assert!(has_only_addresses(&Stacks::of(&profile)));
            let table: String = prose(&report(&profile, &[]));
            assert!(
                table.contains("shown as addresses") && table.contains(words),
                "{table}"
            );

            // A profile that was saved meanwhile can still be named, and loses the message.
            std::fs::write("later.json", report(&profile, &["-f", "json"])).unwrap();
            let table: String = prose(&report_file("later.json", &["--symbols", "kept.so"]));
            assert!(
                table.contains(" writer 500 ") && !table.contains("shown as"),
                "{table}"
            );
            assert!(!perfscope(&["report", "later.json", "--symbols", "lib.so"]));
        });
    }
}

#[test]
fn a_stripped_file_gives_addresses_until_its_debug_file_is_found() {
    require_tools!();
    sampling(FAULTS).check(|_| {
        build("whole.so", "writer", &[]);
        run("objcopy", &["--only-keep-debug", "whole.so", "lib.debug"]);
        run(
            "objcopy",
            &[
                "--strip-all",
                "--add-gnu-debuglink=lib.debug",
                "whole.so",
                "lib.so",
            ],
        );
        let profile: Profile = profile_of("outer");
        assert_eq!(
            Stacks::of(&profile).weight(&["middle", "writer", "poke"]),
            PAGES
        );

        std::fs::remove_file("lib.debug").unwrap();
        assert!(has_only_addresses(&Stacks::of(&profile)));
        let table: String = prose(&report(&profile, &[]));
        assert!(table.contains("it has no symbols for them"), "{table}");
    });
}

#[test]
fn a_library_that_takes_anothers_place_does_not_get_its_samples() {
    require_tools!();
    sampling(FAULTS).check(|_| {
        build("a.so", "in_a", &[]);
        build("b.so", "in_b", &[]);
        for turn in 0..10 {
            for (file, region) in [("a.so", "first"), ("b.so", "second")] {
                let library = Library::open(file);
                library.call("outer", region);
                if turn == 5 {
                    drop(totals());
                }
            }
        }
        let stacks = Stacks::of(&totals());
        for (region, function) in [("first", "in_a"), ("second", "in_b")] {
            assert_eq!(stacks.weight(&[region, function]), 10 * PAGES, "{stacks:?}");
            assert_eq!(
                stacks.weight(&[region, function]),
                stacks.weight(&[function])
            );
        }
    });
}

#[test]
fn past_the_limit_on_memory_new_chains_lose_their_callers_and_no_sample_is_dropped() {
    require_tools!();
    sampling(FAULTS).check(|_| {
        build("lib.so", "writer", &FRAME_POINTERS);
        let library = Library::open("lib.so");
        // Each chain takes over 1 KiB, and a ring holds only two calls' samples, so some may be lost.
        let is_full =
            |profile: &Profile| profile.warnings().concat().contains("lack their callers");
        let mut rounds = (0..100).map(|_| {
            for _ in 0..20 {
                library.call("wander", "work");
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            totals()
        });
        let full: Profile = rounds.find(is_full).unwrap();
        let later: Profile = rounds.next().unwrap();
        let size = |profile: &Profile| profile.render(perfscope::Format::Json).len();
        assert!(size(&later) < size(&full) + 10_000);
        assert!(!later.warnings().concat().contains("left out"));
    });
}
