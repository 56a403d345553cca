//! A whole recording against a fake kernel, from the edges of regions to the profile.

mod hibernation;
mod memory;
mod refused;
mod stopped;

use std::cell::Cell;

use perfscope_profile::profile::Profile;

use super::store::Memory;
use super::{General, HotWay, OwnedRecorder, Recording, Route, Setup, Site, SoftwareEvents, Token};
use crate::config::Config;
use crate::sys::clock::Clock;
use crate::sys::kernel::fake::{self, FakeKernelGuard, Kernel, RegisterStyle};
use crate::sys::threads::FAKE_THREAD_ID;

type Hot = HotWay<SoftwareEvents, false>;

const US: u64 = 1_000;
const MS: u64 = 1_000_000;

fn kernel<T>(action: impl FnOnce(&mut Kernel) -> T) -> T {
    fake::with(action).unwrap()
}

#[track_caller]
fn assert_near(actual: Option<u64>, expected: u64, tolerance: u64) {
    assert!(
        actual.is_some_and(|actual| actual.abs_diff(expected) <= tolerance),
        "{actual:?} is not within {tolerance} of {expected}"
    );
}

#[track_caller]
fn assert_warns_once(profile: &Profile, words: &str) {
    let warnings = profile.warnings();
    let matching = warnings.iter().filter(|warning| warning.contains(words));
    assert_eq!(matching.count(), 1, "{words:?} in {warnings:?}");
}

/// A process that counts software events on a machine with no PMU.
struct Process {
    recording: &'static Recording,
    threads: Cell<u32>,
    _fake_kernel: FakeKernelGuard,
}

impl Process {
    fn new() -> Process {
        Process::with(Config::new(), Memory::default())
    }

    fn with(config: Config, memory: Memory) -> Process {
        let fake_kernel =
            FakeKernelGuard::install(fake::FakeHardware::new(RegisterStyle::X86, 1, Vec::new()));
        let (mut setup, _) =
            Setup::from_config(&config.events("task-clock,page-faults,context-switches"));
        setup.clock = Clock::fake();
        let mut recording = Recording::new(Box::leak(Box::new(setup)));
        recording.memory = memory;
        Process {
            recording: Box::leak(Box::new(recording)),
            threads: Cell::new(0),
            _fake_kernel: fake_kernel,
        }
    }

    /// The fake kernel has one thread, so these take turns.
    fn thread(&self) -> Thread {
        let mut recorder = OwnedRecorder::new(self.recording);
        self.threads.update(|threads| threads + 1);
        FAKE_THREAD_ID.set(Some(self.threads.get()));
        recorder.publish(None);
        FAKE_THREAD_ID.set(None);
        Thread(Some(recorder))
    }

    fn profile(&self) -> Profile {
        self.recording.profile()
    }
}

/// Ends when it is dropped.
struct Thread(Option<Box<OwnedRecorder>>);

impl Thread {
    fn recorder(&mut self) -> &mut OwnedRecorder {
        self.0.as_mut().unwrap()
    }

    /// Tries the hot path first, as a guard does.
    fn enter(&mut self, name: &str) -> Token {
        self.recorder().lend(|recorder| {
            let site: &Site =
                (recorder.find_site(name)).unwrap_or_else(|| recorder.make_site(name));
            let route = Route::Call(site);
            (recorder.enter::<Hot>(route, None, Token::NONE))
                .or_else(|| recorder.enter::<General>(route, None, Token::NONE))
                .unwrap_or(Token::NONE)
        })
    }

    fn exit(&mut self, token: Token) {
        self.recorder().lend(|recorder| {
            (recorder.exit::<Hot>(token, None)).or_else(|| recorder.exit::<General>(token, None))
        });
    }

    fn call(&mut self, name: &str, body: impl FnOnce(&mut Kernel)) {
        let token = self.enter(name);
        kernel(body);
        self.exit(token);
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.0.take().unwrap().retire();
    }
}
