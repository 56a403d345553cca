//! Facts about this process, and a hook on its end.

pub use platform::*;

/// False on WebAssembly with no system, where asking for the time or a process's id panics.
pub const HAS_SYSTEM: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

/// The process's id, or 0 where there is none.
pub fn id() -> u32 {
    if HAS_SYSTEM { std::process::id() } else { 0 }
}

/// False once Linux says that the process has ended, whether or not it has been reaped.
pub fn may_be_running(id: u32) -> bool {
    let is_gone = |error: std::io::Error| error.kind() == std::io::ErrorKind::NotFound;
    !cfg!(target_os = "linux") || !std::fs::read_link(format!("/proc/{id}/exe")).is_err_and(is_gone)
}

/// The machine's name, or `localhost` if it cannot be found.
pub fn host_name() -> String {
    // A seccomp filter may kill a program for the system call behind `gethostname`.
    #[cfg(target_os = "linux")]
    let name: Option<String> = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    #[cfg(all(unix, not(target_os = "linux")))]
    let name: Option<String> = {
        let mut bytes: [u8; 256] = [0; 256];
        // SAFETY: the pointer and the length are those of a live array.
        unsafe { libc::gethostname(bytes.as_mut_ptr().cast(), bytes.len()) };
        let name = std::ffi::CStr::from_bytes_until_nul(&bytes).ok();
        name.map(|name| name.to_string_lossy().into_owned())
    };
    #[cfg(not(unix))]
    let name: Option<String> = std::env::var("COMPUTERNAME").ok();
    let name: Option<&str> = name.as_deref().map(str::trim).filter(|it| !it.is_empty());
    name.unwrap_or("localhost").to_owned()
}

/// Runs the hook when the process exits normally, after thread-local destructors.
pub fn at_exit(_hook: extern "C" fn()) {
    #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
    // SAFETY: the hook is a plain function. If it is in a library that gets unloaded, the C
    // runtime runs it then.
    unsafe {
        libc::atexit(_hook)
    };
}

#[cfg(target_os = "linux")]
mod platform {
    /// Whether the program has privileges that whoever set its environment may lack.
    pub fn is_privileged() -> bool {
        // SAFETY: the call has no preconditions.
        unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
    }

    /// Whether those may reach files, which they do not if `CAP_PERFMON` is all that it gained.
    pub fn has_file_privileges() -> bool {
        const ONLY_PERFMON: &str = "\nCapPrm:\t0000004000000000\n";
        // SAFETY: the call has no preconditions.
        let at_start = |key| unsafe { libc::getauxval(key) };
        let has_only_perfmon = || {
            std::fs::read("/proc/thread-self/status")
                .is_ok_and(|status| String::from_utf8_lossy(&status).contains(ONLY_PERFMON))
        };
        is_privileged()
            && (at_start(libc::AT_UID) != at_start(libc::AT_EUID)
                || at_start(libc::AT_GID) != at_start(libc::AT_EGID)
                || !has_only_perfmon())
    }

    pub fn descriptor_limit() -> u64 {
        let mut limit = libc::rlimit64 {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the pointer is valid for the call.
        unsafe { libc::getrlimit64(libc::RLIMIT_NOFILE, &mut limit) };
        limit.rlim_cur
    }

    /// Puts `errno` back when dropped, for a program that reads it after a counted call returns.
    pub struct SavedErrno(libc::c_int);

    impl SavedErrno {
        pub fn save() -> SavedErrno {
            // SAFETY: the location is valid for as long as the thread lives.
            SavedErrno(unsafe { *libc::__errno_location() })
        }
    }

    impl Drop for SavedErrno {
        fn drop(&mut self) {
            // SAFETY: as above.
            unsafe { *libc::__errno_location() = self.0 };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn is_privileged() -> bool {
        #[cfg(unix)]
        // SAFETY: the calls have no preconditions.
        return unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() };
        #[cfg(not(unix))]
        false
    }

    pub fn has_file_privileges() -> bool {
        is_privileged()
    }

    pub fn descriptor_limit() -> u64 {
        u64::MAX
    }

    /// Nothing on the recording path sets `errno` here.
    pub struct SavedErrno;

    impl SavedErrno {
        pub fn save() -> SavedErrno {
            SavedErrno
        }
    }
}
