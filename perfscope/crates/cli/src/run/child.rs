//! Runs a program so that, to the user and to other processes, the command seems to be that program.
//!
//! The signals of interest stay blocked and are taken with `sigwait`, so there are no handlers, and
//! the program inherits every disposition as the command found it.

pub(crate) use platform::*;

#[cfg(unix)]
mod platform {
    use std::io::{self, Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Command, ExitCode, ExitStatus};
    use std::time::Duration;
    use std::{mem, ptr, thread};

    use crate::run::inherited;
    use crate::run::spent::{Spent, Totals};
    use crate::run::start::{Started, now, start};
    use crate::run::watch::Tracer;

    /// These ask a program to end.
    const ENDINGS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];

    /// These mean whatever the program makes of them.
    const MESSAGES: [i32; 5] = [
        libc::SIGUSR1,
        libc::SIGUSR2,
        libc::SIGALRM,
        libc::SIGWINCH,
        libc::SIGTSTP,
    ];

    /// `timeout` signals its child and then the whole group. Within this time, that is one signal.
    const SAME_SIGNAL: Duration = Duration::from_millis(50);

    /// While it lives, signals do not end this process. Make it before any thread.
    pub(crate) struct Supervisor {
        mask_before: libc::sigset_t,
        ending: Option<i32>,
        /// If there is a tracer, it sees each status from `waitpid` first.
        pub(crate) tracer: Option<Tracer>,
        /// The latest program, and how long it ran.
        latest: Option<(Started, Duration)>,
        /// The part of the children's usage that is not that program's.
        unrelated: Totals,
    }

    impl Supervisor {
        pub(crate) fn new() -> Supervisor {
            let mut mask_before: libc::sigset_t = set_of([]);
            extern "C" fn do_nothing(_signal: i32) {}
            // SAFETY: the pointers are valid for the calls, and the handler is empty.
            unsafe {
                libc::pthread_sigmask(libc::SIG_BLOCK, &awaited(), &mut mask_before);
                // If it were ignored, the program's status would be discarded. Some systems also
                // discard the signal itself while it has no handler.
                libc::signal(libc::SIGCHLD, do_nothing as extern "C" fn(_) as usize);
                // Orphans become this process's children, so it can tell when all have ended.
                #[cfg(target_os = "linux")]
                libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
            }
            Supervisor {
                mask_before,
                ending: None,
                tracer: None,
                latest: None,
                unrelated: Totals::default(),
            }
        }

        /// Runs the program to its end, and passes on the signals that it does not get by itself.
        /// `first` gets its id before its `exec`.
        pub(crate) fn run(
            &mut self,
            mut command: Command,
            first: Option<impl FnOnce(u32)>,
        ) -> io::Result<ExitStatus> {
            let mask: libc::sigset_t = self.mask_before;
            let prepare = move || {
                // SAFETY: the set is initialised, no call takes another pointer, and `exec` is next.
                unsafe {
                    inherited::restore();
                    // SIGKILL cannot be passed on in any other way.
                    #[cfg(target_os = "linux")]
                    libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                    libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
                }
                Ok(())
            };
            // SAFETY: `prepare` makes only calls that are allowed between `fork` and `exec`.
            unsafe { command.pre_exec(prepare) };
            let earlier: Totals = Totals::now(true);
            let started: Started = start(command, first)?;
            // The witness starts after the program, so that any signal to the group that it sees
            // has reached the program too.
            let mut witness: Option<Witness> = Witness::start();
            let status: ExitStatus = self.wait_for_end(started.id as libc::pid_t, &mut witness);
            let (elapsed, with_witness_alive) =
                (now().saturating_sub(started.time), Totals::now(true));
            drop(witness);
            let of_witness: Totals = Totals::now(true).minus(with_witness_alive);
            self.unrelated = earlier.plus(started.before_exec).plus(of_witness);
            self.latest = Some((started, elapsed));
            Ok(status)
        }

        /// What the latest program has cost, with those of its processes that have ended.
        pub(crate) fn spent(&self) -> Spent {
            self.latest
                .as_ref()
                .map_or_else(Spent::default, |(started, elapsed)| Spent {
                    program: started.id,
                    elapsed: *elapsed,
                    usage: Totals::now(true).minus(self.unrelated).usage(),
                })
        }

        /// As [`reap`], without the stops that only a tracer sees.
        fn next_change(&mut self, also: i32) -> Option<(libc::pid_t, i32)> {
            loop {
                let (id, status): (libc::pid_t, i32) = reap(also)?;
                let Some(tracer) = self.tracer.as_mut().filter(|_| id != 0) else {
                    return Some((id, status));
                };
                if let Some(status) = tracer.handle(id as u32, status) {
                    return Some((id, status));
                }
            }
        }

        fn wait_for_end(
            &mut self,
            program: libc::pid_t,
            witness: &mut Option<Witness>,
        ) -> ExitStatus {
            loop {
                let signal: i32 = wait_for(&awaited());
                if signal == libc::SIGCHLD {
                    let mut is_held: bool = false;
                    while let Some((id, status)) =
                        self.next_change(libc::WUNTRACED | libc::WCONTINUED)
                    {
                        let change = ExitStatus::from_raw(status);
                        match (id, change.stopped_signal()) {
                            (0, _) => break,
                            (_, Some(stop)) if id == program => is_held = stop_as(stop),
                            (_, Some(_)) => {}
                            _ if change.continued() => is_held &= id != program,
                            _ if id == program => return change,
                            _ => drop(witness.take_if(|it| it.id == id).map(Witness::forget)),
                        }
                    }
                    // This process was continued alone, and not with its group as by `fg`.
                    if is_held {
                        for id in witness.iter().map(|it| it.id).chain([program]) {
                            // SAFETY: the id is that of a child which has not been reaped.
                            unsafe { libc::kill(id, libc::SIGCONT) };
                        }
                    }
                    continue;
                }
                self.note(signal);
                thread::sleep(SAME_SIGNAL);
                let was_for_group: bool = witness.as_mut().is_some_and(|it| it.has_seen(signal));
                // SAFETY: no call takes a pointer, and the program has not been reaped, so its id
                // is still its own.
                unsafe {
                    if was_for_group {
                        take(signal);
                    }
                    if !was_for_group || libc::getpgid(program) != libc::getpgrp() {
                        libc::kill(program, signal);
                    }
                }
            }
        }

        /// The signal by which this process has been asked to end, if any.
        pub(crate) fn ending(&mut self) -> Option<i32> {
            for signal in ENDINGS.into_iter().filter(|&signal| take(signal)) {
                self.note(signal);
            }
            self.ending
        }

        /// The processes that have outlived their parents. Only Linux can tell, and it gives `None`
        /// if there are some that it cannot list.
        pub(crate) fn orphans(&mut self) -> Option<Vec<u32>> {
            if !std::iter::from_fn(|| self.next_change(0)).any(|(ended, _)| ended == 0) {
                return Some(Vec::new());
            }
            let list: String = std::fs::read_to_string("/proc/thread-self/children").ok()?;
            let ids: Vec<u32> = list.split_whitespace().flat_map(str::parse).collect();
            (!ids.is_empty()).then_some(ids)
        }

        fn note(&mut self, signal: i32) {
            // Under `nohup`, a hang-up asks for nothing.
            if ENDINGS.contains(&signal) && !inherited::is_ignored(signal) {
                self.ending = Some(signal);
            }
        }
    }

    impl Drop for Supervisor {
        /// Signals that were meant for the program are dropped. Later ones end this process.
        fn drop(&mut self) {
            for signal in ENDINGS.into_iter().chain(MESSAGES) {
                take(signal);
            }
            // SAFETY: the set is initialised.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, ptr::null_mut()) };
        }
    }

    /// An idle process in the command's process group, which gets whatever the whole group gets.
    ///
    /// Ctrl-C and `kill -- -GROUP` reach the program directly. To pass them on as well would deliver
    /// them twice, and many programs take a second signal as an order to stop without cleaning up.
    /// The kernel does not say whether a signal was sent to a process or to its group.
    struct Witness {
        /// 0 once it has been reaped.
        id: libc::pid_t,
        line: UnixStream,
    }

    impl Witness {
        fn start() -> Option<Witness> {
            let (line, theirs) = UnixStream::pair().ok()?;
            // SAFETY: the child makes only calls that are allowed after `fork`, and never returns.
            unsafe {
                match libc::fork() {
                    -1 => None,
                    0 => {
                        libc::close(line.as_raw_fd());
                        // Or `killall perfscope` would look like a signal to the group.
                        #[cfg(target_os = "linux")]
                        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
                        let mut signal: [u8; 1] = [0];
                        while (&theirs).read_exact(&mut signal).is_ok() {
                            let _ = (&theirs).write_all(&[take(signal[0].into()).into()]);
                        }
                        libc::_exit(0)
                    }
                    id => Some(Witness { id, line }),
                }
            }
        }

        fn has_seen(&mut self, signal: i32) -> bool {
            let mut answer: [u8; 1] = [0];
            self.line.write_all(&[signal as u8]).is_ok()
                && self.line.read_exact(&mut answer).is_ok()
                && answer == [1]
        }

        fn forget(mut self) {
            self.id = 0;
        }
    }

    impl Drop for Witness {
        fn drop(&mut self) {
            if self.id != 0 {
                // SAFETY: the id is that of a child which has not been reaped.
                unsafe {
                    libc::kill(self.id, libc::SIGKILL);
                    libc::waitpid(self.id, ptr::null_mut(), 0);
                }
            }
        }
    }

    /// Stops this process as the program was stopped, since a shell watches only its own child.
    /// Returns whether it did, once it has been continued.
    fn stop_as(signal: i32) -> bool {
        // Away from a terminal, SIGSTOP is from a tool that will continue the program alone.
        if signal == libc::SIGSTOP && !is_in_foreground() {
            return false;
        }
        let mut mask: libc::sigset_t = set_of([]);
        // SAFETY: the pointers are valid for the calls, and the action is put back as it was.
        unsafe {
            let action: libc::sighandler_t = libc::signal(signal, libc::SIG_DFL);
            // While it is blocked, it merges with one that the whole group was sent.
            libc::raise(signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), &mut mask);
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
            libc::signal(signal, action);
        }
        true
    }

    fn is_in_foreground() -> bool {
        std::fs::File::open("/dev/tty").is_ok_and(|terminal| {
            // SAFETY: the calls take no pointer.
            unsafe { libc::tcgetpgrp(terminal.as_raw_fd()) == libc::getpgrp() }
        })
    }

    fn awaited() -> libc::sigset_t {
        set_of(ENDINGS.into_iter().chain(MESSAGES).chain([libc::SIGCHLD]))
    }

    fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
        // SAFETY: a signal set holds only integers, and the pointer is valid for the calls.
        unsafe {
            let mut set: libc::sigset_t = mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            set
        }
    }

    fn wait_for(signals: &libc::sigset_t) -> i32 {
        let mut signal: i32 = 0;
        // SAFETY: both pointers are valid for the call.
        while unsafe { libc::sigwait(signals, &mut signal) } != 0 {}
        signal
    }

    /// Whether a blocked signal was pending. It is so no longer.
    fn take(signal: i32) -> bool {
        let mut pending: libc::sigset_t = set_of([]);
        // SAFETY: the pointer is valid for the calls.
        let is_pending: bool = unsafe {
            libc::sigpending(&mut pending);
            libc::sigismember(&pending, signal) == 1
        };
        is_pending && wait_for(&set_of([signal])) == signal
    }

    /// The id and status of a child that has ended, or the id 0 if all are running. `None` if there
    /// are no children. `also` has `waitpid`'s flags for other changes than an end.
    fn reap(also: i32) -> Option<(libc::pid_t, i32)> {
        let mut status: i32 = 0;
        // SAFETY: the pointer is valid for the call.
        let ended: libc::pid_t = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | also) };
        (ended >= 0).then_some((ended, status))
    }

    pub(crate) fn is_running(id: u32) -> bool {
        let exists = |id: i32| {
            // SAFETY: the call takes no pointer, and signal 0 is never sent.
            let may_be_signalled: bool = unsafe { libc::kill(id, 0) } == 0;
            may_be_signalled || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM)
        };
        i32::try_from(id).is_ok_and(|id| id > 0 && exists(id))
    }

    /// Standard input as a file of its own, which shares its position.
    pub(crate) fn standard_input() -> Option<std::fs::File> {
        use std::os::fd::AsFd;
        Some(io::stdin().as_fd().try_clone_to_owned().ok()?.into())
    }

    pub(crate) fn killed_by(signal: i32) -> ExitStatus {
        ExitStatus::from_raw(signal)
    }

    /// Ends this process as the program ended. A shell stops a script only if Ctrl-C killed its
    /// child, so a status of 130 would not do.
    pub(crate) fn end_as(status: ExitStatus) -> ExitCode {
        let Some(signal) = status.signal() else {
            return ExitCode::from(status.code().unwrap_or(1) as u8);
        };
        // SAFETY: a limit holds only integers, and the pointers are valid for the calls.
        unsafe {
            // This process's core dump would replace the program's.
            libc::setrlimit(libc::RLIMIT_CORE, &mem::zeroed());
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
            libc::signal(signal, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), ptr::null_mut());
            libc::raise(signal);
        }
        // The first process of a container outlives its own signal.
        ExitCode::from(128 + signal as u8)
    }
}

#[cfg(not(unix))]
mod platform {
    use std::process::{Command, ExitCode, ExitStatus};

    pub(crate) struct Supervisor {
        pub(crate) tracer: Option<crate::run::watch::Tracer>,
    }

    impl Supervisor {
        pub(crate) fn new() -> Supervisor {
            Supervisor { tracer: None }
        }

        pub(crate) fn run(
            &mut self,
            mut command: Command,
            _first: Option<impl FnOnce(u32)>,
        ) -> std::io::Result<ExitStatus> {
            command.status()
        }

        pub(crate) fn spent(&self) -> crate::run::spent::Spent {
            Default::default()
        }

        pub(crate) fn ending(&mut self) -> Option<i32> {
            None
        }

        pub(crate) fn orphans(&self) -> Option<Vec<u32>> {
            Some(Vec::new())
        }
    }

    pub(crate) fn is_running(_id: u32) -> bool {
        false
    }

    pub(crate) fn standard_input() -> Option<std::fs::File> {
        None
    }

    pub(crate) fn killed_by(_signal: i32) -> ExitStatus {
        ExitStatus::default()
    }

    /// A status has 32 bits here, which an `ExitCode` cannot hold.
    pub(crate) fn end_as(status: ExitStatus) -> ExitCode {
        std::process::exit(status.code().unwrap_or(1))
    }
}
