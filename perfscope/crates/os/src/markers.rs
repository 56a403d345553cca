//! Names that every copy of the library in a process can see.
//!
//! A plug-in, or another version of the crate, shares no static with this copy. So a marker is an
//! empty mapping whose name shows in procfs. It takes no descriptor, lasts until `exec`, and is
//! inherited at a fork. Later versions look for the same names.

pub use platform::*;

/// Whether no other copy has claimed `name`. Of two that claim it at once, both may be refused.
pub fn claim(name: &str) -> bool {
    let own: usize = add(name).into();
    count(name) <= own
}

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::io::{BufRead, BufReader};

    use crate::seccomp::{self, RiskyCall};

    /// Whether the marker could be made.
    pub fn add(name: &str) -> bool {
        if !seccomp::is_survivable(RiskyCall::MemfdCreate) {
            return false;
        }
        let name: String = format!("perfscope-{name}\0");
        // SAFETY: the name ends in a zero, the kernel chooses the address, and the descriptor is
        // this function's own.
        unsafe {
            let fd = libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) as i32;
            if fd < 0 {
                return false;
            }
            let anywhere: *mut libc::c_void = std::ptr::null_mut();
            let start = libc::mmap(anywhere, 1, libc::PROT_NONE, libc::MAP_PRIVATE, fd, 0);
            libc::close(fd);
            start != libc::MAP_FAILED
        }
    }

    pub fn count(name: &str) -> usize {
        let ending: String = format!("/memfd:perfscope-{name} (deleted)");
        // The process's own file is empty once its main thread has ended.
        File::open("/proc/thread-self/maps").map_or(0, |maps| {
            (BufReader::new(maps).split(b'\n').map_while(Result::ok))
                .filter(|line| line.ends_with(ending.as_bytes()))
                .count()
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn add(_name: &str) -> bool {
        false
    }

    pub fn count(_name: &str) -> usize {
        0
    }
}
