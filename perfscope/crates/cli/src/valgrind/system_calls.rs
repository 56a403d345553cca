//! The two system calls that the command answers for a simulated program.
//!
//! Rust's standard library seeds `HashMap` by asking `getrandom` for 16 bytes with `GRND_INSECURE`.
//! That request gets the same bytes every time, so that the same keys collide and come out in the
//! same order. Any other request is the kernel's to answer. A seccomp filter does this, since that
//! reaches programs with no marks, no symbols and no dynamic loader.

pub(super) use platform::intercept;

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod platform {
    use std::fs::File;
    use std::io::{self, ErrorKind};
    use std::mem::{self, offset_of};
    use std::os::unix::fs::FileExt;
    use std::sync::{Once, mpsc};

    use libc::{seccomp_data, seccomp_notif, seccomp_notif_resp, sock_filter};
    use perfscope_profile::output::notice;

    const SEED: [u8; 16] = *b"perfscope's seed";

    /// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
    const ARCHITECTURE: u32 = match cfg!(target_arch = "x86_64") {
        true => 0xc000_003e,
        false => 0xc000_00b7,
    };

    const IO_URING: &str = "the program uses io_uring, and before version 3.23 Valgrind stops all \
        threads while one waits for that; if the run hangs, use a newer Valgrind, such as conda-forge's";

    /// Applies to the calling thread, and to every process that it starts from now on.
    pub(crate) fn intercept(warns_of_io_uring: bool) -> io::Result<()> {
        let (sender, listener) = mpsc::channel::<i32>();
        // The thread starts before the filter is installed, so that its own calls are not
        // intercepted.
        std::thread::Builder::new().spawn(move || listener.recv().map(answer))?;
        let mut filter: Vec<sock_filter> = filter(warns_of_io_uring);
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the program and its instructions are valid for the call.
        let listener = unsafe {
            let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused);
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &program,
            )
        };
        match listener {
            ..0 => Err(io::Error::last_os_error()),
            _ => sender.send(listener as i32).map_err(io::Error::other),
        }
    }

    fn filter(warns_of_io_uring: bool) -> Vec<sock_filter> {
        let number: usize = offset_of!(seccomp_data, nr);
        let argument = |index: usize| offset_of!(seccomp_data, args) + index * size_of::<u64>();
        let native: (usize, u32) = (offset_of!(seccomp_data, arch), ARCHITECTURE);
        let mut filter: Vec<sock_filter> = notify_if(&[
            native,
            (number, libc::SYS_getrandom as u32),
            (argument(1), SEED.len() as u32),
            (argument(2), libc::GRND_INSECURE),
        ]);
        if warns_of_io_uring {
            filter.extend(notify_if(&[
                native,
                (number, libc::SYS_io_uring_setup as u32),
            ]));
        }
        filter.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
        filter
    }

    /// Each test is an offset in `seccomp_data`, and the word that must be there.
    fn notify_if(tests: &[(usize, u32)]) -> Vec<sock_filter> {
        let mut code: Vec<sock_filter> = Vec::new();
        for (&(offset, value), later_tests) in tests.iter().zip((0..tests.len() as u8).rev()) {
            code.push(instruction(libc::BPF_LD | libc::BPF_ABS, offset as u32, 0));
            code.push(instruction(
                libc::BPF_JMP | libc::BPF_JEQ,
                value,
                2 * later_tests + 1,
            ));
        }
        code.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0));
        code
    }

    fn instruction(code: u32, operand: u32, skipped_if_false: u8) -> sock_filter {
        sock_filter {
            code: code as u16,
            jt: 0,
            jf: skipped_if_false,
            k: operand,
        }
    }

    fn answer(listener: i32) {
        let (of_io_uring, of_seeds) = (Once::new(), Once::new());
        loop {
            // SAFETY: it holds only integers, and the kernel wants them to be 0.
            let mut call: seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: the pointer is valid for the call.
            if unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } < 0 {
                match io::Error::last_os_error().kind() {
                    // The caller has been interrupted, and will ask again.
                    ErrorKind::Interrupted | ErrorKind::NotFound => continue,
                    _ => break,
                }
            }
            let mut response = seccomp_notif_resp {
                id: call.id,
                val: 0,
                error: 0,
                flags: libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            };
            if i64::from(call.data.nr) == libc::SYS_io_uring_setup {
                of_io_uring.call_once(|| notice(IO_URING));
            } else if let Err(cause) = write_seed(&call) {
                of_seeds.call_once(|| notice(&super::not_fixed(&cause)));
            } else {
                (response.val, response.flags) = (SEED.len() as i64, 0);
            }
            // SAFETY: the pointer is valid for the call.
            let send = |it: &seccomp_notif_resp| unsafe {
                libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, it)
            };
            // Before Linux 5.5 a call cannot be passed on, and it must not be left waiting.
            if send(&response) < 0 {
                (response.error, response.flags) = (-libc::ENOSYS, 0);
                send(&response);
            }
        }
        // SAFETY: the descriptor is this thread's own. Without it the calls fail, and do not wait.
        unsafe { libc::close(listener) };
    }

    /// Writing is safe even if a signal has interrupted the caller, which retries with the same
    /// buffer.
    fn write_seed(call: &seccomp_notif) -> io::Result<()> {
        let memory: String = format!("/proc/{}/mem", call.pid);
        (File::options().write(true).open(memory)?).write_all_at(&SEED, call.data.args[0])
    }
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
mod platform {
    pub(crate) fn intercept(_warns_of_io_uring: bool) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

pub(super) fn not_fixed(cause: &std::io::Error) -> String {
    format!(
        "the seeds of `HashMap` could not be fixed, so its counts vary from run to run: {cause}; \
         that takes Linux 5.5, and a sandbox that allows a seccomp listener"
    )
}
