//! Takes rights away from the calling process or thread.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

const NOBODY: u32 = 65534;

/// Offsets in `seccomp_data`, on a little-endian machine.
const CALL_NUMBER: u32 = 0;
const FOURTH_ARGUMENT: u32 = 40;

pub fn is_root() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

pub fn become_ordinary_user() {
    if is_root() {
        // SAFETY: the calls take only integers.
        unsafe {
            assert_eq!((libc::setgid(NOBODY), libc::setuid(NOBODY)), (0, 0));
            // Otherwise /proc/self would go on belonging to root.
            libc::prctl(libc::PR_SET_DUMPABLE, 1);
        }
    }
}

/// Makes one system call fail, on this thread and those that it starts.
pub fn refuse_call(call: c_long, errno: i32) {
    filter_call(call, libc::SECCOMP_RET_ERRNO | errno as u32);
}

/// Gives one system call a seccomp action, on this thread and those that it starts.
pub fn filter_call(call: c_long, action: u32) {
    install(&[
        load(CALL_NUMBER),
        unless(call as u32, 1),
        verdict(action),
        verdict(libc::SECCOMP_RET_ALLOW),
    ]);
}

/// Fails as `mmap` of an event does past the limit on locked memory.
pub fn refuse_shared_mappings() {
    install(&[
        load(CALL_NUMBER),
        unless(libc::SYS_mmap as u32, 3),
        load(FOURTH_ARGUMENT),
        unless(libc::MAP_SHARED as u32, 1),
        fail(libc::EPERM),
        verdict(libc::SECCOMP_RET_ALLOW),
    ]);
}

/// Ends the process, naming the call, if this thread makes any other but to write or to exit.
pub fn allow_only(calls: &[c_long]) {
    fn end(why: std::fmt::Arguments) {
        eprintln!("{why}");
        // SAFETY: the process just ends.
        unsafe { libc::_exit(1) };
    }
    extern "C" fn trapped(_: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel fills in this field for SIGSYS.
        let call = unsafe { (*info).si_syscall() };
        end(format_args!("forbidden system call {call}"));
    }
    // The usual hook makes calls of its own, and would be stopped before it gave the message.
    std::panic::set_hook(Box::new(|panic| end(format_args!("{panic}"))));
    // SAFETY: all zeros are a valid action, and the handler has the signature that the flag asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = trapped as extern "C" fn(_, _, _) as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGSYS, &action, std::ptr::null_mut());
    }
    let allow = |&call: &c_long| [unless(call as u32, 1), verdict(libc::SECCOMP_RET_ALLOW)];
    let calls = calls.iter().chain(&[libc::SYS_write, libc::SYS_exit_group]);
    let mut program = vec![load(CALL_NUMBER)];
    program.extend(calls.flat_map(allow));
    program.push(verdict(libc::SECCOMP_RET_TRAP));
    install(program.leak());
}

fn install(program: &[sock_filter]) {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut(),
    };
    // SAFETY: the kernel only reads the program, during the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program),
            0
        );
    }
}

fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

/// Skips some instructions unless the loaded word has this value.
fn unless(value: u32, skipped: u8) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | BPF_JEQ | BPF_K) as u16,
        jt: 0,
        jf: skipped,
        k: value,
    }
}

fn fail(errno: i32) -> sock_filter {
    verdict(libc::SECCOMP_RET_ERRNO | errno as u32)
}

fn verdict(action: u32) -> sock_filter {
    sock_filter {
        code: (BPF_RET | BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: action,
    }
}

pub fn limit_descriptors(count: u64) {
    let limit = libc::rlimit {
        rlim_cur: count,
        rlim_max: count,
    };
    // SAFETY: the pointer is valid for the call.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
}

pub fn hard_descriptor_limit() -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_max
}
