//! The ids and names of this process's threads, and a hook on their ends.

pub use platform::*;

#[cfg(test)]
thread_local! {
    /// Lets one thread of a test pass for several.
    pub(crate) static FAKE_THREAD_ID: std::cell::Cell<Option<u32>> = const { std::cell::Cell::new(None) };
}

#[cfg(target_os = "linux")]
mod platform {
    use std::ffi::{CStr, c_void};

    pub fn thread_id() -> u32 {
        #[cfg(test)]
        if let Some(id) = super::FAKE_THREAD_ID.get() {
            return id;
        }
        // SAFETY: the call has no preconditions.
        unsafe { libc::syscall(libc::SYS_gettid) as u32 }
    }

    /// The kernel's name for the calling thread. `std::thread::current` is not used because it
    /// must not be called from inside the global allocator.
    pub(crate) fn this_thread_name() -> String {
        let mut name = [0u8; 17];
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
        let name: &CStr = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    pub(crate) fn thread_name(id: u32) -> Option<String> {
        let name: Vec<u8> = std::fs::read(format!("/proc/self/task/{id}/comm")).ok()?;
        Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
    }

    /// Whether the thread is asleep or stopped, and not running or waiting for a CPU.
    pub(crate) fn is_blocked(id: u32) -> bool {
        let stat: Vec<u8> = std::fs::read(format!("/proc/self/task/{id}/stat")).unwrap_or_default();
        // The state follows the name, which is in brackets and may hold any character.
        let after_name: &[u8] = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        matches!(after_name, [b' ', b'S' | b'D' | b'T' | b't', ..])
    }

    /// The ids of the live threads, in order.
    pub(crate) fn thread_ids() -> std::io::Result<Vec<u32>> {
        let mut ids: Vec<u32> = std::fs::read_dir("/proc/self/task")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// What procfs says of a thread of any process.
    pub struct Status(String);

    impl Status {
        pub fn of(id: u32) -> Option<Status> {
            let text: Vec<u8> = std::fs::read(format!("/proc/{id}/status")).ok()?;
            Some(Status(String::from_utf8_lossy(&text).into_owned()))
        }

        pub fn field(&self, name: &str) -> Option<&str> {
            let mut lines = self.0.lines();
            lines.find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
        }

        /// The field's last number. That of `NSpid` is the id in the thread's own namespace.
        pub fn number(&self, name: &str) -> Option<u32> {
            self.field(name)?.split_whitespace().last()?.parse().ok()
        }

        /// Whether a set such as `SigBlk` has the signal.
        pub fn has_signal(&self, set: &str, signal: i32) -> Option<bool> {
            Some(u64::from_str_radix(self.field(set)?, 16).ok()? >> (signal - 1) & 1 == 1)
        }
    }

    /// Whether the main thread has ended with `pthread_exit`, and every other has this name.
    pub(crate) fn has_only_threads_named(name: &str) -> bool {
        // The link disappears when the main thread ends. Reading it takes no memory and no
        // descriptor.
        // SAFETY: the path is a C string, and there is room for the one byte asked for.
        let has_main: bool = unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), &mut 0, 1) } > 0;
        let keeps_nothing_alive = |&id: &u32| match id == std::process::id() {
            true => std::fs::read("/proc/self/status")
                .is_ok_and(|status| String::from_utf8_lossy(&status).contains("\nState:\tZ")),
            false => thread_name(id).is_some_and(|found| found == name),
        };
        !has_main && thread_ids().is_ok_and(|ids| ids.iter().all(keeps_nothing_alive))
    }

    /// Calls a function as each thread that asked for it ends.
    ///
    /// A pthread key's destructor runs after Rust's thread-local destructors, so regions inside
    /// those still count, and it does not run at `exit`, so the report finds the thread whole.
    pub(crate) struct ThreadEndHook {
        key: Option<libc::pthread_key_t>,
        hook: fn(),
    }

    impl ThreadEndHook {
        pub fn new(hook: fn()) -> ThreadEndHook {
            unsafe extern "C" fn run(hook: *mut c_void) {
                // SAFETY: `arm` stored a `fn()` under this key, and nothing else knows the key.
                let hook: fn() = unsafe { std::mem::transmute(hook) };
                hook();
            }
            let mut key: libc::pthread_key_t = 0;
            // SAFETY: the pointer is valid for the call, and start-up keeps a plug-in loaded.
            let created: bool = unsafe { libc::pthread_key_create(&mut key, Some(run)) } == 0;
            ThreadEndHook {
                key: created.then_some(key),
                hook,
            }
        }

        /// Asks for the hook when the calling thread ends. False if that cannot be arranged.
        pub fn arm(&self) -> bool {
            // SAFETY: the key is live, since it is never deleted.
            self.key
                .is_some_and(|key| unsafe { libc::pthread_setspecific(key, self.hook as _) } == 0)
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::cell::Cell;
    use std::sync::atomic::{AtomicU32, Ordering};

    pub fn thread_id() -> u32 {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        thread_local!(static ID: u32 = NEXT.fetch_add(1, Ordering::Relaxed));
        ID.with(|id| *id)
    }

    pub(crate) fn this_thread_name() -> String {
        "thread".to_owned()
    }

    pub(crate) fn thread_name(_id: u32) -> Option<String> {
        None
    }

    pub(crate) fn is_blocked(_id: u32) -> bool {
        false
    }

    pub(crate) fn thread_ids() -> std::io::Result<Vec<u32>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn has_only_threads_named(_name: &str) -> bool {
        false
    }

    /// Calls a function as each thread that asked for it ends.
    pub(crate) struct ThreadEndHook(fn());

    struct RunOnDrop(Cell<Option<fn()>>);

    impl Drop for RunOnDrop {
        fn drop(&mut self) {
            if let Some(hook) = self.0.get() {
                hook();
            }
        }
    }

    impl ThreadEndHook {
        pub fn new(hook: fn()) -> ThreadEndHook {
            ThreadEndHook(hook)
        }

        pub fn arm(&self) -> bool {
            thread_local!(static HOOK: RunOnDrop = const { RunOnDrop(Cell::new(None)) });
            HOOK.try_with(|slot| slot.0.set(Some(self.0))).is_ok()
        }
    }
}
